"""Where a parasite might be: dark or oddly coloured spots of any size, and the middle of every cell."""

import math

import numpy as np

from paracount.assays.malaria.densities import UNIT
from paracount.assays.malaria.stains import Stains
from paracount_kernels.backend import NOISE_BLOCK, Array, Image
from paracount_kernels.grids import shrunk_shape
from paracount_kernels.scale_space import scale_space

CANDIDATE = np.dtype(
    [("centre", np.int64, 2), ("score", np.float64), ("size_um", np.float32), ("response", np.float32)]
)

_DOT_SIGMAS_UM, _BODY_SIGMAS_UM = (0.3, 0.52), (0.9, 1.5, 2.4)
CELL_SIZE_UM = 3.5
_FAINTEST_DOT, _FAINTEST_BODY = 0.03, 0.018


def find_candidates(stains: Stains, cells: Array) -> Array:
    """`cells` includes doubtful ones, since a large parasite makes its cell look odd."""
    scale = stains.scale
    dots = _blobs(stains, stains.darker, scale.step, _DOT_SIGMAS_UM, _FAINTEST_DOT * UNIT + 0.06 * stains.cell_density)
    foreign = stains.coarsened(stains.colour_difference)
    bodies = _blobs(
        stains, foreign, scale.coarse_step, _BODY_SIGMAS_UM, _FAINTEST_BODY * UNIT + 0.02 * stains.cell_density
    )
    whole = np.zeros(len(cells), CANDIDATE)
    whole["centre"], whole["size_um"] = cells["centre"], CELL_SIZE_UM
    found = np.concatenate([dots, bodies, whole])
    return np.asarray(found[stains.densities.is_lit(found["centre"])])


def _blobs(stains: Stains, image: Image, step: int, sigmas_um: tuple[float, ...], faintest: float) -> Array:
    backend = stains.backend
    sigmas = [math.hypot(stains.scale.sigma(sigma, step), 0.2 * level) for level, sigma in enumerate(sigmas_um)]
    floor = backend.xp.full(shrunk_shape(image.shape, NOISE_BLOCK), round(faintest), np.uint16)
    space = scale_space(backend, image, sigmas)
    peaks = backend.peaks(space.smoothed, [floor] * len(sigmas), 1, space.gains)
    table = np.zeros(len(peaks), CANDIDATE)
    table["centre"], table["size_um"] = stains.positions(peaks[:, :2], step), np.array(sigmas_um)[peaks[:, 2]]
    table["response"] = peaks[:, 3] / UNIT
    return table
