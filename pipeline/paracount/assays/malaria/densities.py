"""Optical density against the bare glass nearby, which removes the lamp's colour, shading and any optical circle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from paracount_kernels.backend import Array, Backend, Column, Image
from paracount_kernels.filters import opening
from paracount_kernels.grids import containing_pixels
from paracount_storage.images.sources import Window

RED, GREEN, BLUE = range(3)
# A density of 1, which passes 1/e of the light, and the level of bare glass.
UNIT, GLASS = 4096, 8192
# Where even the brightest colour passes this little of the field's light, the eyepiece or a slide's label blocks it.
_BLOCKED = round(1.5 * UNIT)
# The glass is mapped in blocks of a fifth of a red cell. These are radii in blocks.
_BLOCKS_PER_CELL, _GLASS_SEARCH, _GLASS_SMOOTHING, _SMALLEST_BLOCKAGE = 5, 9, 3, 4
# The search may be centred this far beyond the picture, so that the map follows shading towards its edge.
# Any farther, and dark cells there begin to pass for parasites.
_OVERHANG = 2


@cache
def _darkness_table() -> Array:
    # The constant keeps a camera's noise in the darkest pixels from becoming large densities.
    return np.asarray(np.rint(UNIT * np.log((65535 + 512) / (np.arange(65536) + 512))), np.uint16)


def darkness(backend: Backend, image: Image) -> Image:
    """Density against the brightest level that an image can hold."""
    return backend.lookup(image, _darkness_table())


def glass_step(diameter_px: float) -> int:
    """The blocks in which glass is mapped, where a red cell has this diameter."""
    return max(1, round(diameter_px / _BLOCKS_PER_CELL))


GLASS_REACH_BLOCKS = max(_GLASS_SEARCH, 2 * _SMALLEST_BLOCKAGE + 1) + _GLASS_SEARCH + _GLASS_SMOOTHING + 1


@dataclass(frozen=True)
class Densities:
    """Red, green and blue densities, in `UNIT`s above `GLASS`, of an image that was shrunk by `step`.

    Blocked parts read as glass. `lit` is in blocks of `lit_step` full-size pixels.
    """

    backend: Backend
    colours: list[Image]
    step: int
    lit: Image
    lit_step: int

    @classmethod
    def of(cls, backend: Backend, colours: Sequence[Image], step: int, diameter_px: float, white: int) -> "Densities":
        """`white` is the darkness of the field's brightest glass."""
        xp, shape, block = backend.xp, colours[0].shape, glass_step(diameter_px / step)
        dark = [darkness(backend, colour) for colour in colours]
        coarse = [backend.shrink(image, block) for image in dark]
        least = xp.minimum(xp.minimum(coarse[RED], coarse[GREEN]), coarse[BLUE])
        blocked = backend.extreme(opening(backend, least, _SMALLEST_BLOCKAGE), 1, largest=True) > white + _BLOCKED
        densities, skipped = [], xp.pad(blocked, _OVERHANG, "edge")
        for image, blocks in zip(dark, coarse, strict=True):
            # An opening that skips blocked parts, so that cells at their edge are not taken for shading.
            lightest = backend.extreme(xp.pad(blocks, _OVERHANG, "edge"), _GLASS_SEARCH, largest=False)
            glass = backend.extreme(xp.where(skipped, np.uint16(0), lightest), _GLASS_SEARCH, largest=True)
            glass = xp.ascontiguousarray(glass[_OVERHANG:-_OVERHANG, _OVERHANG:-_OVERHANG])
            glass = backend.enlarge(backend.box(glass, _GLASS_SMOOTHING), block, shape)
            densities.append(backend.mix((image, glass), (256, -256), GLASS))
        if backend is not backend.host or blocked.any():  # To ask the device would cost more than to do it.
            hidden = blocked.repeat(block, axis=1).repeat(block, axis=0)[: shape[0], : shape[1]]
            for image in densities:
                xp.copyto(image, np.uint16(GLASS), where=hidden)
        return cls(backend, densities, step, ~blocked, block * step)

    def within(self, part: Window) -> "Densities":
        """`part` is in full-size pixels, and starts at a block."""

        def cut(image: Image, step: int) -> Image:
            rows, columns = (slice(side.start // step, -(-side.stop // step)) for side in part)
            return self.backend.xp.ascontiguousarray(image[rows, columns])

        return replace(self, colours=[cut(one, self.step) for one in self.colours], lit=cut(self.lit, self.lit_step))

    def is_lit(self, positions: Column) -> Column:
        """Which positions, in 1/256 px, lie inside the image and any optical circle."""
        (height, width), pixels = self.colours[GREEN].shape, containing_pixels(positions)
        y, x = pixels[..., 0], pixels[..., 1]
        inside = (y >= 0) & (y < height * self.step) & (x >= 0) & (x < width * self.step)
        blocks = y // self.lit_step * self.lit.shape[1] + x // self.lit_step
        return inside & self.lit.ravel()[blocks.clip(0, self.lit.size - 1)]

    def share_lit(self, positions: Column) -> Column:
        """Of each object's positions."""
        return self.is_lit(positions).sum(axis=1) / positions.shape[1]
