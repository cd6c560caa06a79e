"""Teaching either malaria method from boxes."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from paracount import __version__
from paracount.api.inputs import InputOptions
from paracount.api.resources import PathLike, as_list, open_backend, open_model
from paracount.api.smear_marks import read_marks
from paracount.api.smear_plan import PlannedSmear, plan_smears
from paracount.assays.malaria.default_method import DefaultMethod
from paracount.assays.malaria.findings import NON_FALCIPARUM, SPECIES_NAMES
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.published.method import CASCADE
from paracount.assays.malaria.setup import PUBLISHED, SPECIES, Setup
from paracount.assays.malaria.stains import Stains
from paracount.assays.malaria.survey import Survey, survey_picture
from paracount.engine.graph import Failure
from paracount.engine.progress import progress_bar
from paracount.engine.running import Engine, start_engine
from paracount.learning.model import Model
from paracount.learning.search import SCHEDULES, SearchSchedule
from paracount.learning.svm import AnySvm
from paracount.settings import configured
from paracount.tiling import spread_order
from paracount.training.smears import published
from paracount.training.smears.lessons import Lesson, real_lessons, simulated_lessons
from paracount.training.smears.marks import Marks, agreement_figures
from paracount.training.smears.teaching import DETECTOR, Source, judge_of, teach
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.errors import InputError
from paracount_storage.fields import COLOURS
from paracount_storage.sources import whole

Studied = TypeVar("Studied")
_FOLDS, _MOST_FIELDS, _LARGEST_FIELD_PX = 4, 1500, 70_000_000
_SIMULATED_FIELDS, _LESSONS_WANTED, _MOST_COPIES, _SCHEDULE = 500, 400, 8, replace(DETECTOR, steps=5000)
# The user's smears against the simulated ones, once they hold enough parasites to carry that weight.
_USER_WEIGHT, _ENOUGH_PARASITES, _ENOUGH_OF_A_SPECIES = 1.5, 150, 20


def train_smears(
    inputs: Any,
    *,
    boxes: PathLike | None = None,
    method: str | None = None,
    schedule: str | None = None,
    pixel_size: float | None = None,
    model: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    axes: str | None = None,
    pattern: str | None = None,
    z_plane: int | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> tuple[Model, pd.DataFrame]:
    """Learn from the fields that `boxes` names. Each folder is a patient, and is never split when testing."""
    parameters = configured(Parameters(), config, settings, pixel_size_um=pixel_size, method=method)
    if boxes is None:
        raise InputError("give the parasites' boxes with --boxes: a CSV file, a COCO file or a folder of YOLO files")
    if schedule and (schedule not in SCHEDULES or parameters.method != "published"):
        raise InputError("--schedule is quick or full, and goes with --method published")
    found = InputOptions(axes=axes, pattern=pattern, z_plane=z_plane).find_fields(as_list(inputs))
    by_key = {(field.plate, field.name): field for field in found}
    marks = read_marks(boxes, by_key, lambda key: by_key[key].shape(COLOURS))
    if not any(len(own.boxes) for own in marks.values()):
        raise InputError(f"{boxes} marks no parasite")
    keys = [key for key in by_key if key in marks]
    keys = [keys[number] for number in sorted(spread_order(len(keys))[:_MOST_FIELDS])]
    patients, start = pd.factorize(pd.Series([slide for slide, _ in keys]))[0].tolist(), open_model(model, "malaria")

    with start_engine(workers) as engine:
        backend = open_backend(device, engine.workers)
        plans = plan_smears([by_key[key] for key in keys], parameters, start, backend, engine)
        study = partial(_study, list(zip(keys, plans, strict=True)), engine, progress)
        if parameters.method == "published":
            lessons = study(
                lambda key, plan, images, survey: published.published_lesson(
                    backend, images, plan.calibration.gain, survey, marks[key]
                )
            )
            svms, figures = _learn_published(lessons, patients, SCHEDULES[schedule or "quick"], engine, backend.name)
        else:
            copies = min(_LESSONS_WANTED // len(keys), _MOST_COPIES)
            own = study(
                lambda key, plan, images, survey: real_lessons(
                    Stains.of(backend, images, plan.calibration.gain, survey),
                    plan.setup,
                    marks[key],
                    copies,
                    [keys.index(key)],
                )
            )
            svms, figures = _learn_default(
                own, patients, next(plan.setup for plan in plans if isinstance(plan, PlannedSmear)), engine
            )

    outdated = PUBLISHED if parameters.method == "published" else SPECIES
    kept = {name: svm for name, svm in start.svms.items() if not name.startswith(outdated)}
    entry = {
        "method": parameters.method,
        "paracount_version": __version__,
        "fields": len(keys),
        "patients": len(set(patients)),
    }
    history = [*start.card.get("retrained", []), entry | {"figures": json.loads(figures.to_json())}]
    return Model("malaria", kept | svms, {**start.card, "retrained": history}), figures


def _study(
    plans: Sequence[tuple[Any, PlannedSmear | Failure]],
    engine: Engine,
    progress: bool,
    lesson_of: Callable[[Any, PlannedSmear, list[Array], Survey], Studied],
) -> list[Studied]:
    def one(entry: tuple[Any, PlannedSmear | Failure]) -> Studied:
        key, plan = entry
        if isinstance(plan, Failure):
            raise InputError(f"cannot learn from field {key[1]}: {plan.cause}")
        shape = plan.field.shape(COLOURS)
        if shape[0] * shape[1] > _LARGEST_FIELD_PX:
            raise InputError(f"cannot learn from field {key[1]}: it is over 70 megapixels. Mark boxes in parts of it")
        images = plan.field.read(COLOURS, whole(shape))
        survey = survey_picture(plan.setup.backend, images, plan.calibration.gain, plan.calibration.usual_px)
        if not survey:
            raise InputError(f"cannot learn from field {key[1]}: it shows no red cells")
        advance(1)
        return lesson_of(key, plan, images, survey)

    with progress_bar(len(plans), shown=progress) as advance:
        return engine.map(one, plans)


def _learn_default(
    own: list[list[Lesson]], patients: list[int], setup: Setup, engine: Engine
) -> tuple[dict[str, AnySvm], pd.DataFrame]:
    simulated = Source(list(chain(*engine.map(partial(simulated_lessons, setup), range(_SIMULATED_FIELDS)))), 1)
    folds, marks = np.array(patients) % _FOLDS, sum((lessons[0].marks for lessons in own), Marks())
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
            found = pupil.select(lesson.candidates, lesson.features, lesson.scale)
            found, cells = found[found["score"] > 0], len(lesson.cells)
            agreements.append(
                lesson.marks.agreement(
                    found["centre"] / SUBPIXELS, found["stage"].tolist(), cells, lesson.scale.px_per_um
                )
            )
        return agreement_figures(agreements)

    final, *held_out = engine.map(fit, [None, *range(folds.max() + 1 if folds.any() else 0)])
    figures = {"starting model": examine(lambda fold: setup.model.svms)}
    figures["new model, cross-validated"] = examine(held_out.__getitem__) if held_out else {}
    return final, pd.DataFrame(figures, dtype=float)


def _learn_published(
    lessons: list[dict[str, published.StageLesson]],
    patients: list[int],
    schedule: SearchSchedule,
    engine: Engine,
    device: str,
) -> tuple[dict[str, AnySvm], pd.DataFrame]:
    svms: dict[str, AnySvm] = {}
    figures = {}
    for stage in CASCADE:
        own = [lesson[stage] for lesson in lessons]
        for species in published.learnable(own, patients):
            svms[f"{PUBLISHED}{stage}_{species}"], choice = published.fit_published(
                stage, species, own, patients, schedule, engine.map, device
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
