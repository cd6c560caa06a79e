"""Loops over the frames of objects, and the samples on their rings."""

from typing import Any

import numpy as np

from paracount_kernels.backend import Array, Statistic
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.jit import compiled


@compiled
def frames(centres: Array, axes: Array, step: int, out: Array) -> None:
    for i in range(len(out)):
        out[i, 0], out[i, 1] = centres[i, 0], centres[i, 1]
        for k in range(4):
            out[i, 2 + k] = np.rint(axes[min(i, len(axes) - 1), k] * (SUBPIXELS / step))


@compiled
def statistics(rings: Array, harmonics: Array, out: Array) -> None:
    """Every sum is a whole number, and so exact."""
    spokes = rings.shape[1]
    for i in range(len(rings)):
        total = squares = sin1 = cos1 = sin2 = cos2 = highest = 0
        lowest = 65535
        for k in range(spokes):
            value: Any = np.int64(rings[i, k])
            total, squares = total + value, squares + value * value
            lowest, highest = min(lowest, value), max(highest, value)
            sin1, cos1 = sin1 + value * harmonics[0, k], cos1 + value * harmonics[1, k]
            sin2, cos2 = sin2 + value * harmonics[2, k], cos2 + value * harmonics[3, k]
        out[i, Statistic.MEAN.value] = total / spokes
        out[i, Statistic.MIN.value], out[i, Statistic.MAX.value] = lowest, highest
        out[i, Statistic.DEVIATION.value] = np.sqrt(np.float32(squares * spokes - total**2)) / np.float32(spokes)
        out[i, Statistic.LOPSIDED.value] = np.sqrt(np.float32(sin1**2 + cos1**2)) / np.float32(spokes * SUBPIXELS)
        out[i, Statistic.ELONGATED.value] = np.sqrt(np.float32(sin2**2 + cos2**2)) / np.float32(spokes * SUBPIXELS)


@compiled
def shares(statistics: Array, levels: Array, base: Array, contrast: Array, out: Array) -> None:
    for i in range(len(out)):
        row_base, unit = base[i], contrast[i]
        for j in range(len(levels)):
            value = statistics[i, j] - row_base * levels[j]
            out[i, j] = value / (abs(value) + unit)
