"""Infected hosts by well, plate and compound."""
