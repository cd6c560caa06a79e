"""A picture of a field with what was found in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from paracount_kernels.backend import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
SKY, ORANGE, YELLOW, PURPLE = (86, 180, 233), (230, 159, 0), (240, 228, 66), (204, 121, 167)
WHITE, GREEN, SLATE = (255, 255, 255), (0, 210, 140), (70, 70, 95)
Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Shade:
    """How a channel is shown: from black at `low` to its colour at `low + span`."""

    colour: Colour
    low: float
    span: float
    gamma: float = 1.0

    def with_gain(self, gain: float) -> "Shade":
        return replace(self, span=self.span / gain) if gain > 0 else replace(self, colour=(0, 0, 0))


def blend(images: Sequence[Array], shades: Sequence[Shade]) -> Array:
    """An RGB picture."""
    picture = np.zeros((*images[0].shape, 3), np.uint8)
    for image, shade in zip(images, shades, strict=True):
        above, gain = np.maximum(image, shade.low, dtype=np.float32), 255 / shade.span
        levels = cv2.convertScaleAbs(above, alpha=gain, beta=-gain * shade.low)
        colours = (np.linspace(0, 1, 256)[:, None] ** shade.gamma * shade.colour).astype(np.uint8)
        np.maximum(picture, cv2.applyColorMap(levels, colours[:, None]), out=picture)
    return picture


def outline(picture: Array, labels: Array, colours: Array) -> None:
    """Trace each labelled region just inside its edge, in `colours[label]`."""
    edges = np.zeros(labels.shape, bool)
    for before, after in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        differs = labels[before] != labels[after]
        edges[before] |= differs
        edges[after] |= differs
    y, x = np.divmod(np.flatnonzero(edges & (labels > 0)), labels.shape[1])
    picture[y, x] = colours.astype(np.uint8).take(labels[y, x], axis=0)


def ring(picture: Array, points: Array, radius_px: float, colour: Colour) -> None:
    for y, x in np.rint(points).astype(int).tolist():
        cv2.circle(picture, (x, y), max(2, round(radius_px)), colour, 1, cv2.LINE_AA)
