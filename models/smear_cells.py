"""Examples for the SVM that judges red cells, and for the one that sifts parasite candidates."""

import numpy as np
from scipy.spatial import KDTree

from paracount.assays.malaria.cells import cell_candidates
from paracount.assays.malaria.default_method import propose_candidates
from paracount.assays.malaria.features import prefilter_features
from paracount.assays.malaria.setup import CELLS_SVM, scored_cells
from paracount.assays.malaria.training.classifiers import representatives
from paracount.learning.fitting import Examples
from paracount.learning.metrics import within_boxes
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import pair_levels

# In diameters from a cell's centre: on it, off it, and too near to be another cell that nobody marked.
_ON, _OFF, _NO_ROOM = 0.17, 0.3, 0.42
# How near its rim a cell may hold its parasite.
_WELL_INSIDE = 0.8


def cell_examples(stains, centres, other_boxes=None):
    """With `other_boxes`, which hold white cells and platelets, `centres` need not be those of every red cell."""
    candidates = cell_candidates(stains)
    points = candidates.table["centre"] / SUBPIXELS
    distances = KDTree(centres).query(points)[0] / stains.scale.diameter_px
    false = distances > _OFF
    if other_boxes is not None:
        margins = np.tile(other_boxes[:, 2:] - other_boxes[:, :2], 2) * [0.15, 0.15, -0.15, -0.15]
        false &= (distances < _NO_ROOM) | within_boxes(points, other_boxes + margins).any(axis=1)
    clear = (distances < _ON) | false
    return candidates.feature_names, Examples(candidates.matrix[clear], ~false[clear], np.ones(clear.sum()))


def host_examples(model, stains, marks):
    """A large parasite makes its cell look like none. Which candidate is that cell is model-labelled."""
    candidates = cell_candidates(stains).scored(model.svms[CELLS_SVM], stains.backend)
    cells, hosts = candidates.table, []
    for middle in np.rint((marks.boxes[:, :2] + marks.boxes[:, 2:]) / 2 * SUBPIXELS).astype(np.int64):
        levels, _ = pair_levels(middle[None], np.zeros(len(cells), np.int64), cells, np.arange(len(cells)))
        holding = np.flatnonzero(levels < _WELL_INSIDE)
        hosts += holding[np.argsort(-cells["score"][holding])[:1]].tolist()
    return Examples(candidates.matrix[hosts], np.ones(len(hosts), bool), np.ones(len(hosts)))


def prefilter_examples(model, stains, marks):
    candidates = propose_candidates(stains, scored_cells(stains, model))
    features, points = prefilter_features(stains, candidates), candidates["centre"] / SUBPIXELS
    accept = np.zeros(len(candidates), bool)
    for box, stage in zip(marks.boxes, marks.stages, strict=True):
        accept[representatives(candidates, points, box, stage != "ring", None)] = True
    kept = accept | ~marks.near(points, stains.scale.px_per_um)
    # The prefilter must lose next to nothing, so parasites count far more than they occur.
    examples = Examples(features.matrix[kept], accept[kept], np.where(accept[kept], 25.0, 1.0))
    return features.names, examples.thinned(np.random.default_rng(0))
