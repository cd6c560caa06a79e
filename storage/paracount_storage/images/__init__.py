"""Find the fields in an input, and read their pixels by window."""
