"""The smear assay as commands: it joins `assays.malaria` to files, tables and runs."""
