"""Counts to statistics, each with its section of the report. readout.py says what each must give."""
