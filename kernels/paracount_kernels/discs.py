"""Bright discs by their rims. Unlike the LoG, this finds discs that are hollow, packed tight or overlapping."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from paracount_kernels.backend import NOISE_BLOCK, Array, Backend, Image
from paracount_kernels.grids import shrunk_shape
from paracount_kernels.radial import Rings
from paracount_kernels.scale_space import Peaks

_SPOKES = 24
_LARGEST_CAP = 32767 // _SPOKES
# Half the width of the rim, as a share of the radius.
_RIM = 0.17


@cache
def _rim_pairs(radius: float) -> Array:
    directions = Rings((1.0,), _SPOKES).directions
    return np.asarray(
        np.rint(np.hstack([directions * radius * (1 - _RIM), directions * radius * (1 + _RIM)])), np.int32
    )


def find_discs(
    backend: Backend, image: Image, radii: Sequence[float], contrast: float, least: float
) -> tuple[Array, Array]:
    """Rows of (y, x, index of the radius), and the share of each disc's rim that falls by `contrast`, above `least`.

    Radii under about 5 px are too coarse to tell apart.
    """
    cap = min(max(round(contrast), 1), _LARGEST_CAP)
    levels = [backend.rim_contrast(image, _rim_pairs(radius), cap) for radius in radii]
    floor = backend.xp.full(shrunk_shape(image.shape, NOISE_BLOCK), round(least * cap * _SPOKES), np.uint16)
    peaks = Peaks.from_rows(backend.peaks(levels, [floor] * len(levels), len(levels)))
    return np.column_stack([peaks.pixels, peaks.levels]), peaks.responses / (cap * _SPOKES)
