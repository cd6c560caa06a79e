"""A user's lessons to new SVMs, and the figures that say whether they are any better."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from paracount.assays.malaria.default_method import DefaultMethod
from paracount.assays.malaria.findings import NON_FALCIPARUM, SPECIES_NAMES
from paracount.assays.malaria.published.method import CASCADE
from paracount.assays.malaria.setup import PUBLISHED_PREFIX, Setup
from paracount.assays.malaria.training import published
from paracount.assays.malaria.training.lessons import Lesson, simulated_lessons
from paracount.assays.malaria.training.marks import Marks, agreement_figures
from paracount.assays.malaria.training.teaching import DETECTOR, Source, judge_of, teach
from paracount.learning.search import SearchSchedule
from paracount.learning.svm import AnySvm
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.errors import InputError

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]
_FOLDS, _SIMULATED_FIELDS, _SCHEDULE = 4, 500, replace(DETECTOR, steps=8000)
# The user's smears against the simulated ones, once they hold enough parasites to carry that weight.
_USER_WEIGHT, _ENOUGH_PARASITES, _ENOUGH_OF_A_SPECIES = 1.5, 150, 20


def learn_default(
    own: list[list[Lesson]], patients: list[int], setup: Setup, mapper: Mapper
) -> tuple[dict[str, AnySvm], pd.DataFrame]:
    simulated = Source(list(chain(*mapper(partial(simulated_lessons, setup), range(_SIMULATED_FIELDS)))), 1)
    by_patient, marks = len(set(patients)) > 1, sum((lessons[0].marks for lessons in own), Marks())
    folds = np.array(patients if by_patient else range(len(own))) % _FOLDS
    held = [name for name in SPECIES_NAMES if marks.species.count(name) >= _ENOUGH_OF_A_SPECIES]
    species = held if len(held) > 1 else [SPECIES_NAMES[0], NON_FALCIPARUM]
    weight = _USER_WEIGHT * min(len(marks.boxes) / _ENOUGH_PARASITES, 1)

    def fit(left_out: int | None) -> dict[str, AnySvm]:
        kept = list(chain(*(lessons for lessons, fold in zip(own, folds, strict=True) if fold != left_out)))
        return teach(
            [simulated, Source(kept, weight)], judge_of(setup.model, setup.backend), setup.backend, species, _SCHEDULE
        )

    def examine(svms_of: Callable[[int], Mapping[str, AnySvm]]) -> dict[str, float]:
        agreements = []
        for (lesson, *_), fold in zip(own, folds, strict=True):
            pupil = DefaultMethod(replace(setup, model=replace(setup.model, svms=svms_of(fold))))
            found = pupil.select(pupil.scored(lesson.candidates), lesson.scale)
            found, cells = found[found["score"] > 0], len(lesson.cells)
            agreements.append(
                lesson.marks.agreement(
                    found["centre"] / SUBPIXELS, found["stage"].tolist(), cells, lesson.scale.px_per_um
                )
            )
        return agreement_figures(agreements)

    final, *held_out = mapper(fit, [None, *range(folds.max() + 1 if folds.any() else 0)])
    figures = {"starting model": examine(lambda fold: setup.model.svms)}
    heading = "new model, cross-validated" if by_patient else "new model, on other fields of the one folder"
    figures[heading] = examine(held_out.__getitem__) if held_out else {}
    return final, pd.DataFrame(figures, dtype=float)


def learn_published(
    lessons: list[dict[str, published.StageLesson]],
    patients: list[int],
    schedule: SearchSchedule,
    mapper: Mapper,
    device: str,
) -> tuple[dict[str, AnySvm], pd.DataFrame]:
    svms: dict[str, AnySvm] = {}
    figures = {}
    for stage in CASCADE:
        own = [lesson[stage] for lesson in lessons]
        for species in published.learnable(own, patients):
            svms[f"{PUBLISHED_PREFIX}{stage}_{species}"], choice = published.fit_published(
                stage, species, own, patients, schedule, mapper, device
            )
            segmented = 100 * sum(one.segmented for one in own) / sum(one.marked for one in own)
            searched = {"log2_gamma": np.log2(choice.gamma), "log2_C": np.log2(choice.cost)}
            figures[f"{species} {stage}"] = {"percent_segmented": segmented, **searched, **choice.metrics}
    if not svms:
        raise InputError(
            f"no species and stage has {published.FEWEST_PARASITES} parasites that the published method can segment, "
            "from two or more patients. Put each patient's images in a folder of their own"
        )
    return svms, pd.DataFrame(figures)
