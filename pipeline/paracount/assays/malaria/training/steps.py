"""The malaria assay's part in training either method from boxes. Each folder is a patient, and is never split."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from paracount.assays.malaria.analysis import LARGEST_PICTURE_PX
from paracount.assays.malaria.calibration import measure_red_cells
from paracount.assays.malaria.counter import SmearCounter
from paracount.assays.malaria.findings import NON_FALCIPARUM, SPECIES_NAMES
from paracount.assays.malaria.options import SmearTraining
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.plan import SmearPlan
from paracount.assays.malaria.published.method import CASCADE
from paracount.assays.malaria.setup import PUBLISHED_PREFIX, SPECIES_PREFIX
from paracount.assays.malaria.training.boxes import read_marks
from paracount.assays.malaria.training.classifiers import DETECTOR, Source, fit_classifiers, fit_species, scorer_of
from paracount.assays.malaria.training.marks import MarkedSmear, Marks
from paracount.assays.malaria.training.published import (
    FEWEST_PARASITES,
    StageExamples,
    fit_published,
    learnable,
    published_examples,
)
from paracount.assays.malaria.training.samples import (
    SmearSample,
    real_samples,
    sample_figures,
    simulated_samples,
    starting_finds,
)
from paracount.assays.malaria.training.teaching import taught_svms
from paracount.learning.completeness import Finds
from paracount.learning.search import SCHEDULES
from paracount.learning.trainer import (
    Collected,
    Fitted,
    Fitter,
    Runner,
    Svms,
    TrainingSteps,
    evenly_spread,
    group_numbers,
    key_of,
)
from paracount.settings import configured
from paracount_kernels.backend import Array
from paracount_storage.errors import InputError
from paracount_storage.images.fields import COLOURS
from paracount_storage.images.sources import whole

_MOST_CHECKED, _SAMPLES_WANTED, _MOST_COPIES = 100, 400, 8
_SIMULATED_FIELDS, _SIMULATED_FOR_SPECIES, _SCHEDULE = 500, 200, replace(DETECTOR, steps=8000)
# The user's smears against the simulated ones, once they hold enough parasites to carry that weight.
_USER_WEIGHT, _ENOUGH_PARASITES, _ENOUGH_OF_A_SPECIES = 1.5, 150, 20


def smear_training_steps(inputs: list[Any], options: SmearTraining) -> TrainingSteps[SmearPlan, Any]:
    counter = SmearCounter(
        configured(
            Parameters(), options.config, options.settings, pixel_size_um=options.pixel_size, method=options.method
        )
    )
    return (_PublishedSteps if counter.parameters.method == "published" else _DefaultSteps)(counter, inputs, options)


class _SmearSteps(TrainingSteps[SmearPlan, Collected]):
    most_fields_of_a_kind = 1500

    def __init__(self, counter: SmearCounter, inputs: list[Any], options: SmearTraining) -> None:
        self.counter, self._method = counter, counter.parameters.method
        if options.boxes is None:
            raise InputError(
                "give the parasites' boxes with --boxes: a CSV file, a COCO file or a folder of YOLO files"
            )
        if options.schedule and (options.schedule not in SCHEDULES or self._method != "published"):
            raise InputError("--schedule is quick or full, and goes with --method published")
        self._search_schedule = SCHEDULES[options.schedule or "quick"]
        fields = {key_of(field): field for field in counter.find_fields(inputs, options).fields}
        self._marks = read_marks(options.boxes, fields, lambda key: fields[key].shape(COLOURS), options.classes)
        if not any(len(marks.boxes) for marks in self._marks.values()):
            raise InputError(f"{options.boxes} marks no parasite")
        self.fields_by_kind = [[field for key, field in fields.items() if key in self._marks]]

    def marks(self, plan: SmearPlan) -> Array:
        return self._marks[key_of(plan.field)].boxes

    def starting_finds(self, plans: Sequence[SmearPlan], runner: Runner) -> list[Finds]:
        def finds(number: int) -> Finds:
            return starting_finds(self._read(plans, number), "/".join(key_of(plans[number].field)).lstrip("/"))

        return runner.mapper("train")(finds, evenly_spread(range(len(plans)), _MOST_CHECKED))

    def describe(self, plans: Sequence[SmearPlan]) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"method": self._method}, {"fields": len(plans), "patients": len(set(_patients(plans)))}

    def _read(self, plans: Sequence[SmearPlan], number: int) -> MarkedSmear:
        return read_marked(plans[number], self._marks[key_of(plans[number].field)], seed=number)


class _DefaultSteps(_SmearSteps[list[SmearSample]]):
    def collect(self, plans: Sequence[SmearPlan], runner: Runner) -> list[list[SmearSample]]:
        # A network has met far more stains than copies could show it.
        copies = 0 if plans[0].setup.has_network else min(_SAMPLES_WANTED // len(plans), _MOST_COPIES)
        return runner.map_fields(lambda number: real_samples(self._read(plans, number), copies), range(len(plans)))

    def fitter(self, plans: Sequence[SmearPlan], collected: Sequence[list[SmearSample]], runner: Runner) -> Fitter:
        setup, originals = plans[0].setup, [original for original, *_ in collected]
        marks = sum((sample.labels.marks for sample in originals), Marks())
        common = [name for name in SPECIES_NAMES if marks.species.count(name) >= _ENOUGH_OF_A_SPECIES]
        species = common if len(common) > 1 else [SPECIES_NAMES[0], NON_FALCIPARUM]
        weight = _USER_WEIGHT * min(len(marks.boxes) / _ENOUGH_PARASITES, 1)
        seeds = range(_SIMULATED_FIELDS if not setup.has_network else _SIMULATED_FOR_SPECIES if len(common) > 1 else 0)
        simulated = list(chain(*runner.mapper("train")(partial(simulated_samples, setup), seeds)))

        def fit(numbers: Sequence[int]) -> Svms:
            sources = Source(simulated, 1), Source([one for number in numbers for one in collected[number]], weight)
            if not setup.has_network:
                return fit_classifiers(
                    sources, scorer_of(setup.model.svms, setup.backend), setup.backend, species, _SCHEDULE
                )
            svms = taught_svms(setup, sources[1].samples)
            if not simulated or len(numbers) < len(plans):  # The figures of a fold do not depend on species.
                return svms
            kept = {name: svm for name, svm in svms.items() if not self.outdates(name)}
            return kept | fit_species(sources, species, setup.backend.name)

        figures = partial(sample_figures, setup, originals)
        if len(set(patients := _patients(plans))) > 1:
            return Fitter(patients, fit, figures)
        return Fitter(range(len(plans)), fit, figures, "new model, on other fields of the one folder")

    def outdates(self, svm_name: str) -> bool:
        return svm_name.startswith(SPECIES_PREFIX)


class _PublishedSteps(_SmearSteps[dict[str, StageExamples]]):
    def collect(self, plans: Sequence[SmearPlan], runner: Runner) -> list[dict[str, StageExamples]]:
        return runner.map_fields(lambda number: published_examples(self._read(plans, number)), range(len(plans)))

    def fitter(
        self, plans: Sequence[SmearPlan], collected: Sequence[dict[str, StageExamples]], runner: Runner
    ) -> Fitted:
        svms, figures, patients, mapper = {}, {}, _patients(plans), runner.mapper("train")
        for stage in CASCADE:
            smears = [by_stage[stage] for by_stage in collected]
            for species in learnable(smears, patients):
                svms[f"{PUBLISHED_PREFIX}{stage}_{species}"], choice = fit_published(
                    stage, species, smears, patients, self._search_schedule, mapper, runner.backend.name
                )
                segmented = 100 * sum(one.segmented for one in smears) / sum(one.marked for one in smears)
                searched = {"log2_gamma": np.log2(choice.gamma), "log2_C": np.log2(choice.cost)}
                figures[f"{species} {stage}"] = {"percent_segmented": segmented, **searched, **choice.metrics}
        if not svms:
            raise InputError(
                f"no species and stage has {FEWEST_PARASITES} parasites that the published method can segment, "
                "from two or more patients. Put each patient's images in a folder of their own"
            )
        return Fitted(svms, pd.DataFrame(figures))

    def outdates(self, svm_name: str) -> bool:
        return svm_name.startswith(PUBLISHED_PREFIX)


def _patients(plans: Sequence[SmearPlan]) -> list[int]:
    return group_numbers([plan.field.plate for plan in plans])


def read_marked(plan: SmearPlan, marks: Marks, seed: int) -> MarkedSmear:
    name, shape, calibration = plan.field.name, plan.field.shape(COLOURS), plan.calibration
    if shape[0] * shape[1] > LARGEST_PICTURE_PX:
        raise InputError(f"cannot learn from field {name}: it is over 70 megapixels. Mark boxes in parts of it")
    images = plan.field.read(COLOURS, whole(shape))
    if not (red_cells := measure_red_cells(plan.setup.backend, images, calibration.gain, calibration.usual_px)):
        raise InputError(f"cannot learn from field {name}: it shows no red cells")
    return MarkedSmear(plan.setup, images, red_cells, marks, seed)
