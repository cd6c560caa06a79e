"""Parasites and red cells in stained thin blood smears."""
