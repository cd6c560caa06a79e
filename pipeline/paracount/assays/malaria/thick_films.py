"""Tell a thick film from a thin one. Its red cells are dissolved, so white cells' nuclei would pass for them."""

import numpy as np

from paracount.assays.malaria.densities import BLUE, GLASS, GREEN, UNIT, Densities
from paracount.imaging.blobs import ShrunkGrid
from paracount_kernels.grids import containing_pixels
from paracount_kernels.scale_space import scale_space

THICK_FILM = (
    "this is a thick film: it shows the nuclei of white cells among specks, and no red cells. paracount counts "
    "infected red cells, so photograph the thin film, where they lie side by side"
)
# Nuclei are sparse, dense and purple. Blood has about 30 platelets to a white cell, but one to 20 red cells.
_MOST_COVER, _PALEST_NUCLEUS, _MOST_BLUE, _FEWEST_SPECKS_A_CELL, _FEWEST_SPECKS = 0.2, 0.4, 0.8, 3, 15
# One white cell among pale red ones is a thin film.
_FEWEST_NUCLEI, _PALEST_RED_CELL = 5, 0.2
# White cells are scattered over the picture, where a schizont's nuclei lie together. This is in their own radii.
_LEAST_SCATTER = 6
# The radius of a speck over that of a cell, and the faintest speck's response over the cell's density.
_SPECK_SIZE, _FAINTEST_SPECK = 0.17, 0.07


def is_thick_film(densities: Densities, diameter_px: float, colour: tuple[float, float, float]) -> bool:
    """`diameter_px` and `colour` are those of what was taken for red cells."""
    if colour[GREEN] < _PALEST_NUCLEUS or colour[BLUE] > _MOST_BLUE * colour[GREEN]:
        return False
    backend, green, radius = densities.backend, densities.colours[GREEN], diameter_px / densities.step / 2
    dense = (backend.box(green, max(1, round(radius / 2))) > GLASS + round(_PALEST_RED_CELL * UNIT)).astype(np.uint16)
    cells = (area := int(dense.sum())) / (np.pi * radius**2)
    if area > _MOST_COVER * dense.size * densities.lit.mean() or cells < _FEWEST_NUCLEI:
        return False
    nuclei = np.argwhere(backend.download(green) > GLASS + round(0.75 * colour[GREEN] * UNIT))
    if not len(nuclei) or nuclei.var(axis=0).sum() < (_LEAST_SCATTER * radius) ** 2:
        return False
    space = scale_space(backend, green, [round(max(_SPECK_SIZE * radius, 0.8), 2)])
    specks = ShrunkGrid(backend, green.shape, 1).blobs_above(space, round(_FAINTEST_SPECK * colour[GREEN] * UNIT))
    near_cells = backend.download(backend.extreme(dense, max(1, round(radius / 2)), largest=True))
    free = np.count_nonzero(near_cells[tuple(containing_pixels(specks["centre"]).T)] == 0)
    return bool(free >= max(_FEWEST_SPECKS_A_CELL * cells, _FEWEST_SPECKS))
