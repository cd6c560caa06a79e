"""Stand in for `paracount` so that a scoring script gets cross-validated tables.

    PARACOUNT="python benchmarks/accuracy.py FOLDS" score.py confocal confocal-dna nuclei

FOLDS comes from models/build_leishmania.py. A field that the bundled model trained on is counted by the model of
the fold that left it out. Any other field is counted by the bundled model.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

import paracount
from paracount.cli import app
from paracount_storage.names import split_last_token
from paracount_storage.results import ResultsFolder


def main(folds, assay, images, _, output, *options):
    held_out = json.loads((Path(folds) / "held_out.json").read_text())
    fold_of = {
        split_last_token(file.stem)[0] if "_ch" in file.stem else file.stem: held_out[digest]
        for file in Path(images).rglob("*.*")
        if (digest := hashlib.sha256(file.read_bytes()).hexdigest()) in held_out
    }
    app([assay, images, "-o", output, *options], standalone_mode=False)
    runs = {None: paracount.load(output)}
    for fold in sorted(set(fold_of.values())):
        with tempfile.TemporaryDirectory() as scratch:
            app([assay, images, "-o", scratch, *options, "--model", f"{folds}/{fold}.npz"], standalone_mode=False)
            runs[fold] = paracount.load(scratch)
    for name in ("fields.csv", "hosts.parquet", "parasites.parquet"):
        tables = {fold: getattr(run, name.partition(".")[0]) for fold, run in runs.items()}
        parts = [table.loc[[fold_of.get(field) == fold for field in table["field"]]] for fold, table in tables.items()]
        ResultsFolder(output).write_table(name, pd.concat(parts))
    (Path(output) / "wells.csv").unlink()  # It pools fields of several folds.


if __name__ == "__main__":
    main(*sys.argv[1:])
