"""The report's frame, and the summary that a command prints."""
