"""From tables of fields to statistics of wells, plates, compounds and slides."""
