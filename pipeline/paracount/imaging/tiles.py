"""Tables of objects that were found in a tile's window."""

from paracount.tiling import Tile
from paracount_kernels.backend import Array


def rows_in_core(table: Array, tile: Tile) -> Array:
    """The rows whose `centre` lies in the tile's core, moved from the window's frame to the field's."""
    rows = table[tile.owns(table["centre"] + tile.origin)]
    rows["centre"] += tile.origin
    return rows
