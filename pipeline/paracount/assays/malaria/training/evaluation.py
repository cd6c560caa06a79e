"""The malaria assay's part in evaluation: a run of smears against boxes."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from paracount.assays.malaria.options import SmearEvaluation
from paracount.assays.malaria.stains import RED_CELL_UM
from paracount.assays.malaria.training.boxes import read_marks
from paracount.assays.malaria.training.marks import Marks, agreement_figures
from paracount.learning.evaluator import Comparison, EvaluationSteps
from paracount.learning.training_marks import Key
from paracount_kernels.backend import Array

if TYPE_CHECKING:
    from paracount.run.results import Results


class SmearEvaluationSteps(EvaluationSteps[Marks]):
    """A field that was taken for no smear counts with all its parasites missed."""

    specimen = "slide"

    def __init__(self, options: SmearEvaluation) -> None:
        self._classes = options.classes

    def read_marks(self, truth: Path, fields: pd.DataFrame) -> dict[Key, Marks]:
        return read_marks(truth, fields.index, _shapes(fields).get, self._classes)

    def comparisons(self, results: "Results", fields: pd.DataFrame, marks: Mapping[Key, Marks]) -> Iterator[Comparison]:
        rows_of, shapes = results.parasites.groupby(fields.index.names).indices, _shapes(fields)
        points, px_per_um = results.parasites[["y", "x"]].to_numpy(), fields["red_cell_px"].dropna() / RED_CELL_UM
        beside_finds = [
            marks[key].beside(key[1], points[rows_of[key]], shapes[key], px_per_um[key])
            for key in marks
            if key in rows_of and key in px_per_um
        ]

        def match(key: Key) -> Array:
            rows, (cell_px, cells) = rows_of.get(key, []), fields.loc[key, ["red_cell_px", "red_cells"]].fillna(0)
            stages = results.parasites["stage"].take(rows).tolist()
            return marks[key].agreement(points[rows], stages, cells, cell_px / RED_CELL_UM)

        yield Comparison("parasites", {key: marks[key].boxes for key in marks}, beside_finds, match, agreement_figures)


def _shapes(fields: pd.DataFrame) -> dict[Key, tuple[int, int]]:
    return {key: (row.height_px, row.width_px) for key, row in fields[fields["status"] == "ok"].iterrows()}
