"""The infection assay's part in training. Its parasite SVM learns from a stain, uninfected wells or marked points."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from paracount.assays.leishmania.channel_choice import ChannelChoice
from paracount.assays.leishmania.counter import InfectionCounter
from paracount.assays.leishmania.options import InfectionTraining
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.plan import InfectionPlan
from paracount.assays.leishmania.training.marks import MarkerTypes, marked_points, marker_types
from paracount.assays.leishmania.training.samples import (
    InfectionSample,
    SampleAnalysis,
    sample_examples,
    sample_figures,
    starting_finds,
)
from paracount.assays.leishmania.training.simulated import simulated_parasites
from paracount.learning.completeness import Finds
from paracount.learning.fitting import Examples, Schedule, fit_svm
from paracount.learning.trainer import Fitter, Runner, Svms, TrainingSteps, key_of, unless_failed
from paracount.learning.training_marks import Key
from paracount.options import PathLike, as_list
from paracount.settings import configured
from paracount_kernels.backend import Array
from paracount_storage.annotations.points import Annotation, by_field, read_annotations
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field
from paracount_storage.wells import wells_in

_SIMULATED_FIELDS, _SCHEDULE = 120, Schedule(steps=5000)
# With fewer wells than this, fields are held out one by one.
_FEWEST_WELLS = 4
# The user's examples against the simulated ones, once there are enough of them to carry that weight.
_USER_WEIGHT, _ENOUGH_EXAMPLES = 3.0, 2000


class InfectionTrainingSteps(TrainingSteps[InfectionPlan, InfectionSample]):
    most_fields_of_a_kind = 200

    def __init__(self, inputs: list[Any], options: InfectionTraining) -> None:
        teacher = self._teacher = options.teacher
        if not (teacher or options.uninfected or options.points):
            raise InputError("give something to learn from: --teacher, --uninfected or --points")
        if teacher and (options.parasites or teacher.casefold() == (options.nuclei or "").casefold()):
            raise InputError("--teacher makes a model for the DNA alone: it takes another channel, and no --parasites")
        parameters = configured(Parameters(), options.config, options.settings, pixel_size_um=options.pixel_size)
        self.counter = InfectionCounter(ChannelChoice(options.nuclei, teacher or options.parasites), parameters)
        fields = self.counter.find_fields(inputs, options).fields
        self._uninfected = _uninfected_fields(fields, options.uninfected)
        self._annotations, self._types = _marked_fields(fields, options.points, options.parasite_type)
        for key in self._uninfected:
            if any(
                "x" in mark.values and mark.kind.casefold() in self._types for mark in self._annotations.get(key, ())
            ):
                raise InputError(f"field {key[1]} is given as uninfected, but has marked parasites")
        rest = [field for field in fields if key_of(field) not in self._uninfected]
        if options.points and not teacher:
            rest = [field for field in rest if key_of(field) in self._annotations]
        self.fields_by_kind = [field for field in fields if key_of(field) in self._uninfected], rest
        self._samples: list[InfectionSample] = []

    def marks(self, plan: InfectionPlan) -> Array | None:
        if (annotations := self._annotations.get(key_of(plan.field))) is None:
            return None
        pixel_um = None if plan.calibration.pixel_size_from == "estimate" else plan.calibration.pixel_um
        return marked_points(annotations, self._types, plan.field.shape(plan.channels), pixel_um)

    def starting_finds(self, plans: Sequence[InfectionPlan], runner: Runner) -> list[Finds]:
        return [
            starting_finds(sample, plan.field.name, plan.field.shape(plan.channels), self._analysis(plan).fitted_setup)
            for plan, sample in zip(plans, self.collect(plans, runner), strict=True)
            if key_of(plan.field) in self._annotations and not sample.labels.uninfected
        ]

    def collect(self, plans: Sequence[InfectionPlan], runner: Runner) -> list[InfectionSample]:
        """The marks are checked against the same candidates, so each field is analysed only once."""
        if not self._samples:
            outcomes = runner.analyse(plans, list(map(self._analysis, plans)))
            self._samples = list(map(self._labelled, plans, unless_failed([plan.field for plan in plans], outcomes)))
        return self._samples

    def fitter(self, plans: Sequence[InfectionPlan], collected: Sequence[InfectionSample], runner: Runner) -> Fitter:
        setup, rng = self._analysis(plans[0]).fitted_setup, np.random.default_rng(0)
        field_examples = [sample_examples(sample, setup).thinned(rng) for sample in collected]
        if not sum(len(examples.accept) for examples in field_examples):
            raise InputError("these images hold no spots to learn from")
        simulate = partial(
            simulated_parasites, setup.backend, setup.model, stained=setup.staining.parasites is not None
        )
        simulated = Examples.joined(runner.mapper("train")(simulate, range(_SIMULATED_FIELDS))).with_total_weight(1)

        def fit(numbers: Sequence[int]) -> Svms:
            real = Examples.joined([field_examples[number] for number in numbers])
            weight = _USER_WEIGHT * min(len(real.accept) / _ENOUGH_EXAMPLES, 1)
            examples = Examples.joined([simulated, real.with_total_weight(weight)] if weight else [simulated])
            names = collected[0].candidates.feature_names
            return {setup.parasite_svm: fit_svm(names, examples, _SCHEDULE, device=setup.backend.name)}

        wells = [(plan.field.plate, plan.field.well or plan.field.name) for plan in plans]
        groups: Sequence[Hashable] = wells if len(set(wells)) >= _FEWEST_WELLS else range(len(plans))
        return Fitter(groups, fit, partial(sample_figures, setup, collected))

    def describe(self, plans: Sequence[InfectionPlan]) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"svm": self._analysis(plans[0]).fitted_setup.parasite_svm}, {
            "teacher": self._teacher,
            "uninfected_fields": len(self._uninfected),
            "marked_fields": sum(key_of(plan.field) in self._annotations for plan in plans),
            "fields": len(plans),
        }

    def _analysis(self, plan: InfectionPlan) -> SampleAnalysis:
        return SampleAnalysis(plan.setup, labels_from_stain=bool(self._teacher))

    def _labelled(self, plan: InfectionPlan, sample: InfectionSample) -> InfectionSample:
        """What the user says of a field overrides the stain."""
        points, uninfected = self.marks(plan), key_of(plan.field) in self._uninfected
        if points is None and not uninfected:
            return sample
        parasites = np.empty((0, 2), np.int64) if points is None else points
        return replace(sample, labels=replace(sample.labels, parasites=parasites, doubtful=None, uninfected=uninfected))


def _uninfected_fields(fields: list[Field], names: str | Sequence[str] | None) -> set[Key]:
    keys = set()
    for name in filter(None, map(str.strip, ",".join(as_list(names or [])).replace(";", ",").split(","))):
        wells = wells_in(name)
        named = [field for field in fields if name.casefold() in map(str.casefold, key_of(field))]
        named = named or [field for field in fields if field.well in wells]
        if not named:
            raise InputError(f"--uninfected {name} is no well, field or plate of the input")
        keys |= set(map(key_of, named))
    return keys


def _marked_fields(
    fields: list[Field], points: PathLike | None, parasite_type: MarkerTypes
) -> tuple[dict[Key, list[Annotation]], set[str]]:
    """The marks by field, and which of their types are parasites."""
    if points is None:
        return {}, set()
    annotations = read_annotations(Path(points))
    if not (types := marker_types(annotations, {"parasites": parasite_type}).get("parasites")):
        raise InputError(f"{points} has no points marked as parasites")
    return by_field(annotations, map(key_of, fields)), types
