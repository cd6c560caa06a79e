"""Steps that the assays share."""
