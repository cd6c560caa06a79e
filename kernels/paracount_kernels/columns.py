"""Work on objects, written once for both devices.

NumPy's functions and operators act on either device's columns. Code that may be given a device's keeps to three rules.

- Constants go `beside` a column before they meet it.
- Only a table drops rows, by `compress`. A device keeps them as spare rows, since it would have to be asked how many
  are left. Those may hold anything, and vanish when the table is fetched.
- Floats are never summed along an axis or raised to a power, which a GPU rounds differently.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from paracount_kernels.backend import Backend, Column, Table
from paracount_kernels.cuda.device import OPENED
from paracount_kernels.devices import select_backend
from paracount_kernels.grids import SUBPIXELS


def backend_of(column: Column | Table) -> Backend:
    return select_backend("cpu") if isinstance(column, np.ndarray) else OPENED[type(column)]


def beside(column: Column | Table, constants: ArrayLike) -> Column:
    """On the same device."""
    return backend_of(column).constant(np.asarray(constants))


def filled(like: Column | Table, value: Column | float, kind: DTypeLike) -> Column:
    """A new column as long as another, from one value or a column of them."""
    column = backend_of(like).xp.empty(len(like), kind)
    column[:] = value
    return column


def by_row(like: Column | Table, of_fields: ArrayLike, kind: DTypeLike) -> Column:
    """A column from a value for each field."""
    values = np.asarray(of_fields, kind).ravel()
    return beside(like, values).repeat(len(like) // len(values))


def moved_inside(positions: Column, shape: Sequence[int]) -> Column:
    """Positions in 1/256 px, no farther out than the middle of an image's outermost pixels."""
    return np.minimum(np.maximum(positions, 0), beside(positions, (np.array(shape) - 1) * SUBPIXELS))


def table_like(like: Table, columns: np.dtype[np.void], **values: Any) -> Table:
    """For the same objects as another table. Columns that are not given are 0."""
    table = backend_of(like).table(columns, like)
    for name, value in values.items():
        table[name] = value
    return table
