"""The default method's candidates in a smear with marked parasites: real, restained or simulated."""

from collections.abc import Sequence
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
from paracount.assays.malaria.training.marks import MARGIN_UM, MarkedSmear, Marks, agreement_figures
from paracount.assays.malaria.training.restaining import as_saved, restained
from paracount.assays.malaria.training.scenes import random_smear
from paracount.learning.candidates import Candidates
from paracount.learning.completeness import Finds, nearest_rows
from paracount.learning.features import Features
from paracount.learning.metrics import match_boxes, within_boxes
from paracount.learning.trainer import Sample, Svms
from paracount_kernels.backend import Array, Backend
from paracount_kernels.grids import SUBPIXELS

_BYTE_GAIN, _SCALE_ERROR, _WORST_DIAMETER_RATIO = 256, 0.07, 1.3
_DRAWN_WEIGHT, _COPY_WEIGHT = 0.4, 0.5


@dataclass(frozen=True)
class SmearLabels:
    scale: Scale
    cells: Array
    marks: Marks
    box_weights: Array
    shapes: Features | None
    """Of the parasites that the starting model found and `shape_species` names."""
    shape_species: Array
    simulated: bool = False

    @property
    def mature(self) -> Array:
        """Which boxes are marked as holding more than a ring."""
        return np.array([stage not in ("", RING) for stage in self.marks.stages], bool)


SmearSample = Sample[SmearLabels]


def centres_px(sample: SmearSample) -> Array:
    return np.asarray(sample.candidates.table["centre"] / SUBPIXELS)


def scored_in_field(method: DefaultMethod, sample: SmearSample) -> Candidates:
    scored = method.scored(sample.candidates)
    accepted = int((method.select(scored, sample.labels.scale)["score"] > 0).sum())
    return scored.with_scores(scored.table["score"] + method.gain_among(accepted, len(sample.labels.cells)))


def sample_of(
    stains: Stains, setup: Setup, marks: Marks, box_weights: Array, *, simulated: bool = False
) -> SmearSample:
    scored = scored_cells(stains, setup.model)
    cells = select_cells(scored, stains.scale, setup.parameters.red_cell_threshold)
    candidates = parasite_candidates(stains, scored, cells, setup)
    stains, cells, candidates = stains.backend.fetch((stains, cells, candidates))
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
    return Sample(candidates, SmearLabels(stains.scale, cells, marks, box_weights, shapes, species, simulated))


def _stains(backend: Backend, picture: Array, diameter_px: float, error: float = 1.0) -> Stains | None:
    images = list(np.ascontiguousarray(picture.transpose(2, 0, 1)))
    red_cells = measure_red_cells(backend.host, images, _BYTE_GAIN, diameter_px)
    if not red_cells or not 1 / _WORST_DIAMETER_RATIO < red_cells.diameter_px / diameter_px < _WORST_DIAMETER_RATIO:
        return None
    return Stains.of(backend, images, replace(red_cells, diameter_px=red_cells.diameter_px * error))


def real_samples(smear: MarkedSmear, copies: int) -> list[SmearSample]:
    """The smear itself, and then restained copies of it."""
    setup, marks = smear.setup, smear.marks
    stains = Stains.of(setup.backend, smear.images, smear.red_cells)
    samples, rng = [sample_of(stains, setup, marks, np.ones(len(marks.boxes)))], np.random.default_rng([smear.seed])
    cells = samples[0].labels.cells["centre"] / SUBPIXELS
    free_cells = cells[~marks.near(cells, 5 * stains.scale.px_per_um)]
    for _ in range(copies):
        picture, zoom, drawn = restained(stains, free_cells, rng)
        if copy := _stains(stains.backend, picture, stains.red_cells.diameter_px * zoom):
            weights = np.repeat([1, _DRAWN_WEIGHT], [len(marks.boxes), len(drawn.boxes)])
            samples.append(replace(sample_of(copy, setup, marks.zoomed(zoom) + drawn, weights), weight=_COPY_WEIGHT))
    return samples


def starting_finds(smear: MarkedSmear, name: str) -> Finds:
    """A find in a box of doubt, or of something else, was seen by the person, and is left out."""
    (sample,), marks = real_samples(smear, 0), smear.marks
    method = DefaultMethod(smear.setup)
    spots = method.select(scored_in_field(method, sample), sample.labels.scale)
    found, px_per_um = spots["centre"] / SUBPIXELS, sample.labels.scale.px_per_um
    marked = np.asarray(within_boxes(found, marks.boxes, MARGIN_UM * px_per_um).any(axis=1))
    kept = marked | ~within_boxes(found, np.vstack([marks.doubtful, marks.others])).any(axis=1)
    field = marks.beside(name, found[kept], smear.images[0].shape, px_per_um)
    features = nearest_rows(sample.candidates.matrix, centres_px(sample), found[kept])
    return Finds(field, spots["score"][kept], features, marked[kept], sample.labels.cells["centre"] / SUBPIXELS)


def sample_figures(setup: Setup, samples: Sequence[SmearSample], svms_by_sample: Sequence[Svms]) -> dict[str, float]:
    agreements = []
    for sample, svms in zip(samples, svms_by_sample, strict=True):
        method, labels = DefaultMethod(replace(setup, model=replace(setup.model, svms=svms))), sample.labels
        found = method.select(scored_in_field(method, sample), labels.scale)
        found = found[found["score"] > 0]
        points, stages = found["centre"] / SUBPIXELS, found["stage"].tolist()
        agreements.append(labels.marks.agreement(points, stages, len(labels.cells), labels.scale.px_per_um))
    return agreement_figures(np.array(agreements))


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


def simulated_samples(setup: Setup, seed: int) -> list[SmearSample]:
    if not (smear := simulated_smear(setup.backend, seed)):
        return []
    stains, marks, _ = smear
    return [sample_of(stains, setup, marks, np.ones(len(marks.boxes)), simulated=True)]
