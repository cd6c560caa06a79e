"""Marks that fit the images only when turned, mirrored or scaled, although their file does not say so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from paracount_kernels.backend import Array
from paracount_storage.errors import InputError
from paracount_storage.phrases import some

_FEWEST_HITS, _LEAST_SHARE, _LEAST_GAIN = 4, 0.5, 3
# A wider reach would hold a find by chance.
_FARTHEST_UM = 6.0
_UPRIGHT = "Mark the picture as paracount shows it, upright by its EXIF tag, with x across and y down from the top left"
_IN_PIXELS = "Give them in pixels of the image that was counted"


@dataclass(frozen=True)
class MarkedField:
    """`marks` and `found` are rows of (y, x) in px. A find within `reach_px` of a mark is on it."""

    name: str
    shape: tuple[int, int]
    pixel_um: float
    marks: Array
    reach_px: Array | float
    found: Array

    def hits(self, marks: Array, zoom: float = 1) -> int:
        """How many finds lie on these marks."""
        distances, nearest = KDTree(self.found).query(marks * zoom)
        return len(set(nearest[distances <= np.minimum(self.reach_px * zoom, _FARTHEST_UM / self.pixel_um)]))


def _turned(swapped: bool, down: int, across: int) -> Callable[[MarkedField], int]:
    def hits(field: MarkedField) -> int:
        marks = field.marks[:, ::-1] if swapped else field.marks
        return field.hits(np.where(np.array([down, across]) < 0, field.shape - marks, marks))

    return hits


def _scaled(zoom: float) -> Callable[[MarkedField], int]:
    return lambda field: field.hits(field.marks, zoom)


# What the marks seem to be, the remedy, and how many finds they hit if so.
_MISTAKES: list[tuple[str, str, Callable[[MarkedField], int]]] = [
    ("upside down", _UPRIGHT, _turned(False, -1, -1)),
    *(("turned by a quarter", _UPRIGHT, _turned(True, step, -step)) for step in (1, -1)),
    *(("mirrored", _UPRIGHT, _turned(False, step, -step)) for step in (1, -1)),
    *(("given with x and y exchanged", _UPRIGHT, _turned(True, step, step)) for step in (1, -1)),
    ("in micrometres", _IN_PIXELS, lambda field: field.hits(field.marks, 1 / field.pixel_um)),
    *((f"made on a copy {zoom} times smaller", _IN_PIXELS, _scaled(zoom)) for zoom in (2, 3, 4)),
]


def check_coordinates(fields: Sequence[MarkedField]) -> None:
    """Only the fields whose marks fit badly are tried, since a phone turns some pictures and not others."""
    as_given = [(field, field.hits(field.marks)) for field in fields if len(field.marks) and len(field.found)]
    misfits = [(field, hits) for field, hits in as_given if hits < len(field.marks) / _LEAST_GAIN]
    marks, before = sum(len(field.marks) for field, _ in misfits), sum(hits for _, hits in misfits)
    trials = [([hits(field) for field, _ in misfits], mistake, remedy) for mistake, remedy, hits in _MISTAKES]
    after, mistake, remedy = max(trials, key=lambda trial: sum(trial[0]))
    if sum(after) >= max(_FEWEST_HITS, _LEAST_SHARE * marks, _LEAST_GAIN * before):
        names = (field.name for (field, hits), better in zip(misfits, after, strict=True) if better > hits)
        raise InputError(
            f"the marks of {some(names, 5)} seem to be {mistake}: {before} of {marks} lie on something that was "
            f"found, and {sum(after)} would if that were undone. {remedy}"
        )
