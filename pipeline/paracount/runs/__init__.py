"""A run of any assay, from the fields that were found to the results folder."""
