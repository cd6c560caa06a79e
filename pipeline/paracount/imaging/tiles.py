"""What was found in tiles, in terms of the whole field."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from paracount.tiling import Tile
from paracount_kernels.backend import Array
from paracount_kernels.grids import shrunk_shape
from paracount_kernels.points import in_order, joined


def rows_in_core(table: Array, tile: Tile) -> Array:
    """The rows whose `centre` lies in the tile's core, moved from the window's frame to the field's."""
    rows: Array = table[tile.in_core(table)]
    rows["centre"] += tile.origin
    return rows


def rows_in_window(tables: Sequence[Array], tile: Tile) -> Array:
    """The reverse: the rows of several cores that lie in the tile's window, in its frame and in order of position."""
    rows: Array = in_order(joined([table[tile.sees(table["centre"])] for table in tables]))
    rows["centre"] -= tile.origin
    return rows


def map_of_window(parts: Sequence[Array], owners: Sequence[Tile], tile: Tile, step: int) -> Array:
    """From maps of the `owners`' cores, all shrunk by `step`. It is 0 where there is none."""
    whole = np.zeros(shrunk_shape(tile.window_shape, step), parts[0].dtype)
    for part, owner in zip(parts, owners, strict=True):
        top, left = ((core.start - window.start) // step for core, window in zip(owner.core, tile.window, strict=True))
        part = part[max(-top, 0) : whole.shape[0] - top, max(-left, 0) : whole.shape[1] - left]
        whole[max(top, 0) :, max(left, 0) :][: part.shape[0], : part.shape[1]] = part
    return whole


def stitched(parts: Sequence[Array], tiles: Sequence[Tile]) -> Array:
    """One map from those of the tiles' cores, which are in reading order."""
    if len(parts) == 1:
        return parts[0]
    rows = groupby(zip(parts, tiles, strict=True), lambda pair: pair[1].core[0].start)
    return np.block([[part for part, _ in row] for _, row in rows])
