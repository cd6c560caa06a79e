"""From tables of fields to statistics of wells."""
