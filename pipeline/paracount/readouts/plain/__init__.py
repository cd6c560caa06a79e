"""Sums by well, for an assay that gives no other readout."""
