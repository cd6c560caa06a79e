"""Runs analyses over fields as Dask graphs. The only importer of Dask; knows no assay."""
