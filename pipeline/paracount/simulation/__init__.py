"""Seeded images with known truth."""
