"""The four species at each stage. Sizes and shapes are the ones that bench aids describe."""

from dataclasses import dataclass

import numpy as np

from paracount.assays.malaria.simulation.film import CHROMATIN, CYTOPLASM, EOSIN, HAEMOGLOBIN, PIGMENT, Film, Shape
from paracount_kernels.backend import Array


@dataclass(frozen=True)
class Parasite:
    centre: Array
    radius: float
    stage: str


def choose_stage(film: Film) -> str:
    mature, sexual = film.scene.mature_share, film.scene.gametocyte_share
    draw = film.rng.random()
    if draw < sexual:
        return "gametocyte"
    return "ring" if film.rng.random() >= mature else "trophozoite" if film.rng.random() < 0.6 else "schizont"


def host_form(film: Film, stage: str) -> tuple[float, float]:
    """How much the parasite enlarges and stretches its cell."""
    grown = {"ring": 0.35, "trophozoite": 0.85}.get(stage, 1.0)
    swelling, stretch = {"vivax": (0.38, 0.15), "ovale": (0.2, 0.35), "malariae": (-0.08, 0)}.get(
        film.scene.species, (0, 0)
    )
    return 1 + film.vary(grown * swelling, 0.3), 1 + film.vary(grown * stretch, 0.5)


def stipple(film: Film, host: Shape, stage: str) -> None:
    """A growing parasite uses up its cell's haemoglobin. P. vivax and P. ovale also give it Schüffner's dots."""
    grown = film.rng.uniform(0, 0.3) if stage == "ring" else film.rng.uniform(0.4, 1.2)
    if film.scene.species in ("vivax", "ovale"):
        film.displace(host, film.rng.uniform(0, 0.5) * grown)
        film.paint(EOSIN, host, grown, film.rng.uniform(0.05, 0.35))
    elif stage != "ring" and film.rng.random() < 0.45:
        film.displace(host, min(grown, 0.95))


def draw_parasite(film: Film, host: Array, host_radius: float, stage: str) -> Parasite:
    if stage == "ring":
        return _ring(film, host, host_radius)
    if stage == "gametocyte" and film.scene.species == "falciparum":
        return _crescent(film, host)
    small = film.scene.species == "falciparum"
    share = {
        "trophozoite": (0.28, 0.62) if small else (0.5, 0.8),
        "schizont": (0.5, 0.95) if small else (0.75, 0.98),
        "gametocyte": (0.78, 0.98),
    }[stage]
    radius = host_radius * film.rng.uniform(*share)
    parasite = Parasite(film.near(host, host_radius - radius), radius, stage)
    {"trophozoite": _trophozoite, "schizont": _schizont, "gametocyte": _round_gametocyte}[stage](film, parasite)
    return parasite


def _ring(film: Film, host: Array, host_radius: float) -> Parasite:
    rng, delicate = film.rng, film.scene.species == "falciparum"
    radius = min(film.vary(film.scene.ring_um / 2 * (0.9 if delicate else 1.25), 0.2), 0.5 * host_radius)
    centre, angle, stretch = film.near(host, host_radius - 0.7 * radius), film.angle(), film.vary(1.15, 0.15)
    if delicate and rng.random() < 0.22:  # pressed against the cell's edge
        centre, angle, stretch = host + film.step(host_radius - 0.3, angle), angle + np.pi / 2, film.vary(1.9, 0.3)
    body = film.shape(centre, radius, stretch, 0.04 if delicate else 0.08, angle)
    film.displace(body, 0.85 * rng.random() ** 1.5)
    turn = rng.choice([0, np.pi]) + rng.normal(0, 0.7)
    around = np.arctan2(body.across, body.along) - turn
    fullness = np.exp(rng.uniform(0, 1.1) * (np.cos(around - rng.normal(np.pi, 0.9)) - 0.5))
    width = film.vary(0.2 if delicate else 0.3) * fullness**0.6 / radius
    band = np.exp(-(((body.level - 0.92) / width) ** 2)) * fullness**0.5 + rng.uniform(0, 0.2) * body.inside
    gaps = (1 + rng.uniform(0, 1.5) * np.cos(int(rng.integers(1, 4)) * around + film.angle())).clip(0, 1.6)
    film.layers[CYTOPLASM][body.region] += film.vary(0.55, 0.6) * band * gaps
    size, amount = film.vary(0.38 if delicate else 0.5, 0.2), film.vary(1, 0.25)
    double = rng.random() < (0.2 if delicate else 0.04)
    for shift in (-0.55, 0.55) if double else (0,):
        place = centre + film.step(radius * rng.uniform(0.6, 0.95), angle + turn + shift)
        dot = film.shape(place, size * (0.8 if double else 1), 1 + rng.exponential(0.35), 0.03, angle + turn + 1.57)
        film.paint(CHROMATIN, dot, amount)
    return Parasite(centre, radius * stretch**0.5 + 0.3, "ring")


def _scatter_pigment(film: Film, centre: Array, radius: float, grains: int) -> None:
    amount = film.vary(0.3, 0.6)
    for _ in range(grains):
        film.dot(PIGMENT, film.near(centre, radius), film.vary(0.17), film.vary(amount))


def _clump_pigment(film: Film, centre: Array, radius: float) -> None:
    clump = film.shape(centre, film.vary(radius), 1.2, 0.1)
    for layer in (CYTOPLASM, CHROMATIN):
        film.layers[layer][clump.region] *= 1 - film.rng.uniform(0, 0.8) * clump.inside
    film.paint(PIGMENT, clump, film.vary(0.7, 0.6), 0.35)


def _trophozoite(film: Film, parasite: Parasite) -> None:
    rng, species, centre, radius = film.rng, film.scene.species, parasite.centre, parasite.radius
    banded = species == "malariae" and rng.random() < 0.4
    stretch = film.vary(2.2 if banded else 1.25, 0.15)
    body = film.shape(centre, radius * (0.75 if banded else 0.95), stretch, 0.16 if species == "vivax" else 0.05)
    film.displace(body, rng.uniform(0.4, 1))
    dy, dx = film.step(radius * rng.uniform(0, 0.6))
    vacuole = np.exp(-((np.hypot(body.along - dx, body.across - dy) / (radius * rng.uniform(0.1, 0.6))) ** 4))
    density = film.vary(2.2 if species == "falciparum" else 1.0, 0.5)
    film.paint(CYTOPLASM, body, density * (1 - rng.random() * vacuole), rng.uniform(0.1, 0.4))
    nucleus = film.shape(film.near(centre, 0.7 * radius), film.vary(0.6), film.vary(1.4), 0.08)
    film.paint(CHROMATIN, nucleus, film.vary(0.7, 0.35), 0.15)
    if species == "falciparum" and rng.random() < 0.8:
        _clump_pigment(film, film.near(centre, 0.9 * radius), 0.55)
    else:
        _scatter_pigment(film, centre, radius, int(rng.integers(0, 25)))


def _schizont(film: Film, parasite: Parasite) -> None:
    rng, centre, radius = film.rng, parasite.centre, parasite.radius
    body = film.shape(centre, radius, film.vary(1.2, 0.2), rng.uniform(0.03, 0.12))
    film.displace(body, rng.uniform(0.5, 1))
    film.paint(CYTOPLASM, body, film.vary(2.0 if film.scene.species == "falciparum" else 0.7, 0.7), 0.25)
    count = int(rng.integers(6, 13) if film.scene.species in ("malariae", "ovale") else rng.integers(6, 25))
    size, amount, start = min(film.vary(0.55, 0.15), 0.8 * radius / count**0.5), film.vary(0.9), film.angle()
    for k in range(count):  # A sunflower's spiral spaces them evenly.
        place = film.near(centre + film.step(0.85 * radius * np.sqrt((k + 1) / count), start + 2.4 * k), 0.3)
        film.paint(CHROMATIN, film.shape(place, size, film.vary(1.2, 0.15), 0.05), film.vary(amount, 0.15))
    _clump_pigment(film, film.near(centre, 0.6 * radius), 0.75)


def _round_gametocyte(film: Film, parasite: Parasite) -> None:
    rng, centre, radius = film.rng, parasite.centre, parasite.radius
    body = film.shape(centre, radius, film.vary(1.1, 0.08), 0.03)
    # The host's stain thins out towards the middle, where the parasite fills the cell's depth.
    for layer in (HAEMOGLOBIN, EOSIN):
        film.layers[layer][body.region] *= 1 - rng.uniform(0.1, 0.9) * np.exp(-(body.level ** rng.uniform(2, 8)))
    film.paint(CYTOPLASM, body, film.vary(0.5, 0.8), rng.uniform(0.1, 0.3))
    film.dot(CHROMATIN, film.near(centre, 0.7 * radius), film.vary(0.9, 0.35), film.vary(0.25, 0.7))
    _scatter_pigment(film, centre, radius, int(rng.integers(20, 70)))


def _crescent(film: Film, centre: Array) -> Parasite:
    rng, long, short = film.rng, film.vary(5.3, 0.12), film.vary(1.6, 0.15)
    region, along, across = film.canvas.around(centre, long + 1.5, film.angle())
    level = (np.abs(along / long) ** 2.6 + np.abs((across - rng.uniform(0, 0.09) * along**2) / short) ** 2) ** 0.5
    body = Shape(region, level, film.canvas.fill(level, short), along, across)
    film.paint(CYTOPLASM, body, film.vary(1.2, 0.35), 0.1)
    film.paint(CHROMATIN, body, film.vary(0.45, 0.4) * np.exp(-((along / film.vary(2.2)) ** 2)), 0.15)
    film.paint(PIGMENT, body, film.vary(0.35, 0.4) * np.exp(-((along / film.vary(1.7)) ** 4 + level**4)), 0.6)
    return Parasite(centre, long, "gametocyte")
