"""Red cells, and what else a film holds that is not a parasite."""

import numpy as np

from paracount.assays.malaria.simulation.film import (
    CELL_RADIUS_UM,
    CHROMATIN,
    CYTOPLASM,
    EOSIN,
    HAEMOGLOBIN,
    PIGMENT,
    SHADOW,
    Film,
    Shape,
)
from paracount_kernels.backend import Array

_TRIES = 40


def place_cells(film: Film, radii: Array) -> tuple[Array, Array]:
    """Centres, NaN where there was no room, and which cells lie on top of another."""
    rng, scene = film.rng, film.scene
    size = np.array(scene.shape) * scene.pixel_um
    centres, on_top = np.full((len(radii), 2), np.nan), rng.random(len(radii)) < scene.overlapping_share
    for k, radius in enumerate(radii):
        tries = rng.uniform(-2, size + 2, (_TRIES, 2))
        if k and (on_top[k] or rng.random() < 0.4):
            angles, other = rng.uniform(0, 2 * np.pi, _TRIES), rng.integers(k, size=_TRIES)
            spacing = rng.uniform(0.5, 0.85) if on_top[k] else 1.03 - 0.17 * scene.squeeze
            offsets = spacing * (radius + radii[other])[:, None] * np.column_stack([np.sin(angles), np.cos(angles)])
            tries = np.where(np.isnan(centres[other]), tries, centres[other] + offsets)
        gaps = np.hypot(*(tries[:, None] - centres[:k]).T).T / (radius + radii[:k])
        free = ~(gaps < (0.48 if on_top[k] else 1 - 0.19 * scene.squeeze)).any(axis=1)
        free &= ((tries > -3) & (tries < size + 3)).all(axis=1)
        if free.any():
            centres[k] = tries[free.argmax()]
    return centres, on_top


def draw_red_cell(film: Film, centre: Array, radius: float, stretch: float, pressing: Array, *, plain: bool) -> Shape:
    """`pressing` has the centres of neighbours that flatten it. A `plain` cell has no pale centre."""
    rng, scene = film.rng, film.scene
    if scene.dense_share and not plain and rng.random() < scene.dense_share:
        return _draw_dense_cell(film, centre, radius)
    angle = film.angle()
    shape = film.shape(centre, radius, stretch, 0.012 + 0.1 * scene.elongation, angle)
    level = shape.level
    for dy, dx in pressing - centre:
        distance, turn = np.hypot(dy, dx), np.arctan2(dy, dx) - angle
        towards = (shape.along * np.cos(turn) + shape.across * np.sin(turn)) / (distance / 2 - rng.uniform(0, 0.2))
        level = (level**12 + np.maximum(towards, 0) ** 12) ** (1 / 12)
    if rng.random() < scene.crenated_share:
        turns = np.arctan2(shape.across, shape.along)
        level = level * (1 + 0.05 * np.cos(rng.integers(9, 17) * turns) * level.clip(0, 1) ** 3)
    if rng.random() < 0.5 * scene.elongation:  # a tear drop
        level = level / (1 + rng.uniform(0.2, 0.5) * np.exp(-((np.arctan2(shape.across, shape.along) / 0.4) ** 2)))
    shape = Shape(shape.region, level, film.canvas.fill(level, radius), shape.along, shape.across)
    dy, dx = rng.normal(0, 0.25, 2)
    off_centre = np.hypot((shape.along - dx) / film.vary(stretch**0.5, 0.15), shape.across - dy) / radius
    dip = min(film.vary(scene.pallor), 1) * (0.3 if plain else 1) * np.exp(-((off_centre / scene.pallor_width) ** 3))
    film.paint(HAEMOGLOBIN, shape, film.vary(1, 0.1) * (1 - dip) * (1 - 0.3 * level.clip(0, 1) ** 8), 0.012)
    film.layers[SHADOW][shape.region] += _rim_shadow(film, shape, radius)
    if rng.random() < 0.015:  # a young cell, which is bluer
        film.paint(CYTOPLASM, shape, rng.uniform(0.05, 0.25), rng.uniform(0, 0.25))
    if not plain and rng.random() < scene.flawed_share:
        _draw_flaw(film, centre)
    if scene.howell_jolly_share and not plain and rng.random() < scene.howell_jolly_share:
        dot = film.shape(film.near(centre, 0.8 * radius), rng.uniform(0.3, 0.7), film.vary(1.03, 0.04), 0.01)
        film.paint(CHROMATIN, dot, film.vary(1.2, 0.3))
    return shape


def _draw_dense_cell(film: Film, centre: Array, radius: float) -> Shape:
    """A cell that has lost its hollow and rounded up. Spikes show as points on its rim and as dark bumps on top."""
    rng, radius = film.rng, radius * film.rng.uniform(0.7, 1)
    body, depth = film.shape(centre, radius, film.vary(1.08, 0.08), rng.uniform(0.01, 0.07)), rng.uniform(1.1, 2)
    spikes = int(rng.integers(6, 22)) * (rng.random() < 0.5)
    waves = np.cos(spikes * np.arctan2(body.across, body.along) + film.angle()) * rng.uniform(0.03, 0.13)
    level = body.level * (1 + waves * body.level.clip(0, 1) ** 3)
    body = Shape(body.region, level, film.canvas.fill(level, radius), body.along, body.across)
    film.paint(HAEMOGLOBIN, body, depth * (1 - 0.4 * level.clip(0, 1) ** 4), rng.uniform(0.01, 0.08))
    film.paint(SHADOW, body, rng.exponential(0.12) * film.scene.cell_density)
    film.paint(CYTOPLASM, body, rng.exponential(0.05))
    film.layers[SHADOW][body.region] += _rim_shadow(film, body, radius)
    for _ in range(spikes):
        place, size = film.near(centre, 0.85 * radius), film.vary(0.4)
        film.dot(HAEMOGLOBIN, place, size, film.vary(0.4, 0.5))
        film.dot(SHADOW, place, size, rng.normal(0.03, 0.06))
    return body


def _rim_shadow(film: Film, cell: Shape, radius: float) -> Array:
    """A cell's edge bends light into a dark line and a bright one, unevenly."""
    beyond, turns = (cell.level - 1) * radius, np.arctan2(cell.across, cell.along)
    uneven = 1 + 0.35 * sum(np.cos(int(order) * turns + film.angle()) for order in film.rng.integers(1, 12, 2))
    lines = np.exp(-(((beyond + 0.2) / 0.22) ** 2)) - 0.45 * np.exp(-(((beyond - 0.3) / 0.28) ** 2))
    return np.asarray(film.scene.refraction * uneven * lines)


def _draw_flaw(film: Film, centre: Array) -> None:
    rng, kind = film.rng, film.rng.random()
    if kind < 0.2:  # a target cell
        film.dot(HAEMOGLOBIN, film.near(centre, 0.5), film.vary(0.8), film.scene.pallor)
    elif kind < 0.4:  # a fold
        fold = film.shape(film.near(centre, 2), film.vary(0.7), film.vary(7), 0.1)
        film.paint(HAEMOGLOBIN, fold, rng.uniform(-0.6, 0.8))
        film.paint(SHADOW, fold, rng.uniform(0, 0.15))
    else:
        draw_damp_marks(film, centre)


def draw_damp_marks(film: Film, centre: Array) -> None:
    """Water leaves hollows that bend light: a dark line, tinted by the lens, round a bright middle."""
    rng = film.rng
    for _ in range(rng.integers(1, 4)):
        mark = film.shape(film.near(centre, 2), film.vary(0.6, 0.45), 1 + rng.exponential(0.6), 0.08)
        film.displace(mark, rng.uniform(0, 1))
        if (
            rng.random() < 0.4
        ):  # Too small or too blurred to show its middle, it is only a violet spot in a yellow halo.
            strength = rng.uniform(0.08, 0.3)
            film.paint(SHADOW, mark, strength * rng.uniform(0, 0.8))
            film.paint(CYTOPLASM, mark, strength * rng.uniform(0, 1) / max(film.scene.cytoplasm, 0.1))
            film.layers[PIGMENT][mark.region] += strength * (
                0.4 * np.exp(-((mark.level / 1.9) ** 4)) - 0.6 * mark.inside
            )
            continue
        line = np.exp(-(((mark.level - 1) / 0.3) ** 2)) * (1 + rng.uniform(0, 1) * np.tanh(2 * mark.across))
        strength = rng.uniform(0.05, 0.4)
        halo = 0.3 * np.exp(-(((mark.level - 1.7) / 0.4) ** 2)) + rng.uniform(0, 1) * np.exp(-((mark.level / 0.6) ** 2))
        film.layers[SHADOW][mark.region] += strength * (line - halo)
        tint = rng.uniform(0, 1) * np.exp(-(((mark.level - 0.7) / 0.45) ** 2)) - 0.6 * halo
        film.layers[CHROMATIN][mark.region] += strength * rng.uniform(0, 1) * tint
        film.layers[PIGMENT][mark.region] += strength * rng.uniform(0, 0.7) * np.exp(-(((mark.level - 1.4) / 0.4) ** 2))


def draw_platelets(film: Film, centre: Array) -> None:
    """One, or now and then a clump. On a red cell, a platelet has a pale halo."""
    rng = film.rng
    for _ in range(1 if rng.random() < 0.88 else rng.integers(2, 9)):
        radius = film.vary(0.9, 0.3)
        body = film.shape(centre, radius, film.vary(1.2, 0.15), 0.07)
        film.displace(film.shape(centre, 1.3 * radius, 1.1, 0.04), rng.uniform(0, 0.9))
        film.paint(CYTOPLASM, body, rng.uniform(0.1, 0.6), 0.15)
        granules = np.exp(-((body.level / rng.uniform(0.6, 1.2)) ** 3))
        film.paint(CHROMATIN, body, film.vary(0.42, 0.45) * granules, rng.uniform(0.1, 0.35))
        centre = centre + film.step(2 * radius)


def draw_leukocyte(film: Film, centre: Array, radius: float) -> None:
    rng, body = film.rng, film.shape(centre, radius, film.vary(1.08, 0.06), 0.03)
    lobed = radius > 3.9 and rng.random() < 0.75
    film.paint(CYTOPLASM, body, rng.uniform(0, 0.3) if lobed else rng.uniform(0.3, 0.9), 0.15)
    film.paint(EOSIN, body, rng.exponential(0.8 if lobed else 0.2), rng.uniform(0.05, 0.4))
    before, amount, angle = film.layers[CHROMATIN][body.region].copy(), film.vary(0.8, 0.4), film.angle()
    for _ in range(rng.integers(2, 6) if lobed else 1):
        angle += rng.uniform(0.7, 1.4)
        place = centre + film.step(radius * (0.45 if lobed else 0.1), angle)
        lobe = film.shape(place, radius * (film.vary(0.33, 0.2) if lobed else rng.uniform(0.7, 0.9)), 1.2, 0.05)
        film.paint(CHROMATIN, lobe, amount, rng.uniform(0.05, 0.14))
    # Lobes that meet are no darker there.
    added = film.layers[CHROMATIN][body.region] - before
    nucleus, blueness = np.minimum(added, 1.25 * amount), rng.random()
    film.layers[CHROMATIN][body.region] = before + (1 - 0.7 * blueness) * nucleus
    film.layers[CYTOPLASM][body.region] += 2.5 * blueness * nucleus
    film.layers[EOSIN][body.region] *= 1 - 0.7 * nucleus / amount


def draw_deposit(film: Film, centre: Array) -> None:
    """Precipitated stain: grains that lie on cells and glass alike."""
    rng, reach = film.rng, film.vary(2.5, 0.7)
    for _ in range(rng.integers(4, 30)):
        place, radius, amount = centre + rng.normal(0, reach / 2, 2), film.vary(0.17, 0.35), film.vary(0.5, 0.5)
        film.dot(CHROMATIN, place, radius, amount)
        film.dot(SHADOW, place, radius, 0.5 * amount)


def draw_speck(film: Film, centre: Array) -> None:
    """Stained, but no parasite: a grain smaller than a chromatin dot, a rod, a wisp or a faint smudge."""
    rng, kind = film.rng, film.rng.random()
    if kind < 0.6:
        speck, amount = film.shape(centre, film.vary(0.16, 0.25), 1 + rng.exponential(0.5), 0.1), film.vary(0.75, 0.45)
    elif kind < 0.8:
        speck, amount = film.shape(centre, film.vary(0.33, 0.3), film.vary(5, 0.35), 0.08), film.vary(0.55, 0.4)
    else:
        speck, amount = film.shape(centre, film.vary(0.55, 0.45), film.vary(1.5), 0.2), film.vary(0.13, 0.4)
    film.paint(CHROMATIN, speck, amount, 0.3)
    film.paint(SHADOW, speck, amount * rng.exponential(0.15))


def draw_dust(film: Film, centre: Array) -> None:
    """A colourless speck on the slide, or the wide shadow of one in the optics."""
    kind = film.rng.random()
    if kind < 0.03:  # a fibre, or the eyepiece's pointer
        region, _, across = film.canvas.around(centre, 30, film.angle())
        film.layers[SHADOW][region] += film.vary(0.5, 0.5) * np.exp(-((across / film.vary(0.8, 0.5)) ** 2))
    elif kind < 0.1:
        film.paint(SHADOW, film.shape(centre, film.vary(1.3, 0.45), film.vary(1.3), 0.12), film.vary(1.3, 0.5), 0.2)
    elif kind < 0.25:
        film.dot(SHADOW, centre, film.vary(CELL_RADIUS_UM / 2, 0.5), film.vary(0.15, 0.5))
    else:
        speck = film.shape(centre, film.vary(0.35, 0.55), film.vary(1.4, 0.3), 0.12)
        film.paint(SHADOW if film.rng.random() < 0.65 else PIGMENT, speck, film.vary(0.5, 0.6), 0.2)
