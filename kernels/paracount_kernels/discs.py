"""Bright discs by their rims. Unlike the LoG, this finds discs that are hollow, packed tight or overlapping."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from paracount_kernels.backend import NOISE_BLOCK, Array, Backend, Image, Table
from paracount_kernels.columns import table_like
from paracount_kernels.grids import shrunk_shape
from paracount_kernels.radial import Rings

DISC = np.dtype([("pixel", np.int64, 2), ("size", np.int64), ("share", np.float64)])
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


def find_discs(backend: Backend, image: Image, radii: Sequence[float], contrast: float, least: float) -> Table:
    """`DISC` rows. `size` indexes the radii, and `share`, above `least`, is how much of the rim falls by `contrast`.

    Radii under about 5 px are too coarse to tell apart.
    """
    cap = min(max(round(contrast), 1), _LARGEST_CAP)
    levels = [backend.rim_contrast(image, _rim_pairs(radius), cap) for radius in radii]
    floor = backend.xp.full(shrunk_shape(image.shape, NOISE_BLOCK), round(least * cap * _SPOKES), np.uint16)
    peaks = backend.peaks(levels, [floor] * len(levels), len(levels))
    return table_like(peaks, DISC, pixel=peaks["pixel"], size=peaks["level"], share=peaks["response"] / (cap * _SPOKES))
