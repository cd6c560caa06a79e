"""The functions behind the commands. Each assay has a package here."""
