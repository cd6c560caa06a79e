"""Small things that are drawn onto real red cells. Each is the red, green and blue density that it adds to a patch."""

import numpy as np
from smear_shapes import chromatin_colour, inside, offsets_um, stained

_OFFSETS_UM = offsets_um(48)


def _ellipse(rng, radius_um, stretch, centre_um=(0, 0), angle=None):
    """Per pixel, how far it lies beyond the outline, and at what angle round it."""
    angle = rng.uniform(0, np.pi) if angle is None else angle
    turn = np.float32([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    along, across = np.tensordot(turn, _OFFSETS_UM - np.float32(centre_um)[:, None, None], 1)
    return np.hypot(along / stretch**0.5, across * stretch**0.5) - radius_um, np.arctan2(across, along)


def ring(rng):
    """One or two dots or rods of chromatin on a thin hoop of cytoplasm, which may be broken."""
    radius_um, stretch = rng.uniform(0.55, 1.35), 1 + rng.exponential(0.4)
    start, double = rng.uniform(0, 2 * np.pi), rng.random() < 0.2
    rim_um = np.array([np.cos(start) * stretch**0.5, np.sin(start) / stretch**0.5]) * radius_um
    middle_um = -rim_um * rng.uniform(0, 1)  # A find can lie on the dot or in the hoop.
    beyond_um, around = _ellipse(rng, radius_um, stretch, middle_um, 0)
    fullness = np.exp(rng.uniform(0, 1.2) * (np.cos(around - start - rng.normal(np.pi, 1.1)) - 0.6))
    hoop = np.exp(-((beyond_um / (rng.uniform(0.14, 0.3) * fullness**0.4)) ** 2)) * fullness**0.7
    dots = 0
    for turn in start + np.array([0, rng.uniform(1, 3)][: 1 + double]):
        place_um = middle_um + np.array([np.cos(turn) * stretch**0.5, np.sin(turn) / stretch**0.5]) * radius_um
        dots += inside(
            _ellipse(
                rng, rng.uniform(0.28, 0.55 - 0.12 * double), 1 + rng.exponential(0.6), place_um, turn + np.pi / 2
            )[0]
        )
    cytoplasm = np.array([rng.uniform(0.8, 1.9), 1, rng.uniform(-0.3, 0.4)]) * rng.uniform(0.12, 0.4)
    vacuole = -np.array([0.5, 1, 0.8]) * 0.35 * rng.random() ** 1.5
    return stained(
        rng, (dots, chromatin_colour(rng) * rng.uniform(0.45, 1.1)), (hoop, cytoplasm), (inside(beyond_um), vacuole)
    )


def speck(rng):
    """Grains of stain, smaller than a ring's chromatin and with no hoop."""
    places_um = [(0, 0), *rng.normal(0, 1, (rng.integers(3), 2))]
    grains = sum(inside(_ellipse(rng, rng.uniform(0.1, 0.26), 1 + rng.exponential(1), place)[0]) for place in places_um)
    return stained(rng, (grains, chromatin_colour(rng) * rng.uniform(0.25, 0.9)), (0 * grains, np.zeros(3)))


def howell_jolly_body(rng):
    dot = inside(_ellipse(rng, rng.uniform(0.3, 0.7), rng.uniform(1, 1.15))[0])
    return stained(rng, (dot, chromatin_colour(rng) * rng.uniform(0.5, 1.5)), (0 * dot, np.zeros(3)))


def water_mark(rng):
    """A hollow that damp has left. It bends light into a dark line round a bright middle, and each colour otherwise."""
    (beyond_um, around), width_um = (
        _ellipse(rng, rng.uniform(0.4, 1.3), 1 + rng.exponential(0.35)),
        rng.uniform(0.22, 0.45),
    )
    uneven = 1 + rng.uniform(0, 0.6) * np.cos(rng.integers(1, 4) * around + rng.uniform(0, 7))
    line = np.exp(-((beyond_um / width_um) ** 2)) * uneven, np.array([rng.uniform(0.6, 1.3), 1, rng.uniform(-0.5, 0.8)])
    middle = -np.array([rng.uniform(0, 1), rng.uniform(0.3, 1), rng.uniform(0.7, 1.6)]) * rng.uniform(0.1, 1.3)
    halo = np.array([-0.4, -0.6, rng.uniform(-0.2, 0.7)]) * rng.uniform(0.45, 1)
    parts = line, ((-beyond_um / 0.4).clip(0, 1), middle), (np.exp(-((beyond_um / width_um - 1.7) ** 2)), halo)
    return stained(rng, *parts) * np.float32(rng.uniform(0.12, 0.45))
