"""The assays: pixels in, tables out. They know no files, no Dask and not each other."""
