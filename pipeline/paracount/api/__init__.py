"""The public functions: arguments in, tables out."""
