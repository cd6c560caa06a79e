"""Small pictures of a field's parasites, and of the candidates that only just failed, for a person to check."""

from collections.abc import Sequence

import cv2
import numpy as np

from paracount.assays.malaria.findings import CROP
from paracount_kernels.backend import Array
from paracount_kernels.grids import containing_pixels

_SIDE_PX, _SIDE_CELLS = 96, 1.8
_MOST_COUNTED, _MOST_DOUBTFUL = 40, 12


def chosen(
    centres: Array, scores: Array, most_counted: int = _MOST_COUNTED, most_doubtful: int = _MOST_DOUBTFUL
) -> Array:
    """Rows to show. The counted are a fair sample, by a hash of their position; the doubtful are the nearest misses."""
    y, x = centres.T
    hashes = (y * 1_000_003 + x * 999_331) % 1_048_573
    order = np.lexsort((x, y, np.where(scores > 0, hashes, -scores)))
    counted = scores[order] > 0
    return np.sort(np.concatenate([order[counted][:most_counted], order[~counted][:most_doubtful]]))


def gallery_crops(images: Sequence[Array], origin: Array, parasites: Array, gain: float, cell_px: float) -> Array:
    """`origin` is where the images start in the field, in 1/256 px. Beyond the field, a picture is black."""
    shown = parasites[chosen(parasites["centre"], parasites["score"])]
    table, half = np.zeros(len(shown), CROP), round(_SIDE_CELLS * cell_px / 2)
    for name in ("centre", "score", "stage"):
        table[name] = shown[name]
    for row, (y, x) in enumerate(containing_pixels(shown["centre"] - origin).tolist()):
        window = slice(max(y - half, 0), y + half), slice(max(x - half, 0), x + half)
        crops = [as_bytes(image[window], gain) for image in images[::-1]]
        (height, width), top, left = crops[0].shape, max(half - y, 0), max(half - x, 0)
        if any(margins := (top, 2 * half - top - height, left, 2 * half - left - width)):
            crops = [cv2.copyMakeBorder(crop, *margins, cv2.BORDER_CONSTANT) for crop in crops]
        small = cv2.merge(list(map(_resized, crops)))
        table["jpeg"][row] = cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
    return table


def _resized(square: Array) -> Array:
    # OpenCV averages areas quickly only when it halves.
    while len(square) >= 2 * _SIDE_PX:
        square = cv2.resize(square, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(square, (_SIDE_PX, _SIDE_PX)))


def as_bytes(pixels: Array, gain: float) -> Array:
    """For the eye. Deeper pixels have a bit of headroom, which is given up here."""
    if pixels.dtype == np.uint8:
        return pixels
    return np.asarray((pixels * (gain / (256 if gain == 1 else 128))).clip(0, 255), np.uint8)
