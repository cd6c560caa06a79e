"""Named columns of numbers that describe candidates.

Features use only arithmetic and square roots, which every processor rounds alike.
"""

from collections.abc import Iterable

import numpy as np

from paracount_kernels.backend import Array
from paracount_kernels.radial import RING_STATISTICS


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
        """Add ring statistics as shares of each candidate's own contrast, so that gain and offset drop out."""
        levels = np.tile(np.arange(len(RING_STATISTICS)) < 3, statistics.shape[1]).astype(np.float32)
        names = [f"{name}_ring{ring}_{kind}" for ring in range(statistics.shape[1]) for kind in RING_STATISTICS]
        shifted = statistics.reshape(len(base), len(names)) - base[:, None] * levels
        self.add_block(names, soft_ratio(shifted, contrast[:, None].astype(np.float32)))

    def add_ranks(self, name: str, values: Array, ranks: tuple[int, ...]) -> None:
        self.add_block((f"{name}_rank{rank}" for rank in ranks), np.sort(values, axis=1)[:, ranks])

    @property
    def matrix(self) -> Array:
        if len(self._blocks) > 1 or self._blocks[0].dtype != np.float32:
            self._blocks = [np.concatenate(self._blocks, axis=1, dtype=np.float32)]
        return self._blocks[0]


def soft_ratio(value: Array, unit: Array | float) -> Array:
    """`value / unit` near 0, levelling off at -1 and 1 so that outliers do not swamp the distances."""
    return np.asarray(value / (np.abs(value) + unit))
