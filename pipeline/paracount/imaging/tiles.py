"""What was found in tiles, in terms of the whole field."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from paracount.tiling import Tile
from paracount_kernels.backend import Array


def rows_in_core(table: Array, tile: Tile) -> Array:
    """The rows whose `centre` lies in the tile's core, moved from the window's frame to the field's."""
    rows = table[tile.owns(table["centre"] + tile.origin)]
    rows["centre"] += tile.origin
    return rows


def stitched(parts: Sequence[Array], tiles: Sequence[Tile]) -> Array:
    """One map from those of the tiles' cores, which are in reading order."""
    if len(parts) == 1:
        return parts[0]
    rows = groupby(zip(parts, tiles, strict=True), lambda pair: pair[1].core[0].start)
    return np.block([[part for part, _ in row] for _, row in rows])
