"""Section 5.2 and 5.3.1: contrast, mean shift, sharpening and the optical circle, in 8 bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paracount.assays.malaria.densities import BLUE
from paracount.assays.malaria.exposure import Exposure
from paracount.assays.malaria.published.levels import Levels
from paracount.assays.malaria.stains import Scale
from paracount_kernels.backend import Array, Backend, Image
from paracount_kernels.filters import closing, gaussian

# The paper's lengths are shares of its optical circle, and its areas multiples of that circle's width in pixels.
_CIRCLE_UM, _CIRCLE_PX = 215, 1900
_PIXEL_UM = _CIRCLE_UM / _CIRCLE_PX
_MEAN_SHIFT = 2, 16, 2  # radius in px, spread in grey levels, rounds
_UNSHARP_SIGMA_PX = 5
_CIRCLE_BLOCK, _CIRCLE_MEDIAN, _CIRCLE_HOLES = 8, 4, 12


@dataclass(frozen=True)
class Grid:
    """The picture, shrunk to about the authors' resolution."""

    scale: Scale

    @property
    def step(self) -> int:
        return max(1, round(self.scale.px_per_um * _PIXEL_UM))

    @property
    def circle_px(self) -> float:
        return _CIRCLE_UM * self.scale.px_per_um / self.step

    @property
    def alignment_px(self) -> int:
        return self.step * _CIRCLE_BLOCK

    @property
    def reach_px(self) -> int:
        return self.step * (_CIRCLE_BLOCK * (_CIRCLE_MEDIAN + 2 * _CIRCLE_HOLES + 1) + 3 * _UNSHARP_SIGMA_PX + 8)

    def radius(self, share: float) -> int:
        """Of the window of equation 3."""
        return max(1, round(share * self.circle_px / 2))

    def area(self, multiple: float) -> float:
        return multiple * self.circle_px**2 / _CIRCLE_PX


@dataclass(frozen=True)
class Prepared:
    backend: Backend
    grid: Grid
    adjusted: list[Image]
    sharpened: list[Image]
    circle: Image

    @classmethod
    def of(
        cls, backend: Backend, images: Sequence[Array], exposure: Exposure, levels: Levels, grid: Grid
    ) -> "Prepared":
        colours = exposure.shrunk(backend, images, grid.step)
        table = (255 * (np.arange(65536) - levels.darkest) // (levels.brightest - levels.darkest)).clip(0, 255)
        adjusted = backend.mean_shift([backend.lookup(one, table.astype(np.uint16)) for one in colours], *_MEAN_SHIFT)
        sharpened = [sharpen(backend, colour, _UNSHARP_SIGMA_PX * grid.circle_px / _CIRCLE_PX) for colour in adjusted]
        return cls(backend, grid, adjusted, sharpened, _optical_circle(backend, colours[BLUE], levels))


def sharpen(backend: Backend, image: Image, sigma: float) -> Image:
    """Equation 1, with the image in its product scaled to 0..1."""
    xp = backend.xp
    padded, blurred = xp.pad(image.astype(np.int32), 1, "edge"), gaussian(backend, image, round(min(sigma, 7), 1))
    middle = padded[1:-1, 1:-1]
    laplacian = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * middle
    return ((2550 * (3 * middle - blurred) - 3 * middle * laplacian + 2550) // 5100).clip(0, 255).astype(np.uint16)


def _optical_circle(backend: Backend, blue: Image, levels: Levels) -> Image:
    smooth = backend.median(backend.shrink(blue, _CIRCLE_BLOCK) >> 8, _CIRCLE_MEDIAN)
    # Closing fills what a flood fill would, but has a bounded reach.
    inner = slice(_CIRCLE_HOLES + 1, -_CIRCLE_HOLES - 1)
    closed = closing(backend, backend.xp.pad(smooth, inner.start), _CIRCLE_HOLES)[inner, inner]
    lit = closed.astype(np.int32) > levels.surround >> 8
    return lit.repeat(_CIRCLE_BLOCK, axis=1).repeat(_CIRCLE_BLOCK, axis=0)[: blue.shape[0], : blue.shape[1]]
