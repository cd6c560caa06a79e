"""The default method's candidates in a smear whose answers are known: real, restained or simulated."""

from dataclasses import dataclass, replace

import numpy as np

from paracount.assays.malaria.calibration import measure_red_cells
from paracount.assays.malaria.cells import select_cells
from paracount.assays.malaria.default_method import DefaultMethod, parasite_candidates
from paracount.assays.malaria.findings import RING
from paracount.assays.malaria.masks import shape_features
from paracount.assays.malaria.setup import RINGS_SVM, Setup, scored_cells
from paracount.assays.malaria.simulation.field import simulate_smear
from paracount.assays.malaria.stains import RED_CELL_UM, Scale, Stains
from paracount.assays.malaria.training.marks import MARGIN_UM, MarkedSmear, Marks
from paracount.assays.malaria.training.restaining import as_saved, restained
from paracount.assays.malaria.training.scenes import random_smear
from paracount.learning.candidates import Candidates
from paracount.learning.completeness import Finds, nearest_rows
from paracount.learning.features import Features
from paracount.learning.metrics import match_boxes, within_boxes
from paracount_kernels.backend import Array, Backend
from paracount_kernels.grids import SUBPIXELS

_BYTE_GAIN, _SCALE_ERROR, _WORST_SURVEY = 256, 0.07, 1.3
_DRAWN_WEIGHT, _COPY_WEIGHT = 0.4, 0.5


@dataclass(frozen=True)
class Lesson:
    candidates: Candidates
    scale: Scale
    cells: Array
    marks: Marks
    box_weights: Array
    shapes: Features | None
    """Of the parasites that the starting model found and `shape_species` names."""
    shape_species: Array
    weight: float = 1.0
    simulated: bool = False

    @property
    def points(self) -> Array:
        return np.asarray(self.candidates.table["centre"] / SUBPIXELS)

    @property
    def mature(self) -> Array:
        """Which boxes are known to hold more than a ring."""
        return np.array([stage not in ("", RING) for stage in self.marks.stages], bool)


def _lesson(stains: Stains, setup: Setup, marks: Marks, box_weights: Array) -> Lesson:
    scored = scored_cells(stains, setup.model)
    cells = select_cells(scored, stains.scale, setup.parameters.red_cell_threshold)
    candidates = parasite_candidates(stains, scored, cells, setup.model)
    shapes, species = None, np.empty(0, str)
    if RINGS_SVM in setup.model.svms:
        method = DefaultMethod(setup)
        parasites, masks = method.with_masks(stains, method.scored(candidates))
        shapes, species = (
            shape_features(stains, parasites, masks, cells),
            np.full(len(parasites), "", "U14"),
        )
        found, true = match_boxes(parasites["centre"] / SUBPIXELS, marks.boxes, 0)
        species[found] = np.array(marks.species, str)[true]
    return Lesson(candidates, stains.scale, cells, marks, box_weights, shapes, species)


def _stains(backend: Backend, picture: Array, diameter_px: float, error: float = 1.0) -> Stains | None:
    images = list(np.ascontiguousarray(picture.transpose(2, 0, 1)))
    survey = measure_red_cells(backend, images, _BYTE_GAIN, diameter_px)
    if not survey or not 1 / _WORST_SURVEY < survey.diameter_px / diameter_px < _WORST_SURVEY:
        return None
    return Stains.of(backend, images, _BYTE_GAIN, replace(survey, diameter_px=survey.diameter_px * error))


def real_lessons(smear: MarkedSmear, copies: int) -> list[Lesson]:
    """The smear itself, and then restained copies of it."""
    setup, marks = smear.setup, smear.marks
    stains = Stains.of(setup.backend, smear.images, setup.calibration.gain, smear.survey)
    lessons, rng = [_lesson(stains, setup, marks, np.ones(len(marks.boxes)))], np.random.default_rng([smear.seed])
    cells = lessons[0].cells["centre"] / SUBPIXELS
    free_cells = cells[~marks.near(cells, 5 * stains.scale.px_per_um)]
    for _ in range(copies):
        picture, zoom, drawn = restained(stains, free_cells, rng)
        if copy := _stains(stains.backend, picture, stains.red_cells.diameter_px * zoom):
            weights = np.repeat([1, _DRAWN_WEIGHT], [len(marks.boxes), len(drawn.boxes)])
            lessons.append(replace(_lesson(copy, setup, marks.zoomed(zoom) + drawn, weights), weight=_COPY_WEIGHT))
    return lessons


def starting_finds(smear: MarkedSmear, name: str) -> Finds:
    """A find in a box of doubt, or of something else, was judged by the person, and is left out."""
    (lesson,), marks = real_lessons(smear, 0), smear.marks
    method = DefaultMethod(smear.setup)
    spots = method.select(method.scored(lesson.candidates), lesson.scale)
    found, px_per_um = spots["centre"] / SUBPIXELS, lesson.scale.px_per_um
    marked = np.asarray(within_boxes(found, marks.boxes, MARGIN_UM * px_per_um).any(axis=1))
    kept = marked | ~within_boxes(found, np.vstack([marks.doubtful, marks.others])).any(axis=1)
    field = marks.beside(name, found[kept], smear.images[0].shape, px_per_um)
    features = nearest_rows(lesson.candidates.matrix, lesson.points, found[kept])
    return Finds(field, spots["score"][kept], features, marked[kept], lesson.cells["centre"] / SUBPIXELS)


def simulated_smear(backend: Backend, seed: int) -> tuple[Stains, Marks, Array] | None:
    """With its parasites and the centres of its red cells. None if its scale was mistaken."""
    rng = np.random.default_rng(seed)
    scene = random_smear(rng)
    smear = simulate_smear(scene, [seed])
    boxes = np.hstack([smear.parasites - smear.radii_px[:, None], smear.parasites + smear.radii_px[:, None]])
    # A real smear's scale is never measured exactly.
    error = float(np.exp(rng.normal(0, _SCALE_ERROR)))
    stains = _stains(backend, as_saved(smear.image, rng), RED_CELL_UM / scene.pixel_um, error)
    return (stains, Marks(boxes, tuple(smear.stages), (scene.species,) * len(boxes)), smear.cells) if stains else None


def simulated_lessons(setup: Setup, seed: int) -> list[Lesson]:
    if not (smear := simulated_smear(setup.backend, seed)):
        return []
    return [replace(_lesson(smear[0], setup, smear[1], np.ones(len(smear[1].boxes))), simulated=True)]
