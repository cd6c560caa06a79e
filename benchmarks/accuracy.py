"""Stand in for `paracount` so that a scoring script gets cross-validated tables.

    PARACOUNT="python benchmarks/accuracy.py FOLDS" score.py confocal confocal-dna nuclei

FOLDS comes from a script in models/. A field that the bundled model trained on is counted by the model of
the fold that left it out. Any other field is counted by the bundled model.
"""

import hashlib
import json
import sys
from collections import defaultdict
from pathlib import Path

import pandas as pd

import paracount
from paracount.cli import application
from paracount.readouts.slides.parasitaemia import pool_slides
from paracount.readouts.wells.infection import pool_wells
from paracount_storage.images.names import split_last_token
from paracount_storage.results.folder import ResultsFolder, table_files


def main(folds, assay, images, _, output, *options):
    held_out = json.loads((Path(folds) / "held_out.json").read_text())
    fold_of, folders = {}, defaultdict(set)
    for file in sorted(Path(images).rglob("*.*")):
        field = split_last_token(file.stem)[0] if "_ch" in file.stem else file.stem
        fold = held_out.get(hashlib.sha256(file.read_bytes()).hexdigest())
        fold_of[field] = fold_of.get(field) if fold is None else fold
        folders[field].add(str(file.parent))
    parts = defaultdict(list)
    for fold in dict.fromkeys(fold_of.values()):
        # Whole folders, so that each is calibrated as it would be in one run.
        inputs = sorted(
            {folder for field, its_fold in fold_of.items() if its_fold == fold for folder in folders[field]}
        )
        model = [] if fold is None else ["--model", f"{folds}/{fold}.npz"]
        application()([assay, *inputs, "-o", output, *options, *model, "--overwrite"], standalone_mode=False)
        run = paracount.load(output)
        for name in ("fields", "hosts" if assay == "leishmania" else "cells", "parasites"):
            table = getattr(run, name)
            parts[name].append(table.loc[[fold_of[field] == fold for field in table["field"]]])
    tables = {name: pd.concat(by_fold, ignore_index=True) for name, by_fold in parts.items()}
    if assay == "leishmania":
        tables["wells"] = pool_wells(tables["fields"])
    else:
        tables["slides"] = pool_slides(tables["fields"], tables["parasites"], run.run)
    for name, table in tables.items():
        ResultsFolder(output).write_table(table_files(run.run)[name], table)


if __name__ == "__main__":
    main(*sys.argv[1:])
