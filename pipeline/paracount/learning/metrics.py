"""How well found points agree with marked ones."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from paracount_kernels.backend import Array
from paracount_kernels.points import close_pairs, connected_groups

MEASURES = ("precision", "recall", "f_measure")
_RESAMPLES = 2000


def match_points(found: Array, true: Array, radius: int) -> tuple[Array, Array]:
    """Indices of the most one-to-one pairs within `radius`, and of those the nearest, by the Hungarian algorithm."""
    first, second = close_pairs(found, true, radius)
    # Points that no chain of possible pairs links cannot compete, so each group is a small, separate problem.
    groups = connected_groups(len(found) + len(true), first, second + len(found))[first]
    order = np.argsort(groups, kind="stable")
    matches = [np.empty((2, 0), np.int64)]
    for pairs in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        rows, columns = np.unique(first[pairs]), np.unique(second[pairs])
        distances = np.linalg.norm(found[rows, None] - true[columns], axis=2)
        row, column = linear_sum_assignment(np.where(distances <= radius, distances, radius * (len(rows) + 1)))
        near = distances[row, column] <= radius
        matches.append(np.array([rows[row[near]], columns[column[near]]]))
    found_rows, true_rows = np.concatenate(matches, axis=1)
    return found_rows, true_rows


def measures(tally: Array) -> Array:
    """`MEASURES` in percent, from a last axis of (matched, found, true); NaN where there is nothing to divide by."""
    matched, found, true = np.moveaxis(np.asarray(tally, float), -1, 0)
    with np.errstate(invalid="ignore"):
        return np.asarray(100 * np.stack([matched / found, matched / true, 2 * matched / (found + true)], axis=-1))


FIVE_METRICS = ("sensitivity", "specificity", "informedness", "f1", "accuracy")


def five_metrics(hits: float, false: float, missed: float, rejected: float) -> dict[str, float]:
    """Rosado and colleagues' metrics, in percent; NaN where there is nothing to divide by."""
    parts = np.array([hits, rejected, 2 * hits, hits + rejected], float)
    wholes = np.array([hits + missed, rejected + false, 2 * hits + false + missed, hits + false + missed + rejected])
    sensitivity, specificity, f1, accuracy = (100 * parts / np.where(wholes > 0, wholes, np.nan)).tolist()
    return dict(
        zip(FIVE_METRICS, (sensitivity, specificity, sensitivity + specificity - 100, f1, accuracy), strict=True)
    )


def within_boxes(points: Array, boxes: Array, margin: float = 0.0) -> Array:
    """By point (y, x) and box (top, left, bottom, right)."""
    inside = (points[:, None] >= boxes[:, :2] - margin) & (points[:, None] <= boxes[:, 2:] + margin)
    return np.asarray(inside.all(axis=2))


def match_boxes(points: Array, boxes: Array, margin: float) -> tuple[Array, Array]:
    """Indices of the most one-to-one pairs of a point and a box that holds it, and of those the nearest."""
    inside = within_boxes(points, boxes, margin)
    distances = np.linalg.norm(points[:, None] - (boxes[:, :2] + boxes[:, 2:]) / 2, axis=2)
    rows, columns = linear_sum_assignment(np.where(inside, distances, 1e9))
    return rows[inside[rows, columns]], columns[inside[rows, columns]]


def measures_with_intervals(tallies: Array) -> dict[str, float]:
    """From one tally per field. Errors cluster in fields, so fields are resampled, and then the objects in them."""
    rng = np.random.default_rng(0)
    outcomes = np.column_stack([tallies[:, 0], tallies[:, 1:] - tallies[:, :1]])
    draws = rng.multinomial(len(tallies), np.full(len(tallies), 1 / len(tallies)), _RESAMPLES) @ outcomes
    matched, false, missed = rng.gamma(draws + 0.5).T
    bounds = np.percentile(measures(np.column_stack([matched, matched + false, matched + missed])), (2.5, 97.5), axis=0)
    figures = dict(zip(("matched", "found", "true"), tallies.sum(axis=0).tolist(), strict=True))
    for name, value, (low, high) in zip(MEASURES, measures(tallies.sum(axis=0)), bounds.T, strict=True):
        figures |= {name: value, f"{name}_low": np.minimum(low, value), f"{name}_high": np.maximum(high, value)}
    return figures
