"""Cell bodies, grown outwards from the nuclei along the cheapest paths."""

from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.setup import Setup
from paracount.tiling import Tile
from paracount_kernels.backend import Array, Backend
from paracount_kernels.filters import closing, gaussian, gaussian_radius
from paracount_kernels.grids import containing_pixels, onto_grid, shrunk_shape
from paracount_kernels.jit import compiled
from paracount_kernels.outlines import paint_ellipses

# What a pixel costs to cross. Nests are cheap, so that a cell follows its parasites.
_NEST_COST, _CYTOPLASM_COST, _GLASS_COST, _SEAM_COST = 3, 8, 40, 24
# Lengths in nucleus diameters.
_STAINED_REACH, _UNSTAINED_REACH = 2.0, 1.4
_BACKGROUND_RADIUS, _BRIGHTEST_RADIUS, _SEAM_RADIUS, _SMOOTHING = 4.0, 1.0, 0.4, 0.09
_NEST_RADIUS_UM = 2.2
# Cytoplasm has at least this fraction of the brightest stain nearby, above the background.
_CYTOPLASM_FRACTION = 7

# The columns of a cell body's tally, in pixels of its grid: its area, and the lengths of its outline against glass,
# against its nearest partner, against its further partners and against other cells.
TALLY_COLUMNS = AREA, ON_GLASS, ON_PARTNER, ON_FURTHER_PARTNERS, ON_OTHERS = range(5)


@dataclass(frozen=True)
class CellBodyScale:
    setup: Setup

    @property
    def step(self) -> int:
        return self.setup.nucleus_scale.body_step

    def pixels(self, diameters: float) -> float:
        return diameters * self.setup.nucleus_scale.diameter_px / self.step

    def radius(self, diameters: float) -> int:
        return max(1, round(self.pixels(diameters)))

    @property
    def sigma(self) -> float:
        return max(0.6, self.pixels(_SMOOTHING))

    @property
    def nest_radius(self) -> int:
        return max(1, round(_NEST_RADIUS_UM / self.setup.parasite_scale.pixel_um / self.step))

    @property
    def reach(self) -> float:
        """How many nucleus diameters a body extends beyond its nucleus, through plain cytoplasm."""
        usual = _UNSTAINED_REACH if self.setup.staining.cytoplasm is None else _STAINED_REACH
        return self.setup.parameters.cell_reach or usual

    @property
    def budget(self) -> int:
        return round(2 * _CYTOPLASM_COST * self.pixels(self.reach))

    @property
    def path_px(self) -> float:
        """The farthest that a body can grow."""
        return self.step * (self.budget / (2 * _NEST_COST) + 2)

    @property
    def stain_reach_px(self) -> float:
        """How far from a pixel the stain can change what it costs to cross."""
        stain = gaussian_radius(self.sigma) + self.radius(_BACKGROUND_RADIUS)
        return self.step * (stain + max(self.radius(_BRIGHTEST_RADIUS), 2 * self.radius(_SEAM_RADIUS)))

    @property
    def reach_px(self) -> float:
        """How far from a pixel the stain, or a likely nucleus or a spot, can decide whose body it is in."""
        nests = self.setup.tables_reach_px + self.step * (self.nest_radius + 2 + self.radius(_BRIGHTEST_RADIUS))
        return self.path_px + max(nests, self.stain_reach_px)


def nucleus_labels(nuclei: Array, shape: tuple[int, int], step: int, enlarged: float = 1.0) -> Array:
    labels = np.zeros(shape, np.int32)
    paint_ellipses(labels, onto_grid(nuclei["centre"], step), nuclei["axes"] * (enlarged / step))
    return labels


def nest_mask(backend: Backend, parasites: Array, shape: tuple[int, int], step: int, radius: int) -> Array:
    marks = np.zeros(shape, np.uint16)
    marks[tuple(containing_pixels(parasites["centre"], step).T)] = 1
    return np.asarray(backend.extreme(marks, radius, largest=True) > 0)


def grow_cell_bodies(
    cytoplasm: Array | None, window_shape: tuple[int, int], nuclei: Array, parasites: Array, scale: CellBodyScale
) -> Array:
    """Labels on the body grid, as `cytoplasm` is: 1 for the first nucleus's cell, and so on."""
    backend, staining, shape = scale.setup.backend.host, scale.setup.staining, shrunk_shape(window_shape, scale.step)
    if not len(nuclei):
        return np.zeros(shape, np.int32)
    seeds = nucleus_labels(nuclei, shape, scale.step)
    in_nest = nest_mask(backend, parasites, shape, scale.step, scale.nest_radius)
    cost = np.uint8(_CYTOPLASM_COST) - in_nest * np.uint8(_CYTOPLASM_COST - _NEST_COST)
    if cytoplasm is None:
        return np.asarray(backend.propagate(seeds, cost, scale.budget))
    on_glass, seams = _read_stain(cytoplasm, parasites if staining.cytoplasm == staining.parasites else None, scale)
    labels = backend.propagate(seeds, np.maximum(cost + seams, on_glass * np.uint8(_GLASS_COST)), scale.budget)
    # Paths may cross a little glass, since thin cytoplasm resembles it; only parasites and nuclei stay there.
    return np.asarray(labels * (~on_glass | in_nest | (seeds > 0)))


def _read_stain(cytoplasm: Array, bright_parasites: Array | None, scale: CellBodyScale) -> tuple[Array, Array]:
    """Where there is no cell, and the extra cost of the dark seams between cells."""
    backend = scale.setup.backend.host
    smooth = gaussian(backend, cytoplasm, scale.sigma)
    level = smooth - backend.extreme(smooth, scale.radius(_BACKGROUND_RADIUS), largest=False)
    cells = level
    if bright_parasites is not None:
        cells = level * ~nest_mask(backend, bright_parasites, level.shape, scale.step, scale.nest_radius + 1)
    brightest = backend.extreme(cells, scale.radius(_BRIGHTEST_RADIUS), largest=True)
    closed = closing(backend, level, scale.radius(_SEAM_RADIUS))
    seams = (closed - level).astype(np.float32) * np.float32(_SEAM_COST) / np.maximum(closed, np.uint16(1))
    return level <= brightest // np.uint16(_CYTOPLASM_FRACTION), seams.astype(np.uint8)


def tally_cell_bodies(labels: Array, partners: Array, tile: Tile, step: int) -> Array:
    """A row of `TALLY_COLUMNS` for each label, over the tile's core."""
    rows, columns = tile.local_core(step)
    tally = np.zeros((len(partners), len(TALLY_COLUMNS)), np.int64)
    _tally(labels, partners, np.array([rows.start, rows.stop, columns.start, columns.stop]), tally)
    return tally


@compiled
def _tally(labels: Array, partners: Array, core: Array, tally: Array) -> None:
    top, bottom, left, right = core
    height, width = labels.shape
    for y in range(top, bottom):
        above, row, below = labels[max(y - 1, 0)], labels[y], labels[min(y + 1, height - 1)]
        for x in range(left, right):
            label = row[x]
            if label:
                tally[label, AREA] += 1
                for other in (above[x], below[x], row[max(x - 1, 0)], row[min(x + 1, width - 1)]):
                    if other != label:
                        side = ON_OTHERS if other else ON_GLASS
                        for place, partner in enumerate(partners[label]):
                            if other and other == partner:
                                side = ON_FURTHER_PARTNERS if place else ON_PARTNER
                        tally[label, side] += 1
