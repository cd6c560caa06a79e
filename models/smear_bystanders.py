"""Drawn platelets and white cells. Each is the red, green and blue density that it adds to a patch."""

import cv2
import numpy as np
from smear_grafts import SPACING_UM, chromatin_colour, inside, stained

_SIDE_PX = 96
_OFFSETS_UM = (np.mgrid[:_SIDE_PX, :_SIDE_PX] - (_SIDE_PX - 1) / 2).astype(np.float32) * np.float32(SPACING_UM)


def _texture(rng, grain_um):
    noise = cv2.GaussianBlur(rng.standard_normal(_OFFSETS_UM.shape[1:], np.float32), (0, 0), grain_um / SPACING_UM)
    return (noise - noise.mean()) / noise.std()


def _granules(rng, grain_um, least):
    """They cover the pixels whose noise is above `least` deviations."""
    return (2 * (_texture(rng, grain_um) - least)).clip(0, 1)


def _distance_um(centre_um):
    return np.hypot(*(_OFFSETS_UM - np.float32(centre_um)[:, None, None]))


def _blob(rng, radius_um, centre_um=(0, 0)):
    """How far each pixel lies beyond an uneven outline."""
    return _distance_um(centre_um) - radius_um * (1 + rng.uniform(0.02, 0.1) * _texture(rng, min(0.6 * radius_um, 2)))


def _cytoplasm_colour(rng):
    return np.array([rng.uniform(0.6, 1.7), 1, rng.uniform(0.05, 0.6)])


def _place_in(rng, odds):
    return np.array(np.unravel_index(rng.choice(odds.size, p=odds.ravel() / odds.sum()), odds.shape), float)


def _clump(rng, radius_um, others):
    """Of platelets. Granules crowd the middle of each, and its rim may be ragged or bare."""
    bodies = granules = 0
    for centre_um in [(0, 0), *rng.normal(0, 1.5 * min(radius_um, 1.2), (others, 2))]:
        beyond_um = _blob(rng, radius_um, centre_um) + rng.uniform(0, 0.2) * _texture(rng, 0.2)
        bodies = np.maximum(bodies, inside(beyond_um))
        crowded = inside(beyond_um + radius_um * rng.uniform(0, 0.4))
        granules = np.maximum(granules, crowded * _granules(rng, rng.uniform(0.12, 0.25), rng.uniform(-1.3, 0.7)))
        radius_um = rng.uniform(0.7, 1.4)
    body = bodies, _cytoplasm_colour(rng) * rng.uniform(0.08, 0.6)
    return stained(rng, body, (granules, chromatin_colour(rng) * np.exp(rng.uniform(-1.4, 0.5))))


def small_platelet(rng):
    return _clump(rng, rng.uniform(0.55, 1.1), 0)


def platelets(rng):
    """One, which may be giant, or several, and a place in them that might be taken for a parasite."""
    densities = _clump(rng, min(0.6 + rng.exponential(0.8), 3.2), rng.choice([0, 0, 0, 1, 2, 5]))
    return densities, _place_in(rng, densities[..., 1].astype(float).clip(0) ** 2)


def _nucleus(rng, cell_um, lobes):
    """Round, or lobes along an arc, which overlap into a band when they are many."""
    if lobes == 1:
        share = rng.uniform(0.6, 0.96)
        return _blob(rng, share * cell_um, rng.normal(0, 0.4 * (1 - share) * cell_um, 2))
    angles = rng.uniform(0, 7) + np.linspace(0, rng.uniform(2, 4.8), lobes)
    centres_um = rng.uniform(0.35, 0.55) * cell_um * np.column_stack([np.sin(angles), np.cos(angles)])
    radius_um = cell_um * rng.uniform(0.24, 0.42)
    beyond_um = np.min([_distance_um(centre) - radius_um * rng.uniform(0.8, 1.2) for centre in centres_um], axis=0)
    return beyond_um + 0.2 * _texture(rng, 0.8)


def white_cell(rng):
    """And a place in it. Its granules may be a neutrophil's dust, an eosinophil's red beads or a basophil's black."""
    lobes = rng.choice([1, 1, 1, 2, 2, 3, 4, 8, 8])
    radius_um = rng.uniform(3.2 if lobes == 1 else 4.3, 7.2)
    cell = inside(_blob(rng, radius_um))
    nucleus = cell * inside(_nucleus(rng, radius_um, lobes))
    clumps = nucleus * (1 - rng.uniform(0.1, 0.55) * _granules(rng, rng.uniform(0.18, 0.45), rng.uniform(-0.3, 1.2)))
    if lobes > 1 and rng.random() < 0.4:
        beads = _granules(rng, rng.uniform(0.15, 0.3), rng.uniform(-1.8, -0.3))
        colour = np.array([rng.uniform(0.15, 0.6), 1, rng.uniform(0.4, 0.95)]) * rng.uniform(0.25, 0.9)
    else:
        beads = _granules(rng, rng.uniform(0.12, 0.28), rng.uniform(-0.3, 2))
        colour = chromatin_colour(rng) * np.exp(rng.uniform(-2.5, 0.3))
    densities = stained(
        rng,
        (cell - nucleus, _cytoplasm_colour(rng) * rng.uniform(0.08, 0.8 if lobes == 1 else 0.4)),
        (beads * (cell - 0.8 * nucleus), colour),
        (clumps, chromatin_colour(rng) * rng.uniform(0.9, 2.6)),
    )
    return densities, _place_in(rng, (cell + 2 * nucleus).astype(float))
