"""Seeded images of thin smears, with their truth."""
