"""A table on the device."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paracount_kernels.backend import Array, Column


class DeviceTable:
    """It acts as a structured array of the type `dtype`, which CuPy lacks. Rows that are not `live` are spare."""

    def __init__(self, xp: Any, dtype: np.dtype[np.void], live: Column, columns: Mapping[str, Column]) -> None:
        self._xp, self.dtype, self.live = xp, dtype, live
        # Those that have been set. Tables share them, so one is replaced and never changed.
        self.columns = dict(columns)

    def __len__(self) -> int:
        return len(self.live)

    def __getitem__(self, name: str) -> Column:
        if name not in self.columns:
            self[name] = 0
        return self.columns[name]

    def __setitem__(self, name: str, values: Column | float) -> None:
        column = self._xp.empty((len(self), *self.dtype[name].shape), self.dtype[name].base)
        column[...] = values
        self.columns[name] = column

    def copy(self) -> "DeviceTable":
        return DeviceTable(self._xp, self.dtype, self.live, self.columns)

    def compress(self, kept: Column) -> "DeviceTable":
        return DeviceTable(self._xp, self.dtype, self.live & kept, self.columns)

    def take(self, rows: Column) -> "DeviceTable":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return DeviceTable(self._xp, self.dtype, self.live[rows], columns)

    def on_host(self, live: Array, columns: Mapping[str, Array]) -> Array:
        """From its downloaded parts."""
        table = np.zeros(np.count_nonzero(live), self.dtype)
        for name, column in columns.items():
            table[name] = column[live]
        return table
