"""Where a parasite might be: dark or oddly coloured spots of any size, and the middle of every cell."""

import math

import numpy as np

from paracount.assays.malaria.densities import UNIT
from paracount.assays.malaria.stains import Stains
from paracount_kernels.backend import Image, Table
from paracount_kernels.columns import beside, table_like
from paracount_kernels.points import joined
from paracount_kernels.scale_space import scale_space

CANDIDATE = np.dtype(
    [
        ("centre", np.int64, 2),
        ("score", np.float64),
        ("size_um", np.float32),
        ("response", np.float32),
        ("first_look", np.float32),  # its score on the measured features, if a network then looked at it
    ]
)

_DOT_SIGMAS_UM, _LARGE_SIGMAS_UM = (0.3, 0.52), (0.9, 1.5, 2.4)
CELL_SIZE_UM = 3.5
_FAINTEST_DOT, _FAINTEST_LARGE = 0.03, 0.018


def find_candidates(stains: Stains, cells: Table) -> Table:
    """`cells` includes doubtful ones, since a large parasite makes its cell seem odd."""
    scale, density = stains.scale, stains.cell_density
    dots = _blob_table(stains, stains.darker, scale.step, _DOT_SIGMAS_UM, _FAINTEST_DOT * UNIT + 0.06 * density)
    difference = stains.coarsened(stains.colour_difference)
    large = _blob_table(
        stains, difference, scale.coarse_step, _LARGE_SIGMAS_UM, _FAINTEST_LARGE * UNIT + 0.02 * density
    )
    found = joined([dots, large, table_like(cells, CANDIDATE, centre=cells["centre"], size_um=CELL_SIZE_UM)])
    return found.compress(stains.densities.is_lit(found["centre"]))


def _blob_table(stains: Stains, image: Image, step: int, sigmas_um: tuple[float, ...], faintest: float) -> Table:
    sigmas = [math.hypot(stains.scale.sigma(sigma, step), 0.2 * level) for level, sigma in enumerate(sigmas_um)]
    blobs = stains.grid(step).blobs_above(scale_space(stains.backend, image, sigmas), round(faintest))
    sizes_um = beside(blobs, sigmas_um)[blobs["scale"]]
    return table_like(blobs, CANDIDATE, centre=blobs["centre"], size_um=sizes_um, response=blobs["response"] / UNIT)
