"""Named columns of numbers that describe candidates.

Features use only arithmetic and square roots, which every processor rounds alike.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from paracount_kernels.backend import Array, Column, Statistic
from paracount_kernels.columns import backend_of, beside, filled
from paracount_kernels.radial import RING_STATISTICS


class Features:
    def __init__(self) -> None:
        self.names: list[str] = []
        self._blocks: list[Column] = []

    def add(self, name: str, column: Column) -> None:
        self.add_block([name], column[:, None])

    def add_block(self, names: Iterable[str], block: Column) -> None:
        names = list(names)
        self.names += names
        self._blocks.append(block.reshape(len(block), len(names)))

    def add_rings(self, name: str, statistics: Column, base: Column | float, contrast: Column | float) -> None:
        """Add ring statistics as shares of each candidate's contrast, so that gain and offset drop out."""
        names, levels = _ring_columns(name, statistics.shape[1])
        base, contrast = (filled(statistics, one, np.float32) for one in (base, contrast))
        self.add_block(names, backend_of(statistics).shares(statistics.reshape(-1, len(names)), levels, base, contrast))

    def add_ranks(self, name: str, values: Column, ranks: tuple[int, ...]) -> None:
        self.add_block((f"{name}_rank{rank}" for rank in ranks), np.sort(values, axis=1)[:, beside(values, ranks)])

    @property
    def matrix(self) -> Column:
        if len(self._blocks) > 1 or self._blocks[0].dtype != np.float32:
            self._blocks = [np.concatenate(self._blocks, axis=1, dtype=np.float32)]
        return self._blocks[0]


@cache
def _ring_columns(name: str, rings: int) -> tuple[list[str], Array]:
    """Their names, and which are levels rather than differences."""
    names = [f"{name}_ring{ring}_{kind}" for ring in range(rings) for kind in RING_STATISTICS]
    return names, np.tile([kind <= Statistic.MAX for kind in Statistic], rings).astype(np.float32)


def soft_ratio(value: Column, unit: Column | float) -> Column:
    """`value / unit` near 0, levelling off at -1 and 1 so that outliers do not swamp the distances."""
    return value / (np.abs(value) + unit)
