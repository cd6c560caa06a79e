"""Runs analyses over fields, on this machine or a Dask cluster. The only importer of Dask; knows no assay."""
