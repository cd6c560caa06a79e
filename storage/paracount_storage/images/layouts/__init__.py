"""How files make up plates: indexes and naming schemes."""
