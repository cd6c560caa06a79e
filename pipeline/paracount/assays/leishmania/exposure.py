"""The first pass over a field: each channel's range, and whether it holds a picture that can be counted at all."""

import math
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_

import numpy as np

from paracount.assays.leishmania.bright_field import refuse_bright_field
from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.setup import Staining
from paracount.imaging.tiles import stitched
from paracount.tiling import Pass, Tile, UnusableFieldError
from paracount_kernels.backend import Array

_THUMBNAIL_PX = 320
_SATURATED_SHARE = 0.9
# Aligning the channels leaves a narrower black margin than this.
_MISSING_SHARE = 0.05
# Camera noise is independent from pixel to pixel. Any cell or uneven light makes neighbours alike.
_NOISE_CORRELATION = 0.05


@dataclass(frozen=True)
class ExposureTally:
    """Of a tile, by channel. `thumbnails` sample a grid of the whole field, and `neighbours` the pixels next to it."""

    tile: Tile
    ranges: list[Range]
    thumbnails: list[Array]
    neighbours: list[Array]


def exposure_pass(staining: Staining) -> Pass:
    """It gives each channel's `Range`, or fails the field."""
    return Pass(tally_exposure, partial(checked_ranges, staining), calibrates=True)


def thumbnail_step(shape: tuple[int, ...]) -> int:
    # Even, as tiles' sides are, so that a sample and its neighbour lie in one tile.
    return 2 * math.ceil(max(shape) / _THUMBNAIL_PX / 2)


def tally_exposure(images: list[Array], tile: Tile, prior: None) -> ExposureTally:
    step = thumbnail_step(tile.field_shape)
    grid = tuple(slice(-part.start % step, None, step) for part in tile.core)
    thumbnails, neighbours = ([image[part, part][grid].copy() for image in images] for part in np.s_[:-1, 1:])
    return ExposureTally(tile, list(map(Range.of, images)), thumbnails, neighbours)


def checked_ranges(staining: Staining, tallies: list[ExposureTally], prior: None) -> list[Range]:
    ranges = [reduce(or_, channel) for channel in zip(*(tally.ranges for tally in tallies), strict=True)]
    tiles, channels = [tally.tile for tally in tallies], range(len(ranges))
    thumbnails = [stitched([tally.thumbnails[number] for tally in tallies], tiles) for number in channels]
    refuse_bright_field(thumbnails[0])
    black_everywhere = ~np.any([thumbnail.any(axis=1) for thumbnail in thumbnails], axis=0)
    roles = {staining.cytoplasm: "cytoplasm", staining.parasites: "parasite", 0: "DNA"}
    for number in channels:
        pixels = math.prod(tallies[0].tile.field_shape)
        if fault := _fault(ranges[number], pixels, thumbnails[number][~black_everywhere]):
            raise UnusableFieldError(f"the {roles[number]} channel {fault}. Export or image this field again")
    if stain := staining.parasites:
        neighbours = stitched([tally.neighbours[stain] for tally in tallies], tiles)
        ranges[stain] = replace(ranges[stain], only_noise=_only_noise(thumbnails[stain], neighbours))
    return ranges


def _fault(limits: Range, pixels: int, thumbnail: Array) -> str | None:
    if limits.low == limits.high:
        return f"is blank: every pixel is {limits.low:g}"
    if limits.at_high > _SATURATED_SHARE * pixels:
        return f"is saturated throughout: {limits.at_high / pixels:.0%} of its pixels are {limits.high:g}"
    filled = np.count_nonzero(thumbnail, axis=1) / max(thumbnail.shape[1], 1)
    missing, sparse = np.count_nonzero(filled == 0), np.count_nonzero((filled > 0) & (filled < 0.1))
    # A background that was clipped to 0 thins out before it leaves a row empty. A file that was cut short does not.
    if missing > _MISSING_SHARE * len(filled) and sparse <= 1 and filled.max() > 0.5:
        return f"is only partly written: {missing / len(filled):.0%} of its rows are 0"
    return None


def _only_noise(samples: Array, neighbours: Array) -> bool:
    if not samples.size:
        return False
    first, second = (
        np.subtract(values, values.mean(dtype=float), dtype=float).ravel() for values in (samples, neighbours)
    )
    return bool(first @ second <= _NOISE_CORRELATION * math.sqrt((first @ first) * (second @ second)))
