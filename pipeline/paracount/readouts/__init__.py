"""Counts to statistics, each with its section of the report."""
