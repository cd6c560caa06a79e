"""Examples for the SVM that judges red cells, and for the one that sifts parasite candidates."""

import numpy as np
from scipy.spatial import KDTree

from paracount.assays.malaria.cells import cell_candidates
from paracount.assays.malaria.default_method import propose_candidates
from paracount.assays.malaria.features import prefilter_features
from paracount.assays.malaria.setup import scored_cells
from paracount.assays.malaria.training.classifiers import representatives
from paracount.learning.fitting import Examples
from paracount.learning.metrics import within_boxes
from paracount_kernels.grids import SUBPIXELS

# In diameters from a cell's centre: on it, off it, and too near to be another cell that nobody marked.
_ON, _OFF, _NO_ROOM = 0.17, 0.3, 0.42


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
