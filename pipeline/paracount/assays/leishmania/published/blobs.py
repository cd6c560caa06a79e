"""The paper's blob detection: equations 1 and 2."""

import math
from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.imaging.tiles import rows_in_core
from paracount.tiling import Tile
from paracount_kernels.backend import NOISE_BLOCK, Array
from paracount_kernels.filters import NOISE_REACH_PX
from paracount_kernels.grids import containing_pixels
from paracount_kernels.points import close_pairs, in_order
from paracount_kernels.scale_space import reach_px, scale_space
from paracount_kernels.thresholds import otsu

BLOB = np.dtype([("centre", np.int64, 2), ("level", np.int64), ("response", np.int64), ("score", np.float64)])

_RADII = 4
_DEBRIS_LEVEL = 3
_HISTOGRAM_SHIFT = 4
# Otsu's threshold and min-max scaling find objects in pure noise, so blobs must also stand clear of it.
_NOISE_DEVIATIONS = 16.0


@dataclass(frozen=True)
class TileBlobs:
    """Of a tile's core: its blobs, each the strongest over all radii, and the histogram of its pixels."""

    table: Array
    histogram: Array


@dataclass(frozen=True)
class BlobSearch:
    smallest_radius_px: float
    largest_radius_px: float

    @property
    def step(self) -> int:
        return max(1, int(self.smallest_radius_px / 2.5))

    @property
    def sigmas(self) -> list[float]:
        smallest = max(self.smallest_radius_px / self.step, 1.0)
        radii = np.linspace(smallest, max(self.largest_radius_px / self.step, 1.5 * smallest), _RADII)
        return [float(radius) / math.sqrt(2) for radius in radii]

    @property
    def alignment_px(self) -> int:
        return self.step * NOISE_BLOCK

    @property
    def reach_px(self) -> int:
        return self.step * (max(reach_px(self.sigmas), NOISE_REACH_PX) + 2)

    def search(self, channel: Channel, tile: Tile) -> TileBlobs:
        backend, image = channel.backend, channel.shrunk(self.step)
        space, noise = scale_space(backend, image, self.sigmas), channel.noise(self.step)
        blobs = backend.fetch(channel.grid(self.step).blobs_above_noise(space, noise, _NOISE_DEVIATIONS, reach=_RADII))
        table = np.zeros(len(blobs), BLOB)
        table["centre"], table["response"] = blobs["centre"], blobs["response"]
        table["level"] = backend.at(image[..., None], containing_pixels(blobs["centre"], self.step))[:, 0]
        histogram = backend.histogram(image[tile.local_core(self.step)], _HISTOGRAM_SHIFT)
        return TileBlobs(rows_in_core(table, tile), histogram)


def genuine_blobs(tiles: list[TileBlobs], epsilon: float, references: Array, reach: int) -> Array:
    """Those in the foreground whose response, scaled between the field's weakest and strongest, exceeds epsilon.

    What far outshines the blobs within `reach` of the points `references` is debris, and moves neither threshold.
    """
    blobs = in_order(np.concatenate([tile.table for tile in tiles]))
    levels = blobs["level"][close_pairs(blobs["centre"], references, reach)[0]]
    ceiling = _DEBRIS_LEVEL * np.median(levels) if len(levels) else 65535
    histogram = np.sum([tile.histogram for tile in tiles], axis=0)[: 1 + (int(ceiling) >> _HISTOGRAM_SHIFT)]
    foreground = blobs["level"] >> _HISTOGRAM_SHIFT > otsu(histogram)
    blobs = blobs[foreground & (np.maximum(blobs["level"], blobs["response"]) <= ceiling)]
    if not len(blobs):
        return np.asarray(blobs)
    # In a clean field the weakest blob is a cell. The scale then starts lower, or that cell would always be lost.
    strongest = blobs["response"].max()
    weakest = min(blobs["response"].min(), epsilon * strongest)
    blobs["score"] = (blobs["response"] - weakest) / max(strongest - weakest, 1)
    return np.asarray(blobs[blobs["score"] > epsilon])
