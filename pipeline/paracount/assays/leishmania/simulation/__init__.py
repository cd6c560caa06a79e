"""Seeded images of infected cultures, with their truth."""
