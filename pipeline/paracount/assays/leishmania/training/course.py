"""Teaching the infection assay's parasite SVM."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paracount import __version__
from paracount.assays.leishmania import Leishmania
from paracount.assays.leishmania.channel_choice import ChannelChoice
from paracount.assays.leishmania.counter import InfectionCounter
from paracount.assays.leishmania.options import InfectionTraining
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.plan import InfectionPlan
from paracount.assays.leishmania.setup import Setup
from paracount.assays.leishmania.training.lessons import Lesson, LessonAnalysis, examine
from paracount.assays.leishmania.training.marks import MarkerTypes, marked_points, marker_types
from paracount.assays.leishmania.training.simulated import simulated_parasites
from paracount.counter import Failure
from paracount.learning.fitting import Examples, Schedule, fit_svm
from paracount.learning.model import Model
from paracount.learning.svm import AnySvm
from paracount.learning.taught import card_after
from paracount.learning.trainer import announce_fitting, check_marks
from paracount.options import PathLike, as_list
from paracount.run.devices import open_backend
from paracount.run.graph import Job
from paracount.run.progress import progress_bar
from paracount.run.workers import Workers, local_workers
from paracount.settings import configured
from paracount.tiling import spread_order
from paracount_kernels.backend import Array
from paracount_storage.annotations.points import Annotation, by_field, read_annotations
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field
from paracount_storage.wells import wells_in

_FOLDS, _SIMULATED_FIELDS, _SCHEDULE = 4, 120, Schedule(steps=5000)
# Of each kind: uninfected, and the rest.
_MOST_FIELDS = 200
# The user's examples against the simulated ones, once there are enough of them to carry that weight.
_USER_WEIGHT, _ENOUGH_EXAMPLES = 3.0, 2000


def train(inputs: list[Any], options: InfectionTraining) -> tuple[Model, pd.DataFrame]:
    """Teach the parasite SVM from a `teacher` stain, `uninfected` wells or marked `points`.

    The figures are for the starting model and, cross-validated by well or field, for the new one.
    """
    nuclei = options.nuclei
    parasites = options.parasites
    teacher = options.teacher
    uninfected = options.uninfected
    points = options.points
    parasite_type = options.parasite_type
    pixel_size = options.pixel_size
    config = options.config
    settings = options.settings
    if not (teacher or uninfected or points):
        raise InputError("give something to learn from: --teacher, --uninfected or --points")
    if teacher and (parasites or teacher.casefold() == (nuclei or "").casefold()):
        raise InputError("--teacher makes a model for the DNA alone: it takes another channel, and no --parasites")
    parameters = configured(Parameters(), config, settings, pixel_size_um=pixel_size)
    choice = ChannelChoice(nuclei, teacher or parasites)
    fields = InfectionCounter(choice, parameters).find_fields(inputs, options).fields
    clean, (annotations, types) = _uninfected_fields(fields, uninfected), _marked_fields(fields, points, parasite_type)
    for key in clean:
        if any("x" in mark.values and mark.kind.casefold() in types for mark in annotations.get(key, ())):
            raise InputError(f"field {key[1]} is given as uninfected, but has marked parasites")
    rest = [
        field for field in fields if _key(field) not in clean and (teacher or not points or _key(field) in annotations)
    ]
    kinds = [field for field in fields if _key(field) in clean], rest
    fields = [kind[number] for kind in kinds for number in sorted(spread_order(len(kind))[:_MOST_FIELDS])]
    start = Leishmania().open_model(options.model)

    with local_workers(options.workers) as engine:
        plans = InfectionCounter(choice, parameters).calibrate(
            fields, start, open_backend(options.device, engine.count), engine.mapper("calibrate")
        )
        planned: list[InfectionPlan] = _unless_failed(fields, plans)
        marks = {
            key: _points(plan, annotations[key], types) for plan in planned if (key := _key(plan.field)) in annotations
        }
        analyses = [LessonAnalysis(plan.setup, bool(teacher)) for plan in planned]
        jobs = [Job(plan.field, plan.channels, analysis) for plan, analysis in zip(planned, analyses, strict=True)]
        with progress_bar(len(jobs), shown=options.progress) as advance:
            lessons: list[Lesson] = _unless_failed(fields, engine.analyse(jobs, advance))
        for number, key in enumerate(map(_key, fields)):
            if key in clean or key in marks:
                known = marks.get(key, np.empty((0, 2), np.int64))
                lessons[number] = replace(lessons[number], parasites=known, doubtful=None, uninfected=key in clean)
        check_marks(
            [
                lesson.finds(plan.field.name, plan.field.shape(plan.channels), analysis.pupil)
                for lesson, plan, analysis in zip(lessons, planned, analyses, strict=True)
                if _key(plan.field) in marks and not lesson.uninfected
            ],
            options,
        )
        pupil = analyses[0].pupil
        announce_fitting(options)
        svm, figures = _learn(lessons, _folds(fields), pupil, engine)

    sources = {"teacher": teacher, "uninfected_fields": len(clean), "marked_fields": len(marks), "fields": len(fields)}
    entry = {
        "svm": pupil.parasite_svm,
        "paracount_version": __version__,
        **sources,
        "figures": json.loads(figures.to_json()),
    }
    card = card_after(start.card, entry, marks)
    return replace(start, svms={**start.svms, pupil.parasite_svm: svm}, card=card), figures


def _key(field: Field) -> tuple[str, str]:
    return field.plate, field.name


def _unless_failed(fields: list[Field], outcomes: Sequence[Any]) -> list[Any]:
    for field, outcome in zip(fields, outcomes, strict=True):
        if isinstance(outcome, Failure):
            raise InputError(f"cannot learn from field {field.name}: {outcome.cause}")
    return list(outcomes)


def _uninfected_fields(fields: list[Field], names: str | Sequence[str] | None) -> set[tuple[str, str]]:
    keys = set()
    for name in filter(None, map(str.strip, ",".join(as_list(names or [])).replace(";", ",").split(","))):
        wells = wells_in(name)
        named = [field for field in fields if name.casefold() in map(str.casefold, _key(field))]
        named = named or [field for field in fields if field.well in wells]
        if not named:
            raise InputError(f"--uninfected {name} is no well, field or plate of the input")
        keys |= set(map(_key, named))
    return keys


def _marked_fields(
    fields: list[Field], points: PathLike | None, parasite_type: MarkerTypes
) -> tuple[dict[tuple[str, str], list[Annotation]], set[str]]:
    """The marks by field, and which of their types are parasites."""
    if points is None:
        return {}, set()
    annotations = read_annotations(Path(points))
    if not (types := marker_types(annotations, {"parasites": parasite_type}).get("parasites")):
        raise InputError(f"{points} has no points marked as parasites")
    return by_field(annotations, map(_key, fields)), types


def _points(plan: InfectionPlan, annotations: list[Annotation], types: set[str]) -> Array:
    calibration = plan.setup.calibration
    pixel_um = None if calibration.pixel_size_from == "estimate" else calibration.pixel_um
    return marked_points(annotations, types, plan.field.shape(plan.channels), pixel_um)


def _folds(fields: list[Field]) -> Array:
    """Fields of one well stay together, unless there are too few wells."""
    wells = [(field.plate, field.well or field.name) for field in fields]
    order = list(dict.fromkeys(wells))
    groups = [order.index(well) for well in wells] if len(order) >= _FOLDS else range(len(fields))
    return np.asarray(np.array(groups) % _FOLDS)


def _learn(lessons: list[Lesson], folds: Array, pupil: Setup, engine: Workers) -> tuple[AnySvm, pd.DataFrame]:
    backend, start, rng = pupil.backend, pupil.model.svms[pupil.parasite_svm], np.random.default_rng(0)
    own = [lesson.examples(start, backend).thinned(rng) for lesson in lessons]
    if not sum(len(examples.accept) for examples in own):
        raise InputError("these images hold no spots to learn from")
    simulate = partial(simulated_parasites, backend, pupil.model, stained=pupil.staining.parasites is not None)
    simulated = Examples.joined(engine.map("train", simulate, range(_SIMULATED_FIELDS))).with_total_weight(1)

    def fit(left_out: int | None) -> AnySvm:
        kept = Examples.joined([examples for examples, fold in zip(own, folds, strict=True) if fold != left_out])
        weight = _USER_WEIGHT * min(len(kept.accept) / _ENOUGH_EXAMPLES, 1)
        parts = [simulated, kept.with_total_weight(weight)] if weight else [simulated]
        return fit_svm(lessons[0].candidates.names, Examples.joined(parts), _SCHEDULE, device=backend.name)

    final, *held_out = engine.map("train", fit, [None, *range(folds.max() + 1 if folds.any() else 0)])
    figures = {"starting model": examine(lessons, lambda number: start, pupil)}
    figures["new model, cross-validated"] = (
        examine(lessons, lambda number: held_out[folds[number]], pupil) if held_out else {}
    )
    return final, pd.DataFrame(figures, dtype=float)
