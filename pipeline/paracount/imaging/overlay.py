"""A picture of a field with what was found in it."""

import cv2
import numpy as np

from paracount_kernels.backend import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
SKY, ORANGE, YELLOW, PURPLE = (86, 180, 233), (230, 159, 0), (240, 228, 66), (204, 121, 167)
WHITE, GREEN, SLATE = (255, 255, 255), (0, 210, 140), (70, 70, 95)
Colour = tuple[int, int, int]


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
