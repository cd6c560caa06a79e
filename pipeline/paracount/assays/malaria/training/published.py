"""Section 5.5 of Rosado and colleagues: one SVM for each species and stage that the boxes hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paracount.assays.malaria.findings import RING, TROPHOZOITE, UNDETERMINED
from paracount.assays.malaria.published.features import NAMES, TURNS, describe
from paracount.assays.malaria.published.method import CASCADE, SAME_OBJECT, segmented
from paracount.assays.malaria.published.segmentation import Region
from paracount.assays.malaria.training.marks import MarkedSmear
from paracount.learning.fitting import fit_support_vectors
from paracount.learning.search import Choice, Mapper, SearchSchedule, search
from paracount.learning.svm import PlainSvm, to_unit_range
from paracount_kernels.backend import Array

FEWEST_PARASITES = 8
_MOST_IN_FINAL_FIT = 6000


@dataclass(frozen=True)
class StageExamples:
    """One stage's candidates in one smear. `species` is empty for those that are no parasite of that stage."""

    matrix: Array
    species: Array
    original: Array
    """False for a turned or mirrored copy."""
    marked: int
    segmented: int


def published_examples(smear: MarkedSmear) -> dict[str, StageExamples]:
    setup, marks = smear.setup, smear.marks
    candidates, picture, grid = segmented(setup.backend, smear.images, smear.red_cells)
    boxes, doubtful = ([_as_region(box / grid.step) for box in kind] for kind in (marks.boxes, marks.doubtful))
    # The paper has no separate ring stage, and nearly every parasite that is marked without a stage is a ring.
    stages = [TROPHOZOITE if stage in ("", RING) else stage for stage in marks.stages]
    by_stage = {}
    for stage in CASCADE:
        of_stage = [number for number, name in enumerate(stages) if name == stage]
        kept, found = [], []
        for candidate in candidates[stage]:
            match = next(
                (number for number in of_stage if candidate.cytoplasm.overlap(boxes[number]) > SAME_OBJECT), None
            )
            if match is not None or not any(candidate.cytoplasm.overlap(box) > SAME_OBJECT for box in doubtful):
                kept.append(candidate)
                found.append(match)
        names = ["" if match is None else marks.species[match] or UNDETERMINED for match in found]
        positives = [candidate for candidate, name in zip(kept, names, strict=True) if name]
        parts = [describe(stage, positives if turn else kept, picture, grid.circle_px, turn) for turn in range(TURNS)]
        species = np.array(names + list(filter(None, names)) * (TURNS - 1), "U14")
        matrix, original = np.concatenate([part.matrix for part in parts]), np.arange(len(species)) < len(kept)
        by_stage[stage] = StageExamples(matrix, species, original, len(of_stage), len(set(found) - {None}))
    return by_stage


def _as_region(box: Array) -> Region:
    top, left, bottom, right = np.rint(box).astype(int).tolist()
    return Region((slice(top, bottom + 1), slice(left, right + 1)), np.ones((bottom + 1 - top, right + 1 - left), bool))


def learnable(smears: Sequence[StageExamples], patients: Sequence[int]) -> list[str]:
    """The species with enough candidates, from at least two patients so that one can be held out."""
    names = np.concatenate([smear.species[smear.original] for smear in smears])
    patient_of = np.repeat(patients, [smear.original.sum() for smear in smears])
    return [
        str(name)
        for name in np.unique(names)
        if name and (names == name).sum() >= FEWEST_PARASITES and len(set(patient_of[names == name])) > 1
    ]


def fit_published(
    stage: str,
    species: str,
    smears: Sequence[StageExamples],
    patients: Sequence[int],
    schedule: SearchSchedule,
    mapper: Mapper = map,
    device: str = "cpu",
) -> tuple[PlainSvm, Choice]:
    matrix, names, original = (
        np.concatenate([getattr(one, part) for one in smears]) for part in ("matrix", "species", "original")
    )
    groups, accept = np.repeat(patients, [len(smear.species) for smear in smears]), names == species
    matrix, groups, accept, original = (part[accept | original] for part in (matrix, groups, accept, original))
    lows, highs, rng = matrix.min(axis=0), matrix.max(axis=0), np.random.default_rng(0)
    points = to_unit_range(matrix, lows, highs)

    def sample(most: int) -> Array:
        """At random, so that the classes keep their balance; but the rarer keeps a fifth."""
        share = min(most / len(accept), 1)
        return np.asarray(rng.random(len(accept)) < np.where(accept, max(share, most / 5 / accept.sum()), share))

    rows = sample(schedule.most_examples)
    # Copies are tested too, as in the paper, but each class counts as often as it really occurred.
    tested = np.where(
        accept[rows], *((original & side).sum() / max((side & rows).sum(), 1) for side in (accept, ~accept))
    )
    choice = search(points[rows], accept[rows], groups[rows], tested, schedule, mapper)
    rows = sample(max(_MOST_IN_FINAL_FIT, schedule.most_examples))
    fitted = fit_support_vectors(points[rows], accept[rows], device, choice.gamma, choice.cost)
    return PlainSvm.rounded(list(NAMES[stage]), lows, highs, choice.gamma, *fitted), choice
