"""From smears with answers to the SVMs of both methods."""
