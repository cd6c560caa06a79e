"""Which of an image's candidates are the true nuclei and parasites."""

import numpy as np

from paracount.assays.leishmania.parasites import SAME_PARASITE_UM, ParasiteScale
from paracount.learning.candidates import Candidates
from paracount.learning.fitting import Examples
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS, containing_pixels
from paracount_kernels.points import best_per_group, close_pairs
from paracount_kernels.radial import Rings

# Evenly spread points of the unit disc.
_DISC = Rings(tuple(np.sqrt((np.arange(6) + 0.5) / 6)), 16).pattern / SUBPIXELS
# An outline is right if it overlaps a nucleus by this much and is near the best. Middling ones are left out.
_RIGHT_OVERLAP, _RIGHT_OF_BEST, _WRONG_OVERLAP, _WRONG_OF_BEST = 0.35, 0.8, 0.25, 0.62
_MATCH_UM, _COMPANY_UM, _LONE_WEIGHT = 1.9, 8.0, 4.0


def nucleus_examples(found: Candidates, true_labels: Array) -> Examples:
    candidates = found.table
    points = np.rint(candidates["centre"][:, None] / SUBPIXELS + np.einsum("nij,kj->nki", candidates["axes"], _DISC))
    visible = ((points >= 0) & (points < true_labels.shape)).all(axis=2)
    rows, columns = np.moveaxis(points.clip(0, np.array(true_labels.shape) - 1).astype(int), 2, 0)
    nucleus = true_labels[tuple(containing_pixels(candidates["centre"]).T)]
    areas = np.pi * np.linalg.det(candidates["axes"])
    shared = ((true_labels[rows, columns] == nucleus[:, None]) & visible).mean(axis=1) * areas
    overlap = (
        (nucleus > 0) * shared / (areas * visible.mean(axis=1) + np.bincount(true_labels.ravel())[nucleus] - shared)
    )
    best = np.zeros(true_labels.max() + 1)
    np.maximum.at(best, nucleus, overlap)
    right = (overlap >= _RIGHT_OVERLAP) & (overlap >= _RIGHT_OF_BEST * best[nucleus])
    used = right | (overlap < _WRONG_OVERLAP) | (overlap < _WRONG_OF_BEST * best[nucleus])
    return Examples(found.matrix[used], right[used], np.ones(used.sum()))


def parasite_examples(
    candidates: Candidates, scale: ParasiteScale, parasites: Array, doubtful: Array | None = None
) -> Examples:
    """Each parasite's best candidate is accepted. Its twins, and those near `doubtful` points, are left out.

    Points are in 1/256 px.
    """
    table, reach = candidates.table, scale.subpixels(_MATCH_UM)
    rows, true = close_pairs(table["centre"], parasites, reach)
    distances = np.linalg.norm(table["centre"][rows] - parasites[true], axis=1) / reach
    nearest = best_per_group(rows, distances)
    rows, true, distances = rows[nearest], true[nearest], distances[nearest]
    groups = 2 * true + table["in_stain"][rows]
    strongest = np.ones(2 * len(parasites))
    np.maximum.at(strongest, groups, table["response"][rows])
    cost = distances - 0.6 * table["response"][rows] / strongest[groups] + 0.2 * table["in_stain"][rows]
    right = np.zeros(len(table), bool)
    right[rows[best_per_group(true, cost)]] = True
    used = np.ones(len(table), bool)
    used[close_pairs(table["centre"], table["centre"][right], scale.subpixels(SAME_PARASITE_UM))[0]] = False
    if doubtful is not None:
        used[close_pairs(table["centre"], doubtful, reach)[0]] = False
    used |= right
    # A lone parasite decides whether a cell is infected, but is a small minority of all parasites.
    company = np.bincount(
        close_pairs(table["centre"], parasites, scale.subpixels(_COMPANY_UM))[0], minlength=len(table)
    )
    weights = np.where(right & (company <= 2), _LONE_WEIGHT, 1.0)
    return Examples(candidates.matrix[used], right[used], weights[used])


def in_subpixels(points: Array) -> Array:
    return np.asarray(np.rint(np.reshape(points, (-1, 2)) * SUBPIXELS), np.int64)
