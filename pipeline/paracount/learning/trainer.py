"""The training of any assay: choose fields, label their candidates, fit, cross-validate, and write the card."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd

from paracount import __version__
from paracount.counter import Counter, Failure, Mapper, Plan
from paracount.learning.candidates import Candidates
from paracount.learning.completeness import Finds, check_complete
from paracount.learning.coordinates import check_coordinates
from paracount.learning.model import Model, taught_names
from paracount.learning.svm import AnySvm
from paracount.learning.training_marks import Key, card_after
from paracount.options import TrainingOptions
from paracount.tiling import Analysis, spread_order
from paracount_kernels.backend import Array, Backend
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field

Item = TypeVar("Item")
Labels = TypeVar("Labels")
Collected = TypeVar("Collected")
AssayPlan = TypeVar("AssayPlan", bound=Plan)
Svms = Mapping[str, AnySvm]

_FOLDS = 4


@dataclass(frozen=True)
class Sample[Labels]:
    """The candidates of one image, what tells the true ones from the false, and how much the image counts."""

    candidates: Candidates
    labels: Labels
    weight: float = 1.0


@dataclass(frozen=True)
class Runner:
    """Where training's work runs."""

    backend: Backend
    mapper: Callable[[str], Mapper]
    """By the name of the stage."""
    map_fields: Mapper
    """It shows progress, with an item for each field."""
    analyse: Callable[[Sequence[Plan], Sequence[Analysis]], list[Any]]
    """What each analysis resolves in its plan's field, or a `Failure`. It shows progress."""


@dataclass(frozen=True)
class Fitter:
    """An assay's part in cross-validation."""

    groups: Sequence[Hashable]
    """For each field. The fields of a group are held out together."""
    fit: Callable[[Sequence[int]], Svms]
    """To the fields with these numbers."""
    figures: Callable[[Sequence[Svms]], dict[str, float]]
    """Given the SVMs to test each field with."""
    heading: str = "new model, cross-validated"


@dataclass(frozen=True)
class Fitted:
    svms: Svms
    figures: pd.DataFrame


class TrainingSteps[AssayPlan: Plan, Collected](ABC):
    """What is particular to an assay. Making one finds the fields and reads the marks, or refuses the call."""

    counter: Counter
    fields_by_kind: Sequence[Sequence[Field]]
    most_fields_of_a_kind: int

    @abstractmethod
    def marks(self, plan: AssayPlan) -> Array | None:
        """The points or boxes of the field's parasites, or None if nobody marked it."""

    @abstractmethod
    def starting_finds(self, plans: Sequence[AssayPlan], runner: Runner) -> Sequence[Finds]:
        """In the fields whose marks are to be checked."""

    @abstractmethod
    def collect(self, plans: Sequence[AssayPlan], runner: Runner) -> Sequence[Collected]:
        """Each field's labelled candidates."""

    @abstractmethod
    def fitter(self, plans: Sequence[AssayPlan], collected: Sequence[Collected], runner: Runner) -> Fitter | Fitted:
        """A method whose search for its settings already holds fields out gives its result instead."""

    @abstractmethod
    def describe(self, plans: Sequence[AssayPlan]) -> tuple[dict[str, Any], dict[str, Any]]:
        """For the card: what was fitted, and to what."""

    def outdates(self, svm_name: str) -> bool:
        """Whether to drop this SVM of the starting model even if no new one has its name."""
        return False


def train_model(
    steps: TrainingSteps[Any, Any], start: Model, options: TrainingOptions, runner: Runner
) -> tuple[Model, pd.DataFrame]:
    fields = [field for kind in steps.fields_by_kind for field in evenly_spread(kind, steps.most_fields_of_a_kind)]
    plans = unless_failed(fields, steps.counter.calibrate(fields, start, runner.backend, runner.mapper("calibrate")))
    marks = {key_of(plan.field): rows for plan in plans if (rows := steps.marks(plan)) is not None}
    finds = steps.starting_finds(plans, runner)
    check_coordinates([one.field for one in finds])
    if not options.marks_are_complete:
        check_complete(finds)

    collected = steps.collect(plans, runner)
    _announce_fitting(options)
    fitter = steps.fitter(plans, collected, runner)
    fitted = fitter if isinstance(fitter, Fitted) else cross_validate(fitter, start.svms, runner.mapper("train"))

    subject, sources = steps.describe(plans)
    entry = {**subject, "paracount_version": __version__, **sources, "figures": json.loads(fitted.figures.to_json())}
    refitted = [name for name, svm in fitted.svms.items() if svm is not start.svms.get(name)]
    stale = {taught for name in refitted for taught in taught_names(start.svms, name)}
    kept = {name: svm for name, svm in start.svms.items() if not steps.outdates(name) and name not in stale}
    return replace(start, svms={**kept, **fitted.svms}, card=card_after(start.card, entry, marks)), fitted.figures


def cross_validate(fitter: Fitter, start: Svms, mapper: Mapper) -> Fitted:
    """The SVMs fitted to every field. Each field's figures come from SVMs that were fitted without its fold."""
    folds = [number % _FOLDS for number in group_numbers(fitter.groups)]

    def fit_without(held_out_fold: int | None) -> Svms:
        return fitter.fit([number for number, fold in enumerate(folds) if fold != held_out_fold])

    final, *by_fold = mapper(fit_without, [None, *range(max(folds) + 1 if any(folds) else 0)])
    figures = {
        "starting model": fitter.figures([start] * len(folds)),
        fitter.heading: fitter.figures([by_fold[fold] for fold in folds]) if by_fold else {},
    }
    return Fitted(final, pd.DataFrame(figures, dtype=float))


def group_numbers(groups: Sequence[Hashable]) -> list[int]:
    """From 0, in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(group, len(numbers)) for group in groups]


def evenly_spread[Item](items: Sequence[Item], most: int) -> list[Item]:
    return [items[number] for number in sorted(spread_order(len(items))[:most])]


def key_of(field: Field) -> Key:
    return field.plate, field.name


def unless_failed(fields: Sequence[Field], outcomes: Sequence[Any]) -> list[Any]:
    for field, outcome in zip(fields, outcomes, strict=True):
        if isinstance(outcome, Failure):
            raise InputError(f"cannot learn from field {field.name}: {outcome.cause}")
    return list(outcomes)


def _announce_fitting(options: TrainingOptions) -> None:
    if options.progress:
        print("Fitting and cross-validating the model, which takes minutes.", file=sys.stderr)
