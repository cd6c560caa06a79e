"""The answers for one smear, and how well found parasites agree with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from paracount.assays.malaria.calibration import RedCellMeasures
from paracount.assays.malaria.setup import Setup
from paracount.learning.coordinates import MarkedField
from paracount.learning.metrics import five_metrics, match_boxes, measures_with_intervals, within_boxes
from paracount_kernels.backend import Array

MARGIN_UM = 1.0
# A box this wide holds a whole red cell, and so stands for all the parasites in it.
_WHOLE_CELL_UM = 6.0


@dataclass(frozen=True)
class Marks:
    """Boxes are rows of (top, left, bottom, right) in px. A stage or species that was not given is empty."""

    boxes: Array = field(default_factory=lambda: np.empty((0, 4)))
    stages: tuple[str, ...] = ()
    species: tuple[str, ...] = ()
    doubtful: Array = field(default_factory=lambda: np.empty((0, 4)))
    others: Array = field(default_factory=lambda: np.empty((0, 4)))
    """Round what was marked as no parasite."""

    def zoomed(self, zoom: float) -> "Marks":
        return Marks(self.boxes * zoom, self.stages, self.species, self.doubtful * zoom, self.others * zoom)

    def __add__(self, other: "Marks") -> "Marks":
        boxes, doubtful = np.vstack([self.boxes, other.boxes]), np.vstack([self.doubtful, other.doubtful])
        return Marks(
            boxes,
            self.stages + other.stages,
            self.species + other.species,
            doubtful,
            np.vstack([self.others, other.others]),
        )

    def beside(self, name: str, points: Array, shape: tuple[int, int], px_per_um: float) -> MarkedField:
        """With the `points` that were found in the same smear."""
        centres, sides = (self.boxes[:, :2] + self.boxes[:, 2:]) / 2, self.boxes[:, 2:] - self.boxes[:, :2]
        reach_px = sides.max(axis=1) / 2 + MARGIN_UM * px_per_um
        return MarkedField(name, shape, 1 / px_per_um, centres, reach_px, points)

    def near(self, points: Array, margin_px: float) -> Array:
        return np.asarray(within_boxes(points, np.vstack([self.boxes, self.doubtful]), margin_px).any(axis=1))

    def agreement(self, points: Array, stages: Sequence[str], red_cells: int, px_per_um: float) -> Array:
        """Matched, found and true parasites; red cells with neither; and right stages, out of those marked."""
        margin = MARGIN_UM * px_per_um
        found, true = match_boxes(points, self.boxes, margin)
        cells = self.boxes[(self.boxes[:, 2:] - self.boxes[:, :2]).min(axis=1) >= _WHOLE_CELL_UM * px_per_um]
        false = within_boxes(points, np.vstack([cells, self.doubtful]), margin).sum(axis=1) == 0
        false[found] = False
        staged = [stages[row] == self.stages[box] for row, box in zip(found, true, strict=True) if self.stages[box]]
        clean = max(red_cells - len(self.boxes) - false.sum(), 0)
        return np.array([len(found), len(found) + false.sum(), len(self.boxes), clean, sum(staged), len(staged)])


@dataclass(frozen=True)
class MarkedSmear:
    setup: Setup
    images: list[Array]
    red_cells: RedCellMeasures
    marks: Marks
    seed: int


def agreement_figures(agreements: Array) -> dict[str, float]:
    """In percent. The five metrics' negatives are red cells here, so that they mean the same for any method."""
    matched, found, true, clean, right, staged = np.sum(agreements, axis=0)
    return {
        "fields": len(agreements),
        **measures_with_intervals(agreements[:, :3]),
        **five_metrics(matched, found - matched, true - matched, clean),
        "stage_accuracy": 100 * right / staged if staged else np.nan,
    }
