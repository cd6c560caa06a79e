"""Drawn platelets, white cells and dust. Each is the red, green and blue density that it adds to a patch."""

import numpy as np
from smear_shapes import (
    blob,
    chromatin_colour,
    cytoplasm_colour,
    distance_um,
    granules,
    inside,
    place_in,
    stained,
    texture,
)


def _clump(rng, radius_um, others):
    """Of platelets. Granules crowd the middle of each, and its rim may be ragged or bare."""
    bodies = grains = 0
    for centre_um in [(0, 0), *rng.normal(0, 1.5 * min(radius_um, 1.2), (others, 2))]:
        beyond_um = blob(rng, radius_um, centre_um) + rng.uniform(0, 0.2) * texture(rng, 0.2)
        bodies = np.maximum(bodies, inside(beyond_um))
        crowded = inside(beyond_um + radius_um * rng.uniform(0, 0.4))
        grains = np.maximum(grains, crowded * granules(rng, rng.uniform(0.12, 0.25), rng.uniform(-1.3, 0.7)))
        radius_um = rng.uniform(0.7, 1.4)
    body = bodies, cytoplasm_colour(rng) * rng.uniform(0.08, 0.6)
    return stained(rng, body, (grains, chromatin_colour(rng) * np.exp(rng.uniform(-1.4, 0.5))))


def small_platelet(rng):
    return _clump(rng, rng.uniform(0.55, 1.1), 0)


def platelets(rng):
    """One, which may be giant, or several, and a place in them that might be taken for a parasite."""
    densities = _clump(rng, min(0.6 + rng.exponential(0.8), 3.2), rng.choice([0, 0, 0, 1, 2, 5]))
    return densities, place_in(rng, densities[..., 1] ** 2)


def _nucleus(rng, cell_um, lobes):
    """Round, or lobes along an arc, which overlap into a band when they are many."""
    if lobes == 1:
        share = rng.uniform(0.6, 0.96)
        return blob(rng, share * cell_um, rng.normal(0, 0.4 * (1 - share) * cell_um, 2))
    angles = rng.uniform(0, 7) + np.linspace(0, rng.uniform(2, 4.8), lobes)
    centres_um = rng.uniform(0.35, 0.55) * cell_um * np.column_stack([np.sin(angles), np.cos(angles)])
    radius_um = cell_um * rng.uniform(0.24, 0.42)
    beyond_um = np.min([distance_um(centre) - radius_um * rng.uniform(0.8, 1.2) for centre in centres_um], axis=0)
    return beyond_um + 0.2 * texture(rng, 0.8)


def white_cell(rng):
    """And a place in it. Its granules may be a neutrophil's dust, an eosinophil's red beads or a basophil's black."""
    lobes = rng.choice([1, 1, 1, 2, 2, 3, 4, 8, 8])
    radius_um = rng.uniform(3.2 if lobes == 1 else 4.3, 7.2)
    cell = inside(blob(rng, radius_um))
    nucleus = cell * inside(_nucleus(rng, radius_um, lobes))
    clumps = nucleus * (1 - rng.uniform(0.1, 0.55) * granules(rng, rng.uniform(0.18, 0.45), rng.uniform(-0.3, 1.2)))
    if lobes > 1 and rng.random() < 0.4:
        beads = granules(rng, rng.uniform(0.15, 0.3), rng.uniform(-1.8, -0.3))
        colour = np.array([rng.uniform(0.15, 0.6), 1, rng.uniform(0.4, 0.95)]) * rng.uniform(0.25, 0.9)
    else:
        beads = granules(rng, rng.uniform(0.12, 0.28), rng.uniform(-0.3, 2))
        colour = chromatin_colour(rng) * np.exp(rng.uniform(-2.5, 0.3))
    densities = stained(
        rng,
        (cell - nucleus, cytoplasm_colour(rng) * rng.uniform(0.08, 0.8 if lobes == 1 else 0.4)),
        (beads * (cell - 0.8 * nucleus), colour),
        (clumps, chromatin_colour(rng) * rng.uniform(0.9, 2.6)),
    )
    return densities, place_in(rng, cell + 2 * nucleus)


def dust(rng):
    """Black or brown dirt, and a place in it. Unlike pigment, it lies in no cytoplasm."""
    radius_um = 0.35 + min(rng.exponential(0.6), 2)
    places_um = [(0, 0), *rng.normal(0, 1.2 * radius_um, (rng.integers(3), 2))]
    beyond_um = np.min([blob(rng, radius_um * rng.uniform(0.5, 1), place, 0.25) for place in places_um], axis=0)
    colour = np.array([rng.uniform(0.7, 1.15), 1, rng.uniform(0.7, 1.5)]) * np.exp(rng.uniform(-1, 0.8))
    dirt = inside(beyond_um) * (1 - rng.uniform(0, 0.7) * granules(rng, 0.25, 0))
    halo = np.exp(-(((beyond_um - 0.45) / 0.3) ** 2)), -np.ones(3) * rng.uniform(0, 0.12)
    return stained(rng, (dirt, colour), halo), place_in(rng, dirt)
