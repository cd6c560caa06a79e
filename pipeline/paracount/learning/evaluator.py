"""The evaluation of any assay: a run against a person's marks, on the fields that they name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from paracount.learning.coordinates import MarkedField, check_coordinates
from paracount.learning.training_marks import Key, fair_fields
from paracount_kernels.backend import Array
from paracount_storage.errors import InputError

if TYPE_CHECKING:
    from paracount.run.results import Results

FieldMarks = TypeVar("FieldMarks")
Figures = dict[str, dict[str, float]]


@dataclass(frozen=True, eq=False)
class Pairs:
    """`table` has a row for each `place` and `count`, with what is `true` and what was `found`.

    It is wrapped because pandas compares a table's `attrs` when it joins tables.
    """

    table: pd.DataFrame


@dataclass(frozen=True)
class Comparison:
    """Of one table of objects with the marks."""

    objects: str
    marks: Mapping[Key, Array]
    """Each field's points or boxes, as training records them."""
    beside_finds: Sequence[MarkedField]
    match: Callable[[Key], Array]
    """A field's tally, which begins with the matched, the found and the true."""
    figures: Callable[[Array], dict[str, float]]
    """From a row of tallies for each field."""
    trainable: bool = True
    """Whether `train` learns from marks of these objects."""


class EvaluationSteps[FieldMarks](ABC):
    """What is particular to an assay. `fields` is the run's table, indexed by `specimen` and field."""

    specimen: str

    @abstractmethod
    def read_marks(self, truth: Path, fields: pd.DataFrame) -> Mapping[Key, FieldMarks]: ...

    @abstractmethod
    def comparisons(
        self, results: "Results", fields: pd.DataFrame, marks: Mapping[Key, FieldMarks]
    ) -> Iterable[Comparison]:
        """Empty if the marks give no positions."""

    def compare_counts(self, results: "Results", truth: Path) -> tuple[Figures, pd.DataFrame] | None:
        """If the truth is a table of counts with no positions: the figures by what was counted, and the `Pairs`."""
        return None


def evaluate_run(steps: EvaluationSteps[Any], results: "Results", truth: Path) -> pd.DataFrame:
    """A row of figures for each kind of object."""
    rows, pairs = steps.compare_counts(results, truth) or _compare_positions(steps, results, truth)
    # A count's chance error grows with its square root.
    surprise = (pairs["found"] - pairs["true"]).abs() / np.sqrt(pairs["true"] + pairs["found"] + 1)
    figures = pd.DataFrame.from_dict(rows, orient="index")
    figures.attrs["pairs"] = Pairs(
        pairs.loc[surprise.sort_values(ascending=False, kind="stable").index].reset_index(drop=True)
    )
    return figures


def _compare_positions(steps: EvaluationSteps[Any], results: "Results", truth: Path) -> tuple[Figures, pd.DataFrame]:
    fields = results.fields.set_index([steps.specimen, "field"])
    marks = {key: one for key, one in steps.read_marks(truth, fields).items() if fields.loc[key, "status"] == "ok"}
    if not marks:
        raise InputError("every field that the truth names failed in this run")
    rows, pairs = {}, []
    for comparison in steps.comparisons(results, fields, marks):
        check_coordinates(comparison.beside_finds)
        keys, training_figures = fair_fields(comparison.marks, results.run if comparison.trainable else {})
        tallies = np.array(list(map(comparison.match, keys)))
        rows[comparison.objects] = comparison.figures(tallies) | training_figures
        pairs += [
            (" ".join(key), comparison.objects, true, found)
            for key, (_, found, true, *_) in zip(keys, tallies, strict=True)
        ]
    if not rows:
        raise InputError(
            "the truth has neither points (x, y) nor counts (hosts, infected_hosts, parasites, percent_infected)"
        )
    return rows, pd.DataFrame(pairs, columns=["place", "count", "true", "found"])
