"""A whole simulated field: the film, the optics, the camera and the truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paracount.assays.malaria.simulation import blood
from paracount.assays.malaria.simulation.film import CELL_RADIUS_UM, HAEMOGLOBIN, Film
from paracount.assays.malaria.simulation.parasites import Parasite, choose_stage, draw_parasite, host_form, stipple
from paracount.assays.malaria.simulation.scene import Smear
from paracount_kernels.backend import Array


@dataclass(frozen=True)
class SimulatedSmear:
    """Positions are (y, x) in px. Only objects whose centres can be seen are listed."""

    image: Array
    cells: Array
    parasites: Array
    radii_px: Array
    stages: list[str]
    hosts: Array
    """Each parasite's row in `cells`, from 1, or 0 if its cell's centre is out of sight."""


def simulate_smear(scene: Smear, seed: Sequence[int]) -> SimulatedSmear:
    film = Film(scene, np.random.default_rng(seed))
    rng, size = film.rng, np.array(scene.shape) * scene.pixel_um
    count = round(scene.cover * (size + 4).prod() / (np.pi * CELL_RADIUS_UM**2))
    leukocytes = rng.poisson(count * scene.leukocytes / 100)
    stages = [choose_stage(film) if rng.random() < scene.parasitaemia / 100 else "" for _ in range(count)]
    forms = np.array([host_form(film, stage) if stage else (1, 1) for stage in stages]).reshape(-1, 2)
    radii = CELL_RADIUS_UM * np.exp(rng.normal(0, scene.size_spread, count)) * forms[:, 0]
    radii = np.concatenate([rng.uniform(3.4, 7.2, leukocytes), radii])
    centres, on_top = blood.place_cells(film, radii)
    placed = ~np.isnan(centres[:, 0])

    cells: list[Array] = []
    found: list[tuple[Parasite, int]] = []
    for k in np.flatnonzero(placed):
        if k < leukocytes:
            blood.draw_leukocyte(film, centres[k], radii[k])
            continue
        stage, stretch = stages[k - leukocytes], forms[k - leukocytes, 1] * (1 + rng.exponential(scene.elongation))
        cells.append(centres[k])
        if not (stage == "gametocyte" and scene.species == "falciparum"):  # whose cell is a barely visible ghost
            distances = np.hypot(*(centres - centres[k]).T)
            pressing = (distances > 0) & (distances < 1.1 * (radii + radii[k])) & ~on_top & ~on_top[k]
            host = blood.draw_red_cell(film, centres[k], radii[k], stretch, centres[pressing], plain=bool(stage))
            if stage:
                stipple(film, host, stage)
        if stage:
            again = stage == "ring" and scene.species == "falciparum" and rng.random() < 0.15
            drawn = [draw_parasite(film, centres[k], radii[k], stage) for _ in range(1 + again)]
            found += [(parasite, len(cells)) for parasite in drawn]
    scatter_clutter(film, count)

    image, lit = _photograph(film)

    def visible(points: Array) -> Array:
        pixels = np.rint(points).astype(int)
        inside = ((pixels >= 0) & (pixels < scene.shape)).all(axis=1)
        return np.asarray(inside & lit[tuple(pixels.clip(0, np.array(scene.shape) - 1).T)])

    cell_points = np.reshape(cells, (-1, 2)) / scene.pixel_um
    points = np.reshape([parasite.centre for parasite, _ in found], (-1, 2)) / scene.pixel_um
    numbers = np.concatenate([[0], np.cumsum(visible(cell_points)) * visible(cell_points)]).astype(int)
    found = [entry for entry, seen in zip(found, visible(points), strict=True) if seen]
    return SimulatedSmear(
        image,
        cell_points[visible(cell_points)],
        points[visible(points)],
        np.array([parasite.radius / scene.pixel_um for parasite, _ in found]),
        [parasite.stage for parasite, _ in found],
        numbers[[host for _, host in found]],
    )


def scatter_clutter(film: Film, cells: int) -> None:
    """As much as goes with this many red cells."""
    scene = film.scene
    rates = {
        blood.draw_platelets: scene.platelets,
        blood.draw_deposit: scene.deposits,
        blood.draw_speck: scene.specks,
        blood.draw_dust: scene.dust,
    }
    for draw, rate in rates.items():
        for _ in range(film.rng.poisson(cells * rate / 100)):
            places = film.rng.integers(scene.shape, size=(4, 2))
            # Platelets mostly settle between the cells.
            between = draw is blood.draw_platelets and film.rng.random() < 0.9
            draw(film, places[film.layers[HAEMOGLOBIN][tuple(places.T)].argmin() if between else 0] * scene.pixel_um)


def _photograph(film: Film) -> tuple[Array, Array]:
    """The 8-bit picture, and where it is lit."""
    scene, canvas, rng = film.scene, film.canvas, film.rng
    film.layers[HAEMOGLOBIN] -= (1 - scene.overlap_darkening) * np.maximum(film.layers[HAEMOGLOBIN] - 1.1, 0)
    light = np.exp(-film.density())
    for colour, fringe in enumerate((0.5, 0, 1)):
        light[..., colour] = canvas.blur(light[..., colour], scene.blur_um * np.exp(fringe * scene.colour_fringe))
    light += scene.sharpening * (light - canvas.blur(light, 2 * scene.blur_um))
    illumination, lit = canvas.vignette(rng, scene.shading), np.ones(scene.shape, bool)
    if scene.optical_circle:
        y, x = np.ogrid[: scene.height_px, : scene.width_px]
        beyond = np.hypot(y - scene.height_px / 2, x - scene.width_px / 2) - scene.optical_circle * min(scene.shape) / 2
        illumination, lit = illumination * np.clip(0.5 - beyond * scene.pixel_um / 0.5, 0.01, 1), beyond < 0
    lamp = np.array([scene.lamp_red, scene.lamp_green, scene.lamp_blue], np.float32)
    levels = 255 * lamp * light * illumination[..., None] + scene.noise * rng.standard_normal(light.shape, np.float32)
    return np.rint(levels).clip(0, 255).astype(np.uint8), lit
