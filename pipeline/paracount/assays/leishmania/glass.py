"""Where a scan shows only empty glass, so that the network need not look."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.network_input import NetworkGrid
from paracount_kernels.backend import NOISE_BLOCK, Array, Backend, Image
from paracount_kernels.filters import NOISE_REACH_PX, ROUGHNESS_PER_DEVIATION
from paracount_kernels.grids import containing_pixels

# A camera's field is smaller than this, and seldom has enough glass to repay the search.
SCAN_PX = 20_000_000
# A square of this many pixels a side holds something if it stands so many deviations above the squares around it.
# The noise map reads low, so that is nearly six true deviations.
_SQUARE_PX, _DEVIATIONS, _SURROUNDING_SQUARES = 4, 8, 3
# A cell's parasites can be too faint to stand out, but they lie this near its nucleus.
_MARGIN_UM = 48


@dataclass(frozen=True)
class _Detail:
    squares: Image
    surroundings: Image
    noise: Image

    def stands_out(self, host: Backend) -> Array:
        """By block of the noise map."""
        rise = host.extreme(np.maximum(self.squares, self.surroundings) - self.surroundings, 1, largest=True)
        limit = self.noise * (_DEVIATIONS / _SQUARE_PX / ROUGHNESS_PER_DEVIATION)
        return np.asarray(rise[:: NOISE_BLOCK // _SQUARE_PX, :: NOISE_BLOCK // _SQUARE_PX] > limit)


def _margin_blocks(grid: NetworkGrid) -> int:
    return math.ceil(_MARGIN_UM / grid.pixel_um / (NOISE_BLOCK * grid.shrink))


def glass_reach_px(grid: NetworkGrid) -> int:
    return (NOISE_BLOCK * (_margin_blocks(grid) + 1) + NOISE_REACH_PX) * grid.shrink


def occupied_answers(grid: NetworkGrid, channels: Sequence[Channel]) -> Array:
    """Which of the network's answers lie near anything that is brighter than noise in one of the channels."""
    backend, details = channels[0].backend, []
    for channel in channels:
        squares = channel.shrunk(_SQUARE_PX * grid.shrink)
        details.append(_Detail(squares, backend.box(squares, _SURROUNDING_SQUARES), channel.noise(grid.shrink)))
    found = np.any([detail.stands_out(backend.host) for detail in backend.fetch(details)], axis=0)
    near = backend.host.extreme(found.astype(np.uint16), _margin_blocks(grid), largest=True) > 0
    rows, columns = (containing_pixels(centres, NOISE_BLOCK * grid.shrink) for centres in grid.answer_centres())
    return np.asarray(near[rows][:, columns])
