"""Simulated thin blood smears."""
