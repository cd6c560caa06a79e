"""From samples to the default method's SVMs: rings, mature forms, stages and species."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paracount.assays.malaria.findings import NON_FALCIPARUM, SPECIES_NAMES, STAGES
from paracount.assays.malaria.setup import MATURE_SVM, RINGS_SVM, SPECIES_PREFIX, STAGE_PREFIX
from paracount.assays.malaria.training.marks import MARGIN_UM
from paracount.assays.malaria.training.samples import SmearSample, centres_px
from paracount.learning.fitting import Examples, Schedule, fit_svm
from paracount.learning.metrics import within_boxes
from paracount.learning.svm import AnySvm
from paracount.learning.trainer import Svms
from paracount_kernels.backend import Array, Backend

DETECTOR = Schedule(vectors=160, dimensions=48, steps=18000, jitter=0.3, decay=0.15)
_FIRST_PASS = replace(DETECTOR, steps=3000)
_STAGES = Schedule(vectors=64, dimensions=20, steps=4000, jitter=0.3, decay=0.15)
_SPECIES = Schedule(vectors=32, dimensions=12, steps=2000, jitter=0.3, decay=0.3)
_PARASITE_WEIGHT, _EASY, _EASY_SHARE = 2.0, -0.8, 0.25
Scorer = Callable[[Array], Array]


@dataclass(frozen=True)
class Source:
    """The samples of one laboratory, or of the simulator, and how much they count in all."""

    samples: Sequence[SmearSample]
    weight: float


def scorer_of(svms: Svms, backend: Backend) -> Scorer:
    return lambda matrix: np.maximum(*(svms[name].score_matrix(backend, matrix) for name in (RINGS_SVM, MATURE_SVM)))


def representatives(candidates: Array, points: Array, box: Array, mature: bool, scores: Array | None) -> Array:
    """Which of the candidates in a box stand for its parasite: the best by `scores`, or else by size and place."""
    rows = np.flatnonzero(within_boxes(points, box[None], 1)[:, 0])
    if not len(rows):
        return rows
    if scores is not None:
        best = rows[np.argsort(-scores[rows], kind="stable")[:2]]
        return np.asarray(best[(best == best[0]) | (scores[best] > 0.3)])
    strongest = rows[candidates["response"][rows].argmax()]
    off_centre = np.hypot(*(points[rows] - (box[:2] + box[2:]) / 2).T) / max(box[2] - box[0], 1)
    central = rows[(off_centre + (candidates["size_um"][rows] < 0.8) / 4).argmin()]
    return np.unique(
        [strongest, central] if mature else [strongest] * int(candidates["response"][strongest] > 0)
    ).astype(int)


def _detector_examples(sample: SmearSample, scorer: Scorer | None, rng: np.random.Generator) -> dict[str, Examples]:
    matrix, points, labels = sample.candidates.matrix, centres_px(sample), sample.labels
    scores = scorer(matrix) if scorer else None
    clear = ~labels.marks.near(points, MARGIN_UM * labels.scale.px_per_um)
    if scores is not None:
        clear &= (scores > _EASY) | (rng.random(len(scores)) < _EASY_SHARE)
    examples = {}
    for name, mature in ((RINGS_SVM, False), (MATURE_SVM, True)):
        weights = clear.astype(float)
        for box in np.flatnonzero(labels.mature == mature):
            ranking = None if labels.simulated else scores
            rows = representatives(sample.candidates.table, points, labels.marks.boxes[box], mature, ranking)
            weights[rows] = _PARASITE_WEIGHT * labels.box_weights[box]
        kept = weights > 0
        examples[name] = Examples(matrix[kept], ~clear[kept], sample.weight * weights[kept])
    return examples


def _weighted(parts: Sequence[tuple[list[Examples], float]]) -> Examples:
    joined = [(Examples.joined(examples), weight) for examples, weight in parts if examples]
    return Examples.joined([examples.with_total_weight(weight) for examples, weight in joined if len(examples.accept)])


def _fit_once(sources: Sequence[Source], scorer: Scorer | None, schedule: Schedule, device: str) -> dict[str, AnySvm]:
    rng, names = np.random.default_rng(0), sources[0].samples[0].candidates.feature_names
    parts = [([_detector_examples(sample, scorer, rng) for sample in one.samples], one.weight) for one in sources]
    # Rings differ from specks by little, and a closer fit to one laboratory's specks misleads in the next.
    schedules = {
        RINGS_SVM: replace(schedule, steps=schedule.steps // 2, decay=2 * schedule.decay),
        MATURE_SVM: schedule,
    }
    return {
        name: fit_svm(
            names, _weighted([([both[name] for both in pairs], weight) for pairs, weight in parts]), plan, device=device
        )
        for name, plan in schedules.items()
    }


def _one_against_rest(
    prefix: str, classes: Sequence[str], names: list[str], labelled: Examples, schedule: Schedule, device: str
) -> dict[str, AnySvm]:
    """`labelled.accept` holds each example's class."""
    return {
        prefix + name: fit_svm(names, replace(labelled, accept=labelled.accept == name), schedule, device=device)
        for name in classes
    }


def _stage_examples(sample: SmearSample, scorer: Scorer) -> list[Examples]:
    """Any find in a box may be the one that is reported, so several are examples of its stage."""
    matrix, labels, examples = sample.candidates.matrix, sample.labels, []
    scores, inside = scorer(matrix), within_boxes(centres_px(sample), labels.marks.boxes)
    for box, stage in enumerate(labels.marks.stages):
        rows = np.flatnonzero(inside[:, box] & (scores > -0.3))
        if stage and len(rows := rows[np.argsort(-scores[rows], kind="stable")[:4]]):
            weight = sample.weight * labels.box_weights[box] / len(rows)
            examples.append(Examples(matrix[rows], np.full(len(rows), stage), np.full(len(rows), weight)))
    return examples


def fit_species(sources: Sequence[Source], classes: Sequence[str], device: str) -> dict[str, AnySvm]:
    def labelled(sample: SmearSample) -> Examples:
        assert sample.labels.shapes
        species = sample.labels.shape_species
        species = np.where((NON_FALCIPARUM in classes) & np.isin(species, SPECIES_NAMES[1:]), NON_FALCIPARUM, species)
        kept = np.isin(species, classes)
        return Examples(sample.labels.shapes.matrix[kept], species[kept], np.full(kept.sum(), sample.weight))

    examples, first = (
        _weighted([(list(map(labelled, one.samples)), one.weight) for one in sources]),
        sources[0].samples[0].labels,
    )
    # How common a species was in training says nothing about a new patient.
    stages = examples.matrix[:, : len(STAGES)].argmax(axis=1)
    for name in classes:
        # Rare stages count for more, since a crescent is the best evidence there is.
        rows = examples.accept == name
        examples.weights[rows] /= np.sqrt(np.bincount(stages[rows], examples.weights[rows]))[stages[rows]]
        examples.weights[rows] /= examples.weights[rows].sum()
    assert first.shapes
    return _one_against_rest(SPECIES_PREFIX, classes, first.shapes.names, examples, _SPECIES, device)


def fit_detectors(
    sources: Sequence[Source], scorer: Scorer | None, backend: Backend, schedule: Schedule
) -> dict[str, AnySvm]:
    """`scorer` is that of the starting model. It picks each box's parasite, and then a first fit does."""
    first = _fit_once(sources, scorer, _FIRST_PASS, backend.name)
    return _fit_once(sources, scorer_of(first, backend), schedule, backend.name)


def fit_classifiers(
    sources: Sequence[Source],
    scorer: Scorer | None,
    backend: Backend,
    species: Sequence[str] = (SPECIES_NAMES[0], NON_FALCIPARUM),
    schedule: Schedule = DETECTOR,
) -> dict[str, AnySvm]:
    svms = fit_detectors(sources, scorer, backend, schedule)
    scorer, names = scorer_of(svms, backend), sources[0].samples[0].candidates.feature_names
    staged = [
        ([part for sample in one.samples for part in _stage_examples(sample, scorer)], one.weight) for one in sources
    ]
    svms |= _one_against_rest(STAGE_PREFIX, STAGES, names, _weighted(staged), _STAGES, backend.name)
    return svms | (fit_species(sources, species, backend.name) if species else {})
