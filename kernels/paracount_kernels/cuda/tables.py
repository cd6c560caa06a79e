"""A table on the device."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paracount_kernels.backend import Column


class DeviceTable:
    """It acts as a structured array of the type `dtype`, which CuPy lacks.

    Rows that are not `live` are spare. Each of the `fields` has an equal share of the rows, in turn.
    """

    def __init__(
        self, xp: Any, dtype: np.dtype[np.void], live: Column, columns: Mapping[str, Column], fields: int = 1
    ) -> None:
        self._xp, self.dtype, self.live, self.fields = xp, dtype, live, fields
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

    def with_rows(self, live: Column, columns: Mapping[str, Column]) -> "DeviceTable":
        return DeviceTable(self._xp, self.dtype, live, columns, self.fields)

    def copy(self) -> "DeviceTable":
        return self.with_rows(self.live, self.columns)

    def compress(self, kept: Column) -> "DeviceTable":
        return self.with_rows(self.live & kept, self.columns)

    def by_field(self, column: Column) -> Column:
        return column.reshape(self.fields, -1, *column.shape[1:])
