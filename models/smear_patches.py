"""The patches that the malaria network learns from: where they lie, and what they show."""

from dataclasses import dataclass, replace

import numpy as np

from paracount.assays.malaria.densities import GLASS, RED, UNIT
from paracount.assays.malaria.findings import RING, STAGES
from paracount.assays.malaria.training.marks import MARGIN_UM
from paracount.learning.metrics import within_boxes
from paracount_kernels.grids import SUBPIXELS

# A patch's label is the number of its stage, or one of these.
NOTHING, UNSTAGED, LONE_DOT = -1, len(STAGES), len(STAGES) + 1
SPOT = np.dtype(
    [("picture", int), ("place", float, 2), ("label", int), ("weight", float), ("error", float), ("doubt", float)]
)
_WHOLE_CELL_UM, _CUT_UM, _CLEAR_OF_EDGE_UM = 6, 4, 5
_IN_A_CELL_UM = np.mgrid[-2:3, -2:3].reshape(2, -1).T * 1.2
# The first look's score of a drawn ring, and of a mature form.
_PLAIN_TO_SEE = 1.1, 0.5


def label_of(stage):
    return NOTHING if stage is None else STAGES.index(stage) if stage else UNSTAGED


@dataclass(frozen=True)
class Picture:
    """`levels` are the red, green and blue of `Densities`. `free_cells` are places on them of uninfected red cells."""

    levels: np.ndarray
    px_per_um: float
    cell_colour: np.ndarray
    free_cells: np.ndarray

    @classmethod
    def of(cls, levels, step, cell_colour, labels):
        cells = labels.cells["centre"] / SUBPIXELS
        free = cells[~labels.marks.near(cells, 6 * labels.scale.px_per_um)]
        from_edge_px = np.minimum(free, np.multiply(levels.shape[:2], step) - free).min(axis=1, initial=np.inf)
        free = free[from_edge_px > _CLEAR_OF_EDGE_UM * labels.scale.px_per_um]
        colour = np.array(cell_colour, np.float32)
        return cls(levels, labels.scale.px_per_um / step, colour, (free + 0.5) / step - 0.5).without_white_cells()

    def without_white_cells(self):
        """Part of one can pass for a red cell, but it is far denser."""
        points = np.rint(self.free_cells[:, None] + _IN_A_CELL_UM * self.px_per_um).astype(int)
        densities = (self.levels[points[..., 0], points[..., 1], RED] - np.float32(GLASS)) / UNIT
        plain = np.quantile(densities, 0.8, axis=1) < 2 * self.cell_colour[RED] + 0.2
        return replace(self, free_cells=self.free_cells[plain])


def spots_of(sample, scores, step, shape):
    """A `SPOT` row for each candidate that is plainly a parasite or plainly none. `scores` are the first look's.

    Which of the candidates in a box lie on its parasite is model-labelled.
    """
    table, marks, px_per_um = sample.candidates.table, sample.labels.marks, sample.labels.scale.px_per_um
    points = table["centre"] / SUBPIXELS
    # People leave a parasite unmarked when the edge cuts its cell, and elsewhere now and then.
    from_edge_um = np.minimum(points, np.multiply(shape, step) - points).min(axis=1, initial=np.inf) / px_per_um
    clear = ~marks.near(points, MARGIN_UM * px_per_um) & (from_edge_um > (_CUT_UM if len(marks.boxes) else 0))
    rows = [
        (0, point, NOTHING, 1, 0.03 * np.exp(1.5 * min(score + 1, 2)), 1 + 4 * np.clip(score, 0, 1))
        for point, score in zip(points[clear], scores[clear], strict=True)
    ]
    for box, stage in zip(marks.boxes, marks.stages, strict=True):
        middle, side_px = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]).min()
        inside = np.flatnonzero(within_boxes(points, box[None], 1)[:, 0])
        inside = inside[np.argsort(-scores[inside], kind="stable")]
        mature, whole_cell = stage not in ("", RING), side_px > _WHOLE_CELL_UM * px_per_um
        # A drawn parasite can be too faint for any eye, and would teach the network to guess.
        if sample.labels.simulated and scores[inside].max(initial=-1) < _PLAIN_TO_SEE[mature]:
            continue
        if mature:
            central = np.hypot(*(points[inside] - middle).T) < 0.33 * side_px
            places = [middle, *points[inside[central]], *points[inside[:1]]]
        else:
            dots = inside[table["size_um"][inside] < 1] if whole_cell else inside
            places = [*points[dots[:1]], *points[dots[1:3][scores[dots[1:3]] > (0.3 if whole_cell else -1)]]]
            places += [] if whole_cell else [middle]
        rows += [
            (0, place, label_of(stage), (0.3 if sample.labels.simulated and not mature else 1) / len(places), 0.3, 1)
            for place in places
        ]
    spots = np.array(rows, SPOT)
    spots["place"] = (spots["place"] + 0.5) / step - 0.5
    return spots
