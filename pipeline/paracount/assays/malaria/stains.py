"""A window of a smear in terms of its red cells: lengths by their size, and colours by how they differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paracount.assays.malaria.calibration import RedCellMeasures
from paracount.assays.malaria.densities import (
    BLUE,
    GLASS,
    GLASS_REACH_BLOCKS,
    GREEN,
    RED,
    UNIT,
    Densities,
    glass_step,
)
from paracount.imaging.blobs import ShrunkGrid
from paracount_kernels.backend import Array, Backend, Image
from paracount_kernels.filters import gaussian, opening
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.images.sources import Window

# Every length in micrometres is really a share of the field's red cells, taken to be this wide.
RED_CELL_UM = 7.5
NEUTRAL = 32768
_FINE_CELL_PX = 38


@dataclass(frozen=True)
class Scale:
    """The fine grid shows chromatin dots, and the coarse one whole cells."""

    diameter_px: float

    @property
    def px_per_um(self) -> float:
        return self.diameter_px / RED_CELL_UM

    @property
    def step(self) -> int:
        return max(1, round(self.diameter_px / _FINE_CELL_PX))

    @property
    def coarse_step(self) -> int:
        return self.step * (2 if self.diameter_px >= 26 * self.step else 1)

    @property
    def glass_step(self) -> int:
        return self.step * glass_step(self.diameter_px / self.step)

    @property
    def alignment_px(self) -> int:
        return math.lcm(self.coarse_step, self.glass_step)

    @property
    def glass_reach_px(self) -> int:
        """How far away a pixel can change a density."""
        return GLASS_REACH_BLOCKS * self.glass_step

    @property
    def reach_px(self) -> float:
        """How far away a density can change any of the `Stains`."""
        return 4 * self.px_per_um + 8 * self.coarse_step

    def sigma(self, length_um: float, step: int) -> float:
        return round(max(length_um * self.px_per_um / step, 0.45), 2)

    def subpixels(self, length_um: float) -> int:
        return round(length_um * self.px_per_um * SUBPIXELS)


@dataclass(frozen=True)
class Layers:
    """`green` density is above `GLASS`. `red` and `blue` exceed `NEUTRAL` by what a red cell would not have."""

    green: Image
    red: Image
    blue: Image
    step: int


@dataclass(frozen=True)
class Stains:
    densities: Densities
    red_cells: RedCellMeasures
    shape: tuple[int, ...]

    @classmethod
    def of(
        cls, backend: Backend, images: Sequence[Array], red_cells: RedCellMeasures, part: Window | None = None
    ) -> "Stains":
        """Pixels beyond `part` only tell of the glass."""
        step = Scale(red_cells.diameter_px).step
        colours = red_cells.exposure.shrunk(backend, images, step)
        densities = Densities.of(backend, colours, step, red_cells.diameter_px, red_cells.white)
        part = part or np.s_[0 : len(images[GREEN]), 0 : images[GREEN].shape[1]]
        return cls(densities.within(part), red_cells, images[GREEN][part].shape)

    @property
    def backend(self) -> Backend:
        return self.densities.backend

    @property
    def scale(self) -> Scale:
        return Scale(self.red_cells.diameter_px)

    @property
    def cell_density(self) -> float:
        return self.red_cells.colour[GREEN] * UNIT

    @cached_property
    def fine(self) -> Layers:
        backend, colours, scale = self.backend, self.densities.colours, self.scale

        def leftover(colour: int) -> Image:
            share = round(256 * min(max(self.red_cells.colour[colour] / self.red_cells.colour[GREEN], 0), 2))
            offset = NEUTRAL - GLASS * (256 - share) // 256
            tint = backend.mix((colours[colour], colours[GREEN]), (256, -share), offset)
            return gaussian(backend, tint, scale.sigma(0.17, scale.step))

        green = gaussian(backend, colours[GREEN], scale.sigma(0.11, scale.step))
        return Layers(green, leftover(RED), leftover(BLUE), scale.step)

    @cached_property
    def coarse(self) -> Layers:
        green, red, blue = map(self.coarsened, (self.fine.green, self.fine.red, self.fine.blue))
        return Layers(green, red, blue, self.scale.coarse_step)

    @cached_property
    def colour_difference(self) -> Image:
        """On the fine grid: how far the colour is from a red cell's, whichever way."""
        red, blue = (abs((tint - np.uint16(NEUTRAL)).view(np.int16)) for tint in (self.fine.red, self.fine.blue))
        return (red + blue).view(np.uint16)

    @cached_property
    def darker(self) -> Image:
        """On the fine grid: high where something is dense, oddly coloured, or both."""
        return self.backend.mix((self.fine.green, self.colour_difference), (154, 256), 0)

    @cached_property
    def grain(self) -> Image:
        """On the coarse grid: the strength of fine dark detail, such as pigment and stippling, but not of edges."""
        backend, scale, green = self.backend, self.scale, self.fine.green
        detail = green - opening(backend, green, max(1, round(scale.sigma(0.4, scale.step))))
        return gaussian(backend, self.coarsened(detail), scale.sigma(0.4, scale.coarse_step))

    def coarsened(self, image: Image) -> Image:
        return self.backend.shrink(image, self.scale.coarse_step // self.scale.step)

    def grid(self, step: int) -> ShrunkGrid:
        return ShrunkGrid(self.backend, self.shape, step)
