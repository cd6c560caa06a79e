"""A real smear as another laboratory might have stained and photographed it."""

from dataclasses import replace

import cv2
import numpy as np

from paracount.assays.malaria.densities import GLASS, GREEN, UNIT
from paracount.assays.malaria.simulation.field import scatter_clutter
from paracount.assays.malaria.simulation.film import CELL_RADIUS_UM, HAEMOGLOBIN, Film
from paracount.assays.malaria.simulation.parasites import Parasite, choose_stage, draw_parasite
from paracount.assays.malaria.stains import Stains
from paracount.assays.malaria.training.marks import Marks
from paracount.assays.malaria.training.scenes import random_smear
from paracount_kernels.backend import Array

_DRAWN_SHARE = 0.03


def restained(stains: Stains, free_cells: Array, rng: np.random.Generator) -> tuple[Array, float, Marks]:
    """An 8-bit RGB picture, its pixels per pixel of the original, and the parasites that were drawn in.

    Drawn parasites go into some of `free_cells`, given in px. Drawn clutter keeps them from standing out as drawn.
    """
    backend, red_cells = stains.backend, stains.red_cells
    density = (np.dstack([backend.download(image) for image in stains.densities.colours]) - np.float32(GLASS)) / UNIT
    zoom = rng.uniform(32, 52) / red_cells.diameter_px
    density = cv2.resize(density, None, fx=zoom * stains.scale.step, fy=zoom * stains.scale.step)

    # The cells change colour by themselves. What is darker than a cell, the stain, keeps its colour.
    colour = np.array(red_cells.colour)
    strength = colour[GREEN] ** 0.6 * 0.4**0.4 * np.exp(rng.normal(0, 0.35))
    other = strength * np.array([rng.uniform(0.1, 1.1), 1, rng.uniform(0.2, 1.15)])
    off_colour = np.abs(
        cv2.transform(density, np.array([[1, -colour[0] / colour[1], 0], [0, -colour[2] / colour[1], 1]]))
    )
    amount = ((density[..., GREEN] - off_colour.sum(axis=2)) / np.float32(colour[GREEN])).clip(0, 1.2)
    density += amount[..., None] * ((other - colour) * rng.random()).astype(np.float32)

    scene = replace(
        random_smear(rng),
        height_px=density.shape[0],
        width_px=density.shape[1],
        pixel_um=1 / (stains.scale.px_per_um * zoom),
        species="falciparum",
        gametocyte_share=0,
        cell_density=min(max(colour[GREEN], 0.05), 2.5),
    )
    drawn = _draw_on(density, amount, Film(scene, rng), free_cells * zoom)

    # The camera mixes colours, but keeps grey grey.
    mixing = rng.normal(0, 0.12, (3, 3)) + rng.uniform(-0.35, 0.35) * np.eye(3)
    mixing += np.eye(3) - mixing.mean(axis=1, keepdims=True)
    light = np.exp(-cv2.transform(density, mixing * np.exp(rng.normal(0, 0.25))))
    soft = cv2.GaussianBlur(light, (0, 0), 1.0)
    light += np.float32(rng.uniform(-0.6, 0.6)) * (light - soft)
    noise = np.float32(rng.uniform(0, 1.5)) * rng.standard_normal((*light.shape[:2], 1), np.float32)
    picture = np.rint(215 * light + noise).clip(0, 255).astype(np.uint8)
    boxes = [np.concatenate([each.centre - each.radius, each.centre + each.radius]) for each in drawn]
    marks = Marks(np.reshape(boxes, (-1, 4)) / scene.pixel_um, tuple(each.stage for each in drawn), ("",) * len(drawn))
    return as_saved(picture, rng), zoom, marks


def _draw_on(density: Array, haemoglobin: Array, film: Film, cells: Array) -> list[Parasite]:
    film.layers[HAEMOGLOBIN] = haemoglobin
    hosts = film.rng.permutation(cells)[: round(_DRAWN_SHARE * len(cells))] * film.scene.pixel_um
    drawn = [draw_parasite(film, host, 0.9 * CELL_RADIUS_UM, choose_stage(film)) for host in hosts]
    scatter_clutter(film, len(cells) // 3)
    film.layers[HAEMOGLOBIN] -= haemoglobin
    density += film.canvas.blur(film.density(), film.scene.blur_um)
    return drawn


def as_saved(picture: Array, rng: np.random.Generator) -> Array:
    """Now and then with a scale bar burnt in, and half of the time in JPEG, which smears colour."""
    if rng.random() < 0.25:
        picture, (y, x), size = picture.copy(), rng.integers(picture.shape[:2]).tolist(), rng.uniform(0.3, 0.8)
        inks = [(0, 0, 0), (255, 255, 255), tuple(255.0 * rng.integers(2, size=3))]
        for ink, width in zip(rng.permutation(inks).tolist(), rng.choice([3, 2, 1], 2, replace=False), strict=False):
            cv2.rectangle(picture, (x, y), (x + round(90 * size), y + int(rng.choice([0, 30]))), ink, int(width))
            cv2.putText(picture, "10 um", (x, y - 6), cv2.FONT_HERSHEY_SIMPLEX, size, ink, int(width))
    if rng.random() < 0.5:
        return picture
    options = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(80, 98))
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", picture[..., ::-1], options)[1], cv2.IMREAD_COLOR)[..., ::-1])
