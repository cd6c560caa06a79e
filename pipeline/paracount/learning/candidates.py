"""What detection hands to the classifier, in either assay: a table of candidates and their features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paracount.learning.features import Features
from paracount.learning.model import taught_names
from paracount.learning.svm import AnySvm, Rounding, Svm
from paracount.tiling import Tile
from paracount_kernels.backend import Array, Backend, Column, Table
from paracount_kernels.points import joined, position_keys

# A candidate that scores less than this far below the threshold is a near miss. In a smear, near misses also vote
# on the stage of a parasite, so a change here changes results.
NEAR_THRESHOLD = 0.35


@dataclass(frozen=True, eq=False)
class Candidates:
    """`table` and `inputs` have a row for each candidate.

    The table's columns are `centre`, in 1/256 px, `score`, which is above 0 if the candidate is accepted and is 0 until
    it is scored, and whatever else the assay selects by. `inputs` are the features: float32, or else 8 bits as
    `rounding` says. On a device, they can only be scored and fetched.
    """

    table: Table
    feature_names: list[str]
    inputs: Column
    rounding: Rounding | None = None

    @classmethod
    def of(cls, table: Table, features: Features) -> "Candidates":
        return cls(table, features.names, features.matrix)

    @classmethod
    def empty(cls, columns: np.dtype[np.void]) -> "Candidates":
        return cls(np.zeros(0, columns), [], np.zeros((0, 0), np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        """The candidates of a field's tiles, in order of position."""
        parts = [part for part in parts if part.feature_names] or parts
        table = joined([part.table for part in parts])
        order = np.argsort(position_keys(table), kind="stable")
        # Each part goes straight to its rows, so that a slide's inputs are copied only once.
        inputs = np.empty((len(table), *parts[0].inputs.shape[1:]), parts[0].inputs.dtype)
        for part, rows in zip(parts, np.split(np.argsort(order), np.cumsum(list(map(len, parts)))[:-1]), strict=True):
            inputs[rows] = part.inputs
        return replace(parts[0], table=table.take(order), inputs=inputs)

    @classmethod
    def in_window(cls, parts: Sequence["Candidates"], tile: Tile) -> "Candidates":
        """Those of several cores that lie in the tile's window, moved from the field's frame to that one."""
        inside = cls.joined([part[tile.sees(part.table["centre"])] for part in parts])
        inside.table["centre"] -= tile.origin
        return inside

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Array) -> "Candidates":
        """A copy of the rows that a mask or a list of numbers selects."""
        numbers = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, table=self.table.take(numbers), inputs=self.inputs.take(numbers, axis=0))

    @property
    def matrix(self) -> Column:
        """The features as float32, however they are kept."""
        return self.inputs if self.rounding is None else self.rounding.restore(self.inputs)

    def in_core(self, tile: Tile) -> "Candidates":
        """Those in the tile's core, moved from the window's frame to the field's."""
        inside = self[tile.in_core(self.table)]
        inside.table["centre"] += tile.origin
        return inside

    def scores(self, svm: AnySvm, backend: Backend) -> Column:
        svm.check_features(self.feature_names)
        return svm.score_matrix(backend, self.matrix)

    def taught_scores(self, svms: Mapping[str, AnySvm], name: str, backend: Backend) -> Array:
        """Those of the named SVM, with whatever it has been taught since it was fitted."""
        return np.asarray(sum((self.scores(svms[one], backend) for one in [name, *taught_names(svms, name)]), 0))

    def with_scores(self, scores: Column) -> "Candidates":
        table = self.table.copy()
        table["score"] = scores
        return replace(self, table=table)

    def scored(self, svm: AnySvm, backend: Backend, threshold: float = 0.0) -> "Candidates":
        return self.with_scores(self.scores(svm, backend) - threshold)

    def accepted_or_near(self) -> "Candidates":
        return self[self.table["score"] > -NEAR_THRESHOLD]

    def rounded_for(self, svm: AnySvm) -> "Candidates":
        """With the features in the 8 bits that this SVM rounds them to, so that it still gives the same scores."""
        if not isinstance(svm, Svm):
            return self
        return replace(self, inputs=svm.rounding.apply(self.matrix), rounding=svm.rounding)
