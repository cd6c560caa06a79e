"""Tables and pictures in the form that the page's script reads."""

import base64
import math
from typing import Any

import numpy as np
import pandas as pd


def columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    """Lists by column, with None for what is missing and fractions to five digits."""
    return {
        name: list(map(_short, column.astype(float).tolist()))
        if column.dtype.kind == "f"
        else column.to_numpy(object, na_value=None).tolist()
        for name, column in table.items()
    }


def _short(value: float) -> float | None:
    return int(value) if value.is_integer() else float(f"{value:.5g}") if math.isfinite(value) else None


def with_pictures(table: pd.DataFrame, room_bytes: int) -> dict[str, list[Any]]:
    """The first rows, as many as fit, with `jpeg` in base 64."""
    sizes = np.cumsum([len(jpeg) * 4 // 3 + 200 for jpeg in table["jpeg"]], dtype=np.int64)
    kept = table[sizes <= room_bytes]
    return columns(kept.drop(columns="jpeg")) | {"jpeg": [base64.b64encode(jpeg).decode() for jpeg in kept["jpeg"]]}
