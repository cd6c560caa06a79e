"""The objects of many fields as one table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS


def object_table(
    keys: pd.DataFrame, findings: Mapping[int, Any], member: str, dtype: np.dtype[np.void], number: str
) -> tuple[Array, Array, pd.DataFrame]:
    """`findings` are by row of `keys`, and their `member` has a row per object.

    Returns those rows joined, each one's row of `keys`, and a table of its keys, its `number` in its field, x and y.
    """
    parts = [getattr(own, member) for own in findings.values()]
    joined, sizes = np.concatenate([np.empty(0, dtype), *parts]), np.array([len(part) for part in parts], int)
    owners = np.repeat(np.array(list(findings), int), sizes)
    numbers = np.arange(len(joined)) - np.repeat(np.cumsum(sizes) - sizes, sizes) + 1
    y, x = np.round(joined["centre"].T / SUBPIXELS, 2)
    return joined, owners, keys.take(owners).reset_index(drop=True).assign(**{number: numbers}, x=x, y=y)
