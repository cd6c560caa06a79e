"""A field as another microscope, or another way of saving it, might have shown it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from paracount_kernels.backend import Array

_COARSEST_PIXEL_UM = 1.05


@dataclass(frozen=True)
class Degraded:
    """`blur_um` is the deviation of the blur that was added, and `zoom` the new sides over the old."""

    images: list[Array]
    zoom: float
    blur_um: float

    def moved(self, points: Array) -> Array:
        """Points of the original, in px."""
        return (points + 0.5) * self.zoom - 0.5


def degraded(rng: np.random.Generator, images: Sequence[Array], pixel_um: float, most_blur_um: float) -> Degraded:
    blur_um = rng.uniform(0.2, most_blur_um) * (rng.random() < 0.35 or most_blur_um > 1)
    zoom = max(rng.uniform(0.5, 1), min(pixel_um / _COARSEST_PIXEL_UM, 1)) if rng.random() < 0.3 else 1.0
    # A lens blurs before the camera adds its noise, and software after.
    noisy, eight_bit, as_jpeg = rng.random() < (0.55 if blur_um else 0.15), rng.random() < 0.4, rng.random() < 0.45
    changed = []
    for number, original in enumerate(images):
        image = original.astype(np.float32)
        noise = 0.74 * float(np.median(np.abs(np.diff(image[::4], axis=1)))) * math.sqrt(2)
        if blur_um:
            image = cv2.GaussianBlur(image, (0, 0), blur_um / pixel_um)
        if zoom < 1:
            image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        shares = rng.uniform(0, 2), 50, 90, rng.uniform(99.7, 100)
        low, middle, upper, high = np.percentile(image[::2, ::2], shares)
        # Nobody sets the levels by a piece of debris.
        high = min(high, low + 14 * (upper - low)) if number == 0 else high
        if noisy:
            shot = np.sqrt(0.5 + 0.5 * (image - low).clip(0) / max(middle - low, 0.1 * (high - low), 1e-3))
            image = image + noise * zoom * rng.uniform(0.3, 1) * shot * rng.standard_normal(image.shape, np.float32)
        if eight_bit and high > low:
            levels = ((image - low) / (high - low)).clip(0, 1) ** (rng.uniform(0.6, 1.2) if rng.random() < 0.2 else 1)
            image = np.rint(levels * rng.uniform(130, 255)).astype(np.uint8)
            image = _through_jpeg(image, number, int(rng.integers(80, 97))) if as_jpeg else image
        changed.append(image if image.dtype == np.uint8 else np.rint(image).clip(0, 65535).astype(np.uint16))
    # Larger pixels blur too, and so does a JPEG, which halves the resolution of a pure colour.
    widening = (1 / zoom**2 - 1) / 12 + (eight_bit and as_jpeg) * 0.4 / zoom**2
    return Degraded(changed, zoom, math.sqrt(blur_um**2 + widening * pixel_um**2))


def _through_jpeg(image: Array, colour: int, quality: int) -> Array:
    """In blue for colour 0, and green for 1."""
    picture = np.zeros((*image.shape, 3), np.uint8)
    picture[..., colour] = image
    _, coded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.ascontiguousarray(np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR))[..., colour])
