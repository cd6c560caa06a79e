"""A run of smears against boxes."""

import numpy as np
import pandas as pd

from paracount.assays.malaria.stains import RED_CELL_UM
from paracount.assays.malaria.training.boxes import Classes, Key, read_marks
from paracount.assays.malaria.training.marks import agreement_figures
from paracount.learning.coordinates import check_coordinates
from paracount.learning.taught import fair_fields
from paracount.options import PathLike
from paracount.run.results import Results
from paracount_storage.errors import InputError

_KEYS = ["slide", "field"]


def evaluate(results: Results, truth: PathLike, *, classes: Classes = None) -> pd.DataFrame:
    """A field that was taken for no smear counts with all its parasites missed."""
    fields, rows_of = results.fields.set_index(_KEYS), results.parasites.groupby(_KEYS).indices
    shapes = {key: (row.height_px, row.width_px) for key, row in fields[fields["status"] == "ok"].iterrows()}
    marks = read_marks(truth, fields.index, shapes.get, classes)
    if not marks:
        raise InputError("every field that the truth names failed in this run")

    points, px_per_um = results.parasites[["y", "x"]].to_numpy(), fields["red_cell_px"].dropna() / RED_CELL_UM
    check_coordinates(
        [
            marks[key].beside(key[1], points[rows_of[key]], shapes[key], px_per_um[key])
            for key in marks
            if key in rows_of and key in px_per_um
        ]
    )

    def agreement(key: Key) -> np.ndarray:
        found, (cell_px, cells) = (
            results.parasites.take(rows_of.get(key, [])),
            fields.loc[key, ["red_cell_px", "red_cells"]].fillna(0),
        )
        return marks[key].agreement(found[["y", "x"]].to_numpy(), found["stage"].tolist(), cells, cell_px / RED_CELL_UM)

    keys, taught = fair_fields({key: own.boxes for key, own in marks.items()}, results.run)
    return pd.DataFrame([agreement_figures(list(map(agreement, keys))) | taught], index=["parasites"])
