"""Named columns of numbers that describe candidates.

Features use only arithmetic and square roots, which every processor rounds alike.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from paracount_kernels.backend import Array
from paracount_kernels.jit import compiled
from paracount_kernels.radial import RING_STATISTICS, Statistic


class Features:
    def __init__(self) -> None:
        self.names: list[str] = []
        self._blocks: list[Array] = []

    def add(self, name: str, column: Array) -> None:
        self.add_block([name], column[:, None])

    def add_block(self, names: Iterable[str], block: Array) -> None:
        names = list(names)
        self.names += names
        self._blocks.append(block.reshape(len(block), len(names)))

    def add_rings(self, name: str, statistics: Array, base: Array, contrast: Array) -> None:
        """Add ring statistics as shares of each candidate's contrast, so that gain and offset drop out."""
        names, levels = _ring_columns(name, statistics.shape[1])
        block = np.empty((len(base), len(names)), np.float32)
        _shares(statistics.reshape(block.shape), levels, base.astype(np.float32), contrast.astype(np.float32), block)
        self.add_block(names, block)

    def add_ranks(self, name: str, values: Array, ranks: tuple[int, ...]) -> None:
        self.add_block((f"{name}_rank{rank}" for rank in ranks), np.sort(values, axis=1)[:, ranks])

    @property
    def matrix(self) -> Array:
        if len(self._blocks) > 1 or self._blocks[0].dtype != np.float32:
            self._blocks = [np.concatenate(self._blocks, axis=1, dtype=np.float32)]
        return self._blocks[0]


@cache
def _ring_columns(name: str, rings: int) -> tuple[list[str], Array]:
    """Their names, and which are levels rather than differences."""
    names = [f"{name}_ring{ring}_{kind}" for ring in range(rings) for kind in RING_STATISTICS]
    return names, np.tile([kind <= Statistic.MAX for kind in Statistic], rings).astype(np.float32)


@compiled
def _shares(statistics: Array, levels: Array, base: Array, contrast: Array, out: Array) -> None:
    for i in range(len(out)):
        row_base, unit = base[i], contrast[i]
        for j in range(len(levels)):
            value = statistics[i, j] - row_base * levels[j]
            out[i, j] = value / (abs(value) + unit)


def soft_ratio(value: Array, unit: Array | float) -> Array:
    """`value / unit` near 0, levelling off at -1 and 1 so that outliers do not swamp the distances."""
    return np.asarray(value / (np.abs(value) + unit))
