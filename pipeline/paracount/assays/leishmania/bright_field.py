"""Tell a picture taken in transmitted light from a DNA stain, which it would otherwise be counted as."""

import cv2
import numpy as np

from paracount.tiling import WrongImageError
from paracount_kernels.backend import Array

_SMALLEST_SIDE_PX, _BACKGROUND_PX = 32, 61
# How far the darkest 2% of a picture lie below its background. Real DNA stains reach 0.2 times as far as their
# brightest 2% lie above it, phase contrast and DIC 0.7 or more, and most Giemsa films over 1.
_DARK_PER_BRIGHT, _DARK_PER_NOISE = 0.55, 3.0


def refuse_bright_field(thumbnail: Array) -> None:
    if is_bright_field(thumbnail):
        raise WrongImageError(
            "the DNA channel is a bright-field or phase-contrast picture, such as a Giemsa stain, but this assay needs "
            "fluorescent nuclei on a dark background. Name a channel such as DAPI or Hoechst with --nuclei or, for a "
            "blood film, use `paracount malaria`"
        )


def is_bright_field(thumbnail: Array) -> bool:
    """Fluorescence only adds light to the background, whatever the offset. Stains and phase contrast also take some."""
    if min(thumbnail.shape) < _SMALLEST_SIDE_PX:
        return False
    picture = _within_eyepiece(thumbnail.astype(np.float32))
    low, middle, high = _sampled_percentiles(picture, [2, 50, 98])
    if middle - low <= 0.25 * (high - middle):  # This spares nearly every DNA stain the rest.
        return False
    smooth = cv2.blur(picture, (3, 3))
    roughness = cv2.blur(cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((3, 3))), (3, 3))
    background = roughness <= np.percentile(roughness, 15)
    grey_level = float(np.ptp(smooth)) / 255 or 1
    noise = np.abs(picture - smooth)[background].mean() + grey_level
    # A median follows uneven light and the edge of a well, but not cells.
    levels = ((smooth - smooth.min()) / grey_level).astype(np.uint8)
    contrast = grey_level * (levels.astype(np.float32) - cv2.medianBlur(levels, _BACKGROUND_PX))
    contrast -= np.median(contrast[background])
    dark = np.percentile(np.minimum(-contrast, np.median(smooth[background]) - smooth), 98)
    bright = np.percentile(contrast, 98)
    return bool(dark > max(_DARK_PER_BRIGHT * (bright + noise), _DARK_PER_NOISE * noise)) and not _confluent(smooth)


def _within_eyepiece(picture: Array) -> Array:
    """The middle, if the corners are black as they are around the optical circle of a phone's picture."""
    (y, x), half = np.array(picture.shape) // 2, round(0.3 * min(picture.shape))
    middle = picture[y - half : y + half, x - half : x + half]
    corners = picture[np.ix_([1, -2], [1, -2])]
    return middle if np.sort(corners, None)[1:3].mean() < 0.4 * _sampled_percentiles(middle, [10])[0] else picture


def _sampled_percentiles(picture: Array, percents: list[int]) -> Array:
    """Every field comes here, and `np.percentile` takes five times as long."""
    levels = np.sort(picture[::3, ::3], None)
    return np.asarray(levels[np.array(percents) * (len(levels) - 1) // 100])


def _confluent(smooth: Array) -> bool:
    """Nuclei that fill a field pass for its background, and the gaps between them for dark cells.

    But nuclei differ in brightness, as a lamp's light does not, and their gaps are nearly black or surround them.
    """
    darkest, dark, upper, bright, brightest = np.percentile(smooth, [2, 10, 75, 90, 98])
    if brightest - upper < 0.15 * (brightest - darkest):
        return False
    above = (smooth > (darkest + brightest) / 2).astype(np.uint8)
    nuclei, gaps = (cv2.connectedComponents(mask, connectivity=4)[0] for mask in (above, 1 - above))
    return bool(dark < 0.42 * bright or nuclei > 3 * gaps)
