"""The evaluation of any assay: a run against a person's marks, on the fields that they name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pandas as pd

from paracount.learning.coordinates import MarkedField, check_coordinates
from paracount.learning.training_marks import Key, fair_fields
from paracount_kernels.backend import Array
from paracount_storage.errors import InputError

if TYPE_CHECKING:
    from paracount.run.results import Results

FieldMarks = TypeVar("FieldMarks")


@dataclass(frozen=True)
class Comparison:
    """Of one table of objects with the marks."""

    objects: str
    marks: Mapping[Key, Array]
    """Each field's points or boxes, as training records them."""
    beside_finds: Sequence[MarkedField]
    match: Callable[[Key], Array]
    """A field's tally."""
    figures: Callable[[Array], dict[str, float]]
    """From a row of tallies for each field."""
    trainable: bool = True
    """Whether `train` learns from marks of these objects."""


class EvaluationSteps(ABC, Generic[FieldMarks]):
    """What is particular to an assay. `fields` is the run's table, indexed by `specimen` and field."""

    specimen: str

    @abstractmethod
    def read_marks(self, truth: Path, fields: pd.DataFrame) -> Mapping[Key, FieldMarks]: ...

    @abstractmethod
    def comparisons(
        self, results: "Results", fields: pd.DataFrame, marks: Mapping[Key, FieldMarks]
    ) -> Iterable[Comparison]:
        """Empty if the marks give no positions."""

    def compare_counts(self, fields: pd.DataFrame, marks: Mapping[Key, FieldMarks]) -> dict[str, dict[str, float]]:
        """The figures for marks that give no positions, by what was counted."""
        raise InputError("the truth gives no positions to compare")


def evaluate_run(steps: EvaluationSteps[Any], results: "Results", truth: Path) -> pd.DataFrame:
    """A row of figures for each kind of object."""
    fields = results.fields.set_index([steps.specimen, "field"])
    marks = {key: one for key, one in steps.read_marks(truth, fields).items() if fields.loc[key, "status"] == "ok"}
    if not marks:
        raise InputError("every field that the truth names failed in this run")
    rows = {}
    for comparison in steps.comparisons(results, fields, marks):
        check_coordinates(comparison.beside_finds)
        keys, training_figures = fair_fields(comparison.marks, results.run if comparison.trainable else {})
        rows[comparison.objects] = comparison.figures(np.array(list(map(comparison.match, keys)))) | training_figures
    return pd.DataFrame.from_dict(rows or steps.compare_counts(fields, marks), orient="index")
