"""Marks that plainly leave parasites out. Training takes every unmarked spot for no parasite, and would learn to miss.

Many unmarked finds prove nothing by themselves, since a model that does badly is the reason for training. So each
sign here is a pattern that a model's errors do not make.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import binom

from paracount.learning.coordinates import MarkedField
from paracount_kernels.backend import Array
from paracount_storage.errors import InputError
from paracount_storage.phrases import some

# Spots that score within this of the threshold are doubtful: near misses below it, and narrow finds above.
NEAR_MISS = 0.35
_FEWEST_FINDS, _BY_CHANCE = 8, 1e-3
# Parasites cluster in cells, so the marks in one square of this side count as one.
_SQUARE_UM = 25.0
_FOLDS, _FEWEST_COMPARED, _MOST_COMPARED, _LEAST_SEPARATION = 5, 15, 3000, 0.7


@dataclass(frozen=True)
class Finds:
    """What the starting model makes of a marked field. The other arrays have a row for each of `field.found`."""

    field: MarkedField
    scores: Array
    """Above 0 for a find, and below for a near miss."""
    features: Array
    marked: Array
    cells: Array
    """Points that show which parts of the field hold cells."""

    @cached_property
    def unmarked(self) -> Array:
        return np.asarray(~self.marked & (self.scores > 0))


def nearest_rows(matrix: Array, candidates: Array, found: Array) -> Array:
    """The features of the candidate at each find."""
    return np.asarray(matrix[KDTree(candidates).query(found)[1]])


def check_complete(fields: Sequence[Finds]) -> None:
    unmarked = sum(finds.unmarked.sum() for finds in fields)
    if unmarked < _FEWEST_FINDS:
        return
    if partly := _partly_marked(fields):
        sign, fields = f"they cover only a part of {some((finds.field.name for finds in partly), 5)}", partly
    elif _only_misses_marked(fields):
        sign = "they are on what the starting model misses, and not on what it finds"
    elif _unmarked_like_marked(fields):
        sign = "many spots that look just like the marked ones have no mark"
    else:
        return
    spots = [
        (score, f"{finds.field.name} at x {x:.0f}, y {y:.0f}")
        for finds in fields
        for score, (y, x) in zip(finds.scores[finds.unmarked], finds.field.found[finds.unmarked], strict=True)
    ]
    surest = "; ".join(place for _, place in sorted(spots, reverse=True)[:3])
    raise InputError(
        f"the marks are incomplete: {sign}. Training would learn that the {len(spots):,} unmarked finds are no "
        f"parasites. Mark every parasite in each field that you name, also those that are found already, and look at "
        f"{surest}. If those are truly no parasites, pass --marks-are-complete"
    )


def _partly_marked(fields: Sequence[Finds]) -> list[Finds]:
    """A field with few marks shows nothing by itself, so the same part of every field is tried too."""
    marked = [finds for finds in fields if len(finds.field.marks) and len(finds.cells)]
    partly = [finds for finds in marked if _confined([finds], _BY_CHANCE / len(marked))]
    return marked if marked and _confined(marked, _BY_CHANCE) else partly


def _confined(fields: Sequence[Finds], chance: float) -> bool:
    """Whether the marks lie in a smaller rectangle than `chance` allows, with many finds beyond it."""
    marks = np.concatenate([finds.field.marks / finds.field.shape for finds in fields])

    def beyond(points_of: Callable[[Finds], Array]) -> Array:
        points = np.concatenate([points_of(finds) / finds.field.shape for finds in fields])
        return np.asarray(((points < marks.min(axis=0)) | (points > marks.max(axis=0))).any(axis=1))

    squares = sum(len(np.unique(one.field.marks * one.field.pixel_um // _SQUARE_UM, axis=0)) for one in fields)
    left_out = beyond(lambda finds: finds.field.found[finds.unmarked]).sum()
    many = left_out >= max(_FEWEST_FINDS, sum((finds.scores > 0).sum() for finds in fields) / 3)
    # Up to four marks set the rectangle's sides.
    return bool(many and binom.cdf(3, squares, beyond(lambda finds: finds.cells).mean()) < chance)


def _only_misses_marked(fields: Sequence[Finds]) -> bool:
    """Even a model that does badly is not far more often right about its doubtful spots than about its sure ones."""
    scores, marked = (np.concatenate([getattr(finds, name) for finds in fields]) for name in ("scores", "marked"))
    marks = sum(len(finds.field.marks) for finds in fields)
    sure, doubtful = marked[scores > NEAR_MISS], marked[scores <= NEAR_MISS]
    if len(sure) < _FEWEST_FINDS or sure.sum() > marks / 3:
        return False
    # A good model leaves too few doubtful spots to compare.
    if doubtful.sum() < 3:
        return bool(len(sure) >= 5 * marks and sure.sum() <= marks / 10)
    rate = max(spots.mean() for spots in (doubtful, marked[scores <= 0]) if spots.sum() >= 3)
    return bool(sure.mean() < rate / 6 and binom.cdf(sure.sum(), len(sure), rate / 3) < 0.05)


def _unmarked_like_marked(fields: Sequence[Finds]) -> bool:
    """Among the sure finds. False ones differ from true ones somehow, or no training could remove them."""
    features, marked = (
        np.concatenate([getattr(finds, name)[finds.scores > NEAR_MISS] for finds in fields])
        for name in ("features", "marked")
    )
    if (fewer := min(marked.sum(), (~marked).sum())) < _FEWEST_COMPARED or marked.mean() > 0.6:
        return False
    standard_error = np.sqrt(1 / (12 * fewer))
    return bool(_separation(features, marked) + 2 * standard_error < _LEAST_SEPARATION)


def _separation(features: Array, marked: Array) -> float:
    """The area under the ROC curve of a cross-validated linear classifier: 0.5 if it can only guess."""
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import cross_val_score
    from sklearn.preprocessing import scale

    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.permutation(np.flatnonzero(marked == side))[:_MOST_COMPARED] for side in (False, True)])
    classifier = RidgeClassifier(alpha=features.shape[1], class_weight="balanced")
    points = scale(features[rows].astype(float))
    return float(cross_val_score(classifier, points, marked[rows], cv=_FOLDS, scoring="roc_auc").mean())
