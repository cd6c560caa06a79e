"""A window as the network takes it: at a fixed scale, and with each pixel relative to those around it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.learning.network import Network
from paracount.tiling import Tile
from paracount_kernels.backend import CONTRAST_BLOCK, Array, Column, Image
from paracount_kernels.columns import beside, moved_inside
from paracount_kernels.grids import SUBPIXELS, containing_pixels, shrunk_shape

# The network's pixel. Its answers have half as many each way, and its coarsest maps an eighth.
GRID_UM, ANSWER_STEP, COARSEST_STEP = 0.5, 2, 8
PLANES = 4
# A picture whose pixels are this near the network's is used as it is. A very coarse one is enlarged only so far.
_NEAR_ENOUGH, _MOST_ENLARGED = 0.06, 2.0
# In blocks of 2 um: where the darkest and brightest levels are sought, and how widely those are then smoothed.
_LEVEL_RADIUS, _LEVEL_SMOOTHING = 11, 6


@dataclass(frozen=True)
class NetworkGrid:
    """The network's pixels in a window at `origin` of a field. They lie in the same places in every window."""

    pixel_um: float
    shrink: int
    window_shape: tuple[int, ...]
    origin: tuple[int, ...] = (0, 0)

    @cached_property
    def step(self) -> int:
        """In 1/256 px of the picture once it is shrunk."""
        ratio = max(GRID_UM / self.pixel_um / self.shrink, 1 / _MOST_ENLARGED)
        return SUBPIXELS if abs(ratio - 1) <= _NEAR_ENOUGH else round(ratio * SUBPIXELS)

    @property
    def step_px(self) -> float:
        return self.step * self.shrink / SUBPIXELS

    @cached_property
    def _edge(self) -> Array:
        """Where the first pixel begins, in 1/256 px from where the shrunk window does."""
        return np.asarray(-np.array(self.origin) // self.shrink * SUBPIXELS % (COARSEST_STEP * self.step))

    @cached_property
    def shape(self) -> tuple[int, int]:
        rows, columns = -(
            (self._edge - np.array(shrunk_shape(self.window_shape, self.shrink)) * SUBPIXELS) // self.step
        )
        return int(rows), int(columns)

    def pixels(self, channel: Channel) -> Image:
        if self.step == SUBPIXELS:
            return channel.shrunk(self.shrink)
        top, left = (self._edge + (self.step - SUBPIXELS) // 2).tolist()
        return channel.backend.resample(channel.shrunk(self.shrink), (top, left), self.step, self.shape)

    def onto_answers(self, positions: Column) -> Column:
        """The window's positions among the answers' pixels, both in 1/256 px."""
        from_edge = positions - beside(positions, self._edge * self.shrink - SUBPIXELS // 2)
        return from_edge * SUBPIXELS // (ANSWER_STEP * self.step * self.shrink) - SUBPIXELS // 2

    def off_answers(self, positions: Column) -> Column:
        from_edge = (positions + SUBPIXELS // 2) * (ANSWER_STEP * self.step * self.shrink) // SUBPIXELS
        in_window = from_edge + beside(positions, self._edge * self.shrink - SUBPIXELS // 2)
        return moved_inside(in_window, self.window_shape)

    def answer_pixels(self, positions: Column) -> Column:
        """Those that hold the window's positions."""
        return containing_pixels(moved_inside(self.onto_answers(positions), shrunk_shape(self.shape, ANSWER_STEP)))

    def answer_centres(self) -> tuple[Array, Array]:
        """The window's positions of the answers' rows, and of their columns."""
        rows, columns = shrunk_shape(self.shape, ANSWER_STEP)
        positions = self.off_answers(np.arange(max(rows, columns))[:, None] * SUBPIXELS)
        return positions[:rows, 0], positions[:columns, 1]

    def near_core(self, tile: Tile, distance_px: float) -> Array:
        """Which answers lie within that distance of the tile's core."""
        rows, columns = (
            (centres >= (core.start - distance_px) * SUBPIXELS) & (centres <= (core.stop + distance_px) * SUBPIXELS)
            for centres, core in zip(self.answer_centres(), tile.local_core(), strict=True)
        )
        return np.asarray(rows[:, None] & columns)

    def reach_px(self, network: Network) -> float:
        """How far from an answer a pixel of the picture can change it."""
        levels = CONTRAST_BLOCK * (_LEVEL_RADIUS + _LEVEL_SMOOTHING + 3)
        return (network.reach_px + levels + COARSEST_STEP + 2) * self.step_px


def network_planes(grid: NetworkGrid, dna: Channel, stain: Channel | None) -> Image:
    """Two planes for each channel, free of gain, offset and shading. Those of a missing stain are 0.

    The first compares a pixel with the darkest and brightest nearby. The second brings out faint detail.
    """
    backend, xp = dna.backend, dna.backend.xp
    planes = xp.zeros((*dna.pixels.shape[:-2], *grid.shape, PLANES), np.uint8)
    for number, channel in enumerate([dna] if stain is None else [dna, stain]):
        image = grid.pixels(channel)
        blocks = backend.shrink(image, CONTRAST_BLOCK)
        low, high = (
            backend.box(backend.extreme(blocks, _LEVEL_RADIUS, largest=largest), _LEVEL_SMOOTHING)
            for largest in (False, True)
        )
        # Steps of one grey level must not pass for detail.
        grey_level = backend.constant(np.asarray(channel.grey_step, np.uint16))
        span, mean = high - low, backend.box(blocks, 1)
        backend.contrast(
            image, low, xp.maximum(span // np.uint16(2), grey_level * np.uint16(4)), 16, planes, 2 * number
        )
        detail = (xp.maximum(mean, low) - low) // np.uint16(3) + span // np.uint16(16) + grey_level
        backend.contrast(image, mean, detail, 56, planes, 2 * number + 1)
    return planes
