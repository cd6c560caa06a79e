"""Outlines, textures and colours for drawn things. A shape is how far each pixel lies beyond its outline, in µm."""

import cv2
import numpy as np

SPACING_UM = 0.18


def offsets_um(side_px):
    return (np.mgrid[:side_px, :side_px] - (side_px - 1) / 2).astype(np.float32) * np.float32(SPACING_UM)


OFFSETS_UM = offsets_um(96)


def inside(beyond_um):
    return (0.5 - beyond_um / SPACING_UM).clip(0, 1)


def stained(rng, *parts):
    """Of pairs of an amount and its colour, through a lens."""
    amounts, colours = zip(*parts, strict=True)
    densities = cv2.transform(np.dstack(amounts).astype(np.float32), np.column_stack(colours))
    return cv2.GaussianBlur(densities, (0, 0), rng.uniform(0.6, 1.2))


def chromatin_colour(rng):
    return np.array([rng.uniform(0.45, 1.25), 1, rng.uniform(0.05, 0.55)])


def cytoplasm_colour(rng):
    return np.array([rng.uniform(0.6, 1.7), 1, rng.uniform(0.05, 0.6)])


def texture(rng, grain_um):
    noise = cv2.GaussianBlur(rng.standard_normal(OFFSETS_UM.shape[1:], np.float32), (0, 0), grain_um / SPACING_UM)
    return (noise - noise.mean()) / noise.std()


def granules(rng, grain_um, least):
    """They cover the pixels whose noise is above `least` deviations."""
    return (2 * (texture(rng, grain_um) - least)).clip(0, 1)


def distance_um(centre_um):
    return np.hypot(*(OFFSETS_UM - np.float32(centre_um)[:, None, None]))


def blob(rng, radius_um, centre_um=(0, 0), roughest=0.1):
    unevenness = rng.uniform(0.02, roughest) * texture(rng, min(0.6 * radius_um, 2))
    return distance_um(centre_um) - radius_um * (1 + unevenness)


def place_in(rng, odds):
    odds = odds.astype(float).clip(0)
    return np.array(np.unravel_index(rng.choice(odds.size, p=odds.ravel() / odds.sum()), odds.shape), float)
