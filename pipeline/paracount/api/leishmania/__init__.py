"""The infection assay as commands: it joins `assays.leishmania` to files, tables and runs."""
