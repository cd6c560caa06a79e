"""A scan is judged in squares, since a film is thick at one end and runs out at the other."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from paracount.assays.malaria.stains import Scale
from paracount_kernels.backend import Array, Image
from paracount_kernels.grids import SUBPIXELS, containing_pixels, shrunk_shape
from paracount_storage.images.sources import Window

MONOLAYER = "monolayer"
REGION = np.dtype(
    [("centre", np.int64, 2), ("side_px", np.int64), ("kind", "U9"), ("red_cells", np.int64), ("parasites", np.int64)]
)
# In px: the part of a region that is lit, and the part that is as dense as a red cell.
AREAS = np.dtype([("region", np.int64), ("lit", np.int64), ("covered", np.int64)])
# A region's side in red cells, which is about a field of view at 100x. A field of fewer regions is judged whole.
_SIDE_CELLS, _FEWEST_REGIONS = 20, 16
# So small a share of a region is far less than the cells of any monolayer cover.
_DIRT = 0.01


@dataclass(frozen=True)
class RegionGrid:
    """Regions are numbered in reading order. The last row and column take in what is left over at the edge."""

    field_shape: tuple[int, int]
    side_px: int

    @classmethod
    def of(cls, field_shape: tuple[int, int], scale: Scale) -> "RegionGrid":
        side_px = scale.alignment_px * max(round(_SIDE_CELLS * scale.diameter_px / scale.alignment_px), 1)
        grid = cls(field_shape, side_px)
        return grid if len(grid) >= _FEWEST_REGIONS else cls(field_shape, max(field_shape))

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = (max(round(side / self.side_px), 1) for side in self.field_shape)
        return rows, columns

    def __len__(self) -> int:
        return math.prod(self.shape)

    @property
    def centres(self) -> Array:
        return np.asarray((2 * np.indices(self.shape).reshape(2, -1).T + 1) * (self.side_px * SUBPIXELS // 2))

    def numbers(self, centres: Array) -> Array:
        places = (containing_pixels(centres) // self.side_px).clip(0, np.subtract(self.shape, 1))
        return np.asarray(places[:, 0] * self.shape[1] + places[:, 1])

    def spanned_by(self, core: Window) -> list[int]:
        rows, columns = map(self._spans, core, self.shape)
        return [row * self.shape[1] + column for row, _ in rows for column, _ in columns]

    def blank(self, samples: Array, step: int, least_contrast: float) -> Array:
        """Which regions are even but for a little dirt, from the field's darkness at every `step` px."""
        rows, columns = (
            [slice(-(-part.start // step), -(-part.stop // step)) for _, part in self._spans(slice(0, side), count)]
            for side, count in zip(self.field_shape, self.shape, strict=True)
        )
        spans = [np.quantile(samples[part], (_DIRT, 1 - _DIRT)) for part in product(rows, columns)]
        return np.asarray(np.ptp(spans, axis=1) < least_contrast)

    def areas(self, core: Window, lit: Array, lit_step: int, dense: Image, dense_step: int) -> Array:
        """An `AREAS` row for each region that the core meets. The masks cover the core, shrunk by their steps."""

        def area_px(mask: Image, step: int, part: Window) -> int:
            return (
                int(mask[tuple(slice(*shrunk_shape((side.start, side.stop), step)) for side in part)].sum()) * step**2
            )

        rows = []
        for row, down in self._spans(core[0], self.shape[0]):
            for column, across in self._spans(core[1], self.shape[1]):
                number, part = row * self.shape[1] + column, (down, across)
                rows.append((number, area_px(lit, lit_step, part), area_px(dense, dense_step, part)))
        return np.array(rows, AREAS)

    def _spans(self, core: slice, count: int) -> list[tuple[int, slice]]:
        """Along one axis, each region's number and its part of the core, counted from the core's start."""
        first, last = (min(position // self.side_px, count - 1) for position in (core.start, core.stop - 1))
        edges = [core.start, *range((first + 1) * self.side_px, last * self.side_px + 1, self.side_px), core.stop]
        return [(first + k, slice(edges[k] - core.start, edges[k + 1] - core.start)) for k in range(len(edges) - 1)]
