"""Scale bars and text that were drawn onto a fluorescence picture. No lens gives edges as straight and abrupt."""

import cv2
import numpy as np

from paracount.tiling import split
from paracount_kernels.backend import Array

# Shares of the way from the picture's darkest level to its brightest. A JPEG or smoothed text is not quite at either.
_INK, _GROUND = 0.8, 0.4
# In px: a straight edge that falls to the ground within one pixel, and one that takes two.
_STROKE, _BAR = 9, 25
_THICKEST_STROKE, _THICKEST_BAR, _TEXT_REACH, _FRINGE, _FILL_RADII = 7, 24, 24, 2, (14, 4)
_ON_STROKE, _ON_BAR, _PIECE_PX = 1, 2, 384
MARK_REACH_PX = _BAR + _THICKEST_STROKE + max(_TEXT_REACH, _THICKEST_BAR) + _FRINGE + max(_FILL_RADII)


def without_drawn_marks(pixels: Array, low: float, high: float) -> Array:
    """Marks take the mean of what lies around them. `low` and `high` are the extremes of the whole picture."""
    ink = (pixels >= pixels.dtype.type(low + _INK * (high - low))).view(np.uint8)
    inked, ground = np.divmod(np.flatnonzero(ink.view(bool)), ink.shape[1]), low + _GROUND * (high - low)
    strokes, bars = (_straight_edges(pixels, inked, ground, *edge) for edge in ((1, _STROKE), (2, _BAR)))
    if not len(strokes) + len(bars):
        return pixels
    edges, cleaned = np.zeros_like(ink), pixels.copy()
    edges.flat[strokes], edges.flat[bars] = _ON_STROKE, _ON_BAR
    # Marks are few and small, so only the pieces near them are worked on.
    for piece in split((len(ink), ink.shape[1]), _PIECE_PX, MARK_REACH_PX):
        if edges[piece.window].any():
            filled = _filled(pixels[piece.window], ink[piece.window], edges[piece.window], low, high)
            cleaned[piece.core] = filled[piece.local_core()]
    return cleaned


def _filled(pixels: Array, ink: Array, edges: Array, low: float, high: float) -> Array:
    thin = (ink > _grown(_opened(ink, _THICKEST_STROKE), 1)).view(np.uint8)
    marks: Array = (edges == _ON_STROKE) & thin | (edges == _ON_BAR)
    if not marks.any():
        return pixels
    letters = _grown(marks, _TEXT_REACH) & thin
    for _ in range(_THICKEST_BAR):
        marks = _grown(marks, 1) & ink
    hidden = _grown(marks | letters, _FRINGE) > 0
    filled = np.where(hidden, pixels.dtype.type(low), pixels)
    # Whole numbers, so that every tile's sums are the same.
    levels = np.rint((filled.astype(np.float64) - low) * (65535 / (high - low)))
    for radius in _FILL_RADII:
        sums, counts = (
            cv2.boxFilter(part, -1, (2 * radius + 1,) * 2, normalize=False, borderType=cv2.BORDER_CONSTANT)
            for part in (levels, 1.0 - hidden)
        )
        known = hidden & (counts > 0)
        filled[known] = low + sums[known] / counts[known] * ((high - low) / 65535)
    return filled


def _straight_edges(pixels: Array, inked: tuple[Array, Array], ground: float, fall: int, length: int) -> Array:
    """The flat indices of ink in level or upright runs of that length, which have the ground `fall` px to one side."""
    found, (rows, columns) = [], inked
    for image, lines, places, strides in (
        (pixels, rows, columns, (pixels.shape[1], 1)),
        (pixels.T, columns, rows, (1, pixels.shape[1])),
    ):
        for side in (-fall, fall):
            on_edge = image[(lines + side).clip(0, len(image) - 1), places] <= ground
            keys = np.sort(lines[on_edge] << 32 | places[on_edge])
            firsts, lasts = keys[: 1 - length], keys[length - 1 :]
            runs = firsts[lasts - firsts == length - 1]
            keys = np.add.outer(runs, np.arange(length)).ravel()
            found.append((keys >> 32) * strides[0] + (keys & 0xFFFFFFFF) * strides[1])
    return np.concatenate(found)


def _opened(mask: Array, side: int) -> Array:
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((side, side), np.uint8), borderValue=0))


def _grown(mask: Array, radius: int) -> Array:
    return np.asarray(cv2.dilate(mask, np.ones((2 * radius + 1,) * 2, np.uint8)))
