"""Shapes, textures and a camera, for drawing fields."""

from dataclasses import dataclass

import cv2
import numpy as np

from paracount_kernels.backend import Array

Region = tuple[slice, slice]


@dataclass(frozen=True)
class Canvas:
    """The pixel grid. Lengths and positions given to it are in micrometres."""

    shape: tuple[int, int]
    pixel_um: float

    def blank(self) -> Array:
        return np.zeros(self.shape, np.float32)

    def around(self, centre: Array, reach: float, angle: float = 0.0) -> tuple[Region, Array, Array]:
        """The pixels within `reach`, and their offsets along and across the direction `angle`."""
        first = np.clip(np.floor((centre - reach) / self.pixel_um), 0, self.shape).astype(int)
        stop = np.clip(np.ceil((centre + reach) / self.pixel_um) + 1, 0, self.shape).astype(int)
        dy, dx = ((np.arange(first[k], stop[k]) * self.pixel_um - centre[k]).astype(np.float32) for k in (0, 1))
        cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
        region = slice(first[0], stop[0]), slice(first[1], stop[1])
        return region, dx * cos + dy[:, None] * sin, dy[:, None] * cos - dx * sin

    def add_spot(self, image: Array, centre: Array, sigmas: tuple[float, float], angle: float, height: float) -> None:
        """Add a Gaussian spot, which keeps its light when it is narrower than a pixel."""
        long, short = (float(np.hypot(sigma, 0.35 * self.pixel_um)) for sigma in sigmas)
        region, along, across = self.around(centre, 3 * long, angle)
        peak = height * sigmas[0] * sigmas[1] / (long * short)
        image[region] += peak * np.exp(-0.5 * ((along / long) ** 2 + (across / short) ** 2))

    def fill(self, level: Array, radius: float) -> Array:
        """The share of each pixel inside the contour `level == 1` of a shape about `radius` across."""
        return np.asarray(np.clip((1 - level) * radius / self.pixel_um + 0.5, 0, 1))

    def blur(self, image: Array, sigma: float) -> Array:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), max(sigma / self.pixel_um, 0.1)))

    def texture(self, rng: np.random.Generator, grain: float, spread: float) -> Array:
        """A smooth random factor around 1, with features about `grain` wide."""
        coarse = [max(2, round(side * self.pixel_um / max(grain, self.pixel_um))) for side in self.shape]
        noise = cv2.resize(rng.standard_normal(coarse, np.float32), self.shape[::-1], interpolation=cv2.INTER_CUBIC)
        return np.asarray(np.exp(np.float32(spread) * noise))

    def vignette(self, rng: np.random.Generator, depth: float) -> Array:
        """Light that falls by about `depth` towards the corners."""
        y, x = (np.linspace(-1, 1, side, dtype=np.float32) + rng.uniform(-0.2, 0.2) for side in self.shape)
        return np.asarray((1 - depth) ** ((y[:, None] ** 2 + x**2) / 2))


def outline_level(rng: np.random.Generator, along: Array, across: Array, wobble: float) -> Array:
    """A level that is 0 at the centre and 1 on a unit circle bent by about `wobble`."""
    angle = np.arctan2(across, along)
    bend = sum(
        float(rng.normal(0, wobble * 3 / order**1.3)) * np.cos(order * angle + float(rng.uniform(0, 2 * np.pi)))
        for order in (2, 3, 4, 5)
    )
    return np.asarray(np.hypot(along, across) / np.exp(bend))


def expose(rng: np.random.Generator, photons: Array, read_noise: float, gain: float, offset: float) -> Array:
    """What a 16-bit camera records of the expected photons."""
    electrons = rng.poisson(np.maximum(photons, 0)) + read_noise * rng.standard_normal(photons.shape, np.float32)
    return np.asarray(np.clip(np.rint(electrons * gain + offset), 0, 65535), np.uint16)
