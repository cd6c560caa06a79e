"""The Dask graph, where it runs, and its checkpoints. It knows no assay."""
