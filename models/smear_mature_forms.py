"""Drawn trophozoites, schizonts and crescents. Each is the density that it adds to a patch, and a place in it.

All have brown pigment, since that is what tells them from a platelet or a small white cell.
"""

import numpy as np
from smear_shapes import (
    OFFSETS_UM,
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


def _at(rng, away_um):
    angle = rng.uniform(0, 2 * np.pi)
    return away_um * np.array([np.sin(angle), np.cos(angle)])


def _pigmented(rng, cytoplasm, chromatin, pigment):
    free = 1 - rng.uniform(0.5, 1) * pigment
    brown = np.array([rng.uniform(0.45, 0.85), 1, rng.uniform(1.3, 2.2)]) * np.exp(rng.uniform(-1.1, 0.5))
    densities = stained(
        rng,
        (cytoplasm * free * (1 + 0.2 * texture(rng, 0.3)), cytoplasm_colour(rng) * np.exp(rng.uniform(-1.1, 0.4))),
        (chromatin * free, chromatin_colour(rng) * rng.uniform(0.3, 1.3)),
        (pigment * (1 + 0.25 * texture(rng, 0.2)), brown),
    )
    return densities, place_in(rng, densities[..., 1] ** 2)


def trophozoite(rng):
    """A compact one, which may keep some of the ring's vacuole."""
    radius_um = rng.uniform(0.95, 2.1)
    body = inside(blob(rng, radius_um, roughest=0.16))
    vacuole = inside(blob(rng, radius_um * rng.uniform(0.2, 0.7), _at(rng, radius_um * rng.uniform(0, 0.6))))
    chromatin = inside(blob(rng, rng.uniform(0.3, 0.65), _at(rng, radius_um * rng.uniform(0.3, 0.8))))
    clump_um = _at(rng, radius_um * rng.uniform(0.2, 1))
    pigment = inside(blob(rng, radius_um * rng.uniform(0.25, 0.45), clump_um, roughest=0.25))
    return _pigmented(rng, body * (1 - rng.random() * vacuole), chromatin, pigment)


def schizont(rng):
    radius_um, count = rng.uniform(1.9, 3.3), rng.integers(6, 25)
    body, turns = inside(blob(rng, radius_um, roughest=0.16)), np.arange(count)
    # A sunflower's spiral spaces the nuclei evenly.
    spiral = np.sqrt((turns[:, None] + 1) / count) * np.column_stack([np.sin(2.4 * turns), np.cos(2.4 * turns)])
    centres_um = 0.85 * radius_um * spiral + rng.normal(0, 0.2, (count, 2))
    nuclei = inside(np.min(list(map(distance_um, centres_um)), axis=0) - rng.uniform(0.6, 1) * radius_um / count**0.5)
    pigment = inside(blob(rng, rng.uniform(0.6, 1.1), _at(rng, radius_um * rng.random()), roughest=0.25))
    return _pigmented(rng, body, nuclei * rng.uniform(0.8, 1.8), pigment)


def crescent(rng):
    """A gametocyte of P. falciparum. Without it, whatever is dense and pigmented on the glass would be a schizont."""
    (along, across), long_um, short_um = OFFSETS_UM, rng.uniform(4, 6.3), rng.uniform(1.2, 2)
    across = across - rng.uniform(0, 0.1) * along**2
    level = np.sqrt(np.abs(along / long_um) ** 2.6 + (across / short_um) ** 2)
    body, middle = inside((level - 1) * short_um), np.exp(-((along / rng.uniform(1.3, 3)) ** 4) - level**4)
    return _pigmented(rng, body, body * middle * rng.random(), middle * granules(rng, 0.2, rng.uniform(-1.2, 0.5)))
