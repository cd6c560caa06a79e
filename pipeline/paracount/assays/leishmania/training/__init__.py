"""Labels for the candidates of the infection assay."""
