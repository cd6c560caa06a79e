"""Small pictures of a field's parasites, and of the candidates that only just failed, for a person to check."""

from collections.abc import Sequence

import cv2
import numpy as np

from paracount.assays.malaria.exposure import Exposure
from paracount.assays.malaria.findings import CROP, STAGES
from paracount_kernels.backend import Array
from paracount_kernels.grids import containing_pixels

_SIDE_PX, _SIDE_CELLS = 96, 1.8
_MOST_COUNTED, _MOST_DOUBTFUL, _SUREST_OF_A_STAGE = 40, 12, 3


def chosen(finds: Array, most_counted: int = _MOST_COUNTED, most_doubtful: int = _MOST_DOUBTFUL) -> Array:
    """Those to show: the surest of each stage, a fair sample of the counted by a hash, and the nearest misses."""
    (y, x), scores = finds["centre"].T, finds["score"]
    by_score, hashes = np.lexsort((x, y, -scores)), (y * 1_000_003 + x * 999_331) % 1_048_573
    by_hash, counted = np.lexsort((x, y, hashes)), by_score[scores[by_score] > 0]
    surest = [counted[finds["stage"][counted] == stage][:_SUREST_OF_A_STAGE] for stage in STAGES]
    sample, misses = by_hash[scores[by_hash] > 0][:most_counted], by_score[len(counted) :][:most_doubtful]
    return np.unique(np.concatenate([*surest, sample, misses]))


def gallery_crops(images: Sequence[Array], origin: Array, shown: Array, exposure: Exposure, cell_px: float) -> Array:
    """`origin` is where the images start in the field, in 1/256 px. Beyond the field, a picture is black."""
    table, half = np.zeros(len(shown), CROP), round(_SIDE_CELLS * cell_px / 2)
    for name in ("centre", "score", "stage"):
        table[name] = shown[name]
    for row, (y, x) in enumerate(containing_pixels(shown["centre"] - origin).tolist()):
        window = slice(max(y - half, 0), y + half), slice(max(x - half, 0), x + half)
        crops = [exposure.as_bytes(image[window]) for image in images[::-1]]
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
