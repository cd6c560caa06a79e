"""The contract between an assay and the graph, which makes results the same at any tile size.

An analysis is a series of passes over a field's tiles. A pass sees one window at a time and what earlier passes
found in the whole field. It reports only on the tile's core, and its halo holds every pixel that can affect that.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Protocol

import numpy as np

from paracount_kernels.backend import Array, Column, Table
from paracount_kernels.columns import beside
from paracount_kernels.grids import SUBPIXELS, containing_pixels
from paracount_storage.images.sources import Window, shape_of


class UnusableFieldError(Exception):
    """Raised as a pass joins its reports, it fails that field alone. The message is for the user."""


class WrongImageError(UnusableFieldError):
    """The field is no image of this assay. If that is true of most fields, the call is refused."""


@dataclass(frozen=True)
class Tile:
    """`core` and `window` are in the field's pixels. Cores cover the field once; a window is its core and halo."""

    core: Window
    window: Window
    field_shape: tuple[int, int]

    @property
    def origin(self) -> Array:
        """Where the window starts, in 1/256 px."""
        return np.asarray(np.array([part.start for part in self.window]) * SUBPIXELS)

    @property
    def window_shape(self) -> tuple[int, int]:
        return shape_of(self.window)

    def local_core(self, step: int = 1) -> Window:
        """The core within the window, once that is shrunk by `step`."""
        rows, columns = (
            slice((core.start - window.start) // step, -((window.start - core.stop) // step))
            for core, window in zip(self.core, self.window, strict=True)
        )
        return rows, columns

    def owns(self, positions: Column, margin_px: int = 0) -> Column:
        """Which positions, in 1/256 px of the field, lie in the core or a margin around it."""
        pixels = containing_pixels(positions)
        starts, stops = beside(pixels, [[part.start - margin_px, part.stop + margin_px] for part in self.core]).T
        return ((pixels >= starts) & (pixels < stops)).all(axis=1)

    def in_core(self, table: Table, margin_px: int = 0) -> Column:
        """The same of a table's `centre`s, which are in the window's frame."""
        return self.owns(table["centre"] + beside(table, self.origin), margin_px)

    def sees(self, positions: Array) -> Column:
        """Which lie in the window."""
        return Tile(self.window, self.window, self.field_shape).owns(positions)


def _always(tile: Tile, prior: Any) -> bool:
    return True


def _only_detected(detected: Any, images: list[Array], tile: Tile) -> Any:
    return detected


@dataclass(frozen=True)
class Pass:
    """Each function is a stage of the Dask graph. `prior` is what the pass before resolved, or None.

    `detect(images, tile, prior)` measures one window. `score(detected, tile, prior)`, if there is one, judges its
    candidates, in the same worker. `resolve(reports, prior)` joins the reports of a field's tiles.

    With `shared_px`, tiles exchange what they detected, which is cheaper than detecting it again in a longer halo.
    `score` then has a tile with that halo, and after `prior` gets what was detected in each other core in its window.
    """

    detect: Callable[[list[Array], Tile, Any], Any]
    resolve: Callable[[list[Any], Any], Any]
    halo_px: int = 0
    score: Callable[..., Any] | None = None
    # Whether it only measures the field's levels or scale, for the passes after it.
    calibrates: bool = False
    # Of a tile and the prior. Where it is false, `detect` may be given no images.
    needs_pixels: Callable[[Tile, Any], bool] = _always
    shared_px: int = 0
    # As `detect`, for lists of whole fields' images and priors. A device does them in one batch.
    detect_together: Callable[[list[list[Array]], Tile, list[Any]], list[Any]] | None = None
    # Of what was detected, the images and the tile: what goes on to the next stage.
    keep: Callable[[Any, list[Array], Tile], Any] = _only_detected


class Analysis(Protocol):
    @property
    def passes(self) -> Sequence[Pass]: ...

    @property
    def alignment_px(self) -> int:
        """Windows start at multiples of this, so that every shrunk image has the same grid in every tile."""


def split(shape: tuple[int, int], tile_px: int, halo_px: int = 0, alignment_px: int = 1) -> list[Tile]:
    """Tiles in reading order. Windows are clipped at the field's edge, never padded."""

    def aligned(length: int) -> int:
        return -(-length // alignment_px) * alignment_px

    def spans(side: int) -> list[tuple[slice, slice]]:
        step, halo = aligned(-(-side // -(-side // tile_px))), aligned(halo_px)
        return [
            (slice(start, min(start + step, side)), slice(max(start - halo, 0), min(start + step + halo, side)))
            for start in range(0, side, step)
        ]

    return [Tile((y[0], x[0]), (y[1], x[1]), shape) for y, x in product(*map(spans, shape))]


def neighbours(tiles: Sequence[Tile]) -> Iterator[list[int]]:
    """For each of a field's tiles, the numbers of the others whose cores its window reaches."""
    tops, lefts = (sorted({tile.core[axis].start for tile in tiles}) for axis in (0, 1))
    for number, tile in enumerate(tiles):
        rows, columns = (
            range(bisect_right(starts, part.start) - 1, bisect_left(starts, part.stop))
            for starts, part in zip((tops, lefts), tile.window, strict=True)
        )
        yield [other for row, column in product(rows, columns) if (other := row * len(lefts) + column) != number]


def spread_order(count: int) -> list[int]:
    """0 to `count - 1`, ordered so that any first few are spread evenly and miss no regular pattern of a plate."""
    golden_steps = (0.5 + np.arange(count) * 0.6180339887) % 1
    return [int(rank) for rank in np.argsort(np.argsort(golden_steps))]


def middle(shape: Sequence[int], side_px: int) -> Window:
    """A square about the centre, clipped at the field's edge."""
    rows, columns = (slice(max(side - side_px, 0) // 2, min((side + side_px) // 2, side)) for side in shape)
    return rows, columns
