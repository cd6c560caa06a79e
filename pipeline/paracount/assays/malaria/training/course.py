"""Teaching either malaria method from boxes."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from paracount import __version__
from paracount.assays.malaria import Malaria
from paracount.assays.malaria.analysis import LARGEST_PICTURE_PX
from paracount.assays.malaria.calibration import measure_red_cells
from paracount.assays.malaria.counter import SmearCounter
from paracount.assays.malaria.options import SmearTraining
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.plan import SmearPlan
from paracount.assays.malaria.setup import PUBLISHED_PREFIX, SPECIES_PREFIX
from paracount.assays.malaria.training.boxes import Key, read_marks
from paracount.assays.malaria.training.courses import learn_default, learn_published
from paracount.assays.malaria.training.lessons import real_lessons, starting_finds
from paracount.assays.malaria.training.marks import MarkedSmear, Marks
from paracount.assays.malaria.training.published import published_lesson
from paracount.counter import Failure
from paracount.learning.model import Model
from paracount.learning.search import SCHEDULES
from paracount.learning.taught import card_after
from paracount.learning.trainer import announce_fitting, check_marks
from paracount.run.devices import open_backend
from paracount.run.progress import progress_bar
from paracount.run.workers import Workers, local_workers
from paracount.settings import configured
from paracount.tiling import spread_order
from paracount_storage.errors import InputError
from paracount_storage.images.fields import COLOURS
from paracount_storage.images.sources import whole

Studied = TypeVar("Studied")
_MOST_FIELDS, _LESSONS_WANTED, _MOST_COPIES = 1500, 400, 8
_MOST_CHECKED = 100


def train(inputs: list[Any], options: SmearTraining) -> tuple[Model, pd.DataFrame]:
    """Learn from the fields that `boxes` names. Each folder is a patient, and is never split when testing."""
    boxes = options.boxes
    classes = options.classes
    method = options.method
    schedule = options.schedule
    pixel_size = options.pixel_size
    config = options.config
    settings = options.settings
    parameters = configured(Parameters(), config, settings, pixel_size_um=pixel_size, method=method)
    if boxes is None:
        raise InputError("give the parasites' boxes with --boxes: a CSV file, a COCO file or a folder of YOLO files")
    if schedule and (schedule not in SCHEDULES or parameters.method != "published"):
        raise InputError("--schedule is quick or full, and goes with --method published")
    found = SmearCounter(parameters).find_fields(inputs, options).fields
    by_key = {(field.plate, field.name): field for field in found}
    marks = read_marks(boxes, by_key, lambda key: by_key[key].shape(COLOURS), classes)
    if not any(len(own.boxes) for own in marks.values()):
        raise InputError(f"{boxes} marks no parasite")
    keys = [key for key in by_key if key in marks]
    keys = [keys[number] for number in sorted(spread_order(len(keys))[:_MOST_FIELDS])]
    patients = pd.factorize(pd.Series([slide for slide, _ in keys]))[0].tolist()
    start = Malaria().open_model(options.model)

    with local_workers(options.workers) as engine:
        backend = open_backend(options.device, engine.count)
        plans = SmearCounter(parameters).calibrate(
            [by_key[key] for key in keys], start, backend, engine.mapper("calibrate")
        )
        study = partial(_study, plans=plans, keys=keys, marks=marks, engine=engine)
        checked = sorted(spread_order(len(keys))[:_MOST_CHECKED])
        check_marks(
            study(lambda smear: starting_finds(smear, "/".join(keys[smear.seed]).lstrip("/")), checked, False), options
        )
        if parameters.method == "published":
            staged = study(published_lesson, range(len(keys)), options.progress)
            announce_fitting(options)
            svms, figures = learn_published(
                staged, patients, SCHEDULES[schedule or "quick"], engine.mapper("train"), backend.name
            )
        else:
            lessons_of = partial(real_lessons, copies=min(_LESSONS_WANTED // len(keys), _MOST_COPIES))
            lessons = study(lessons_of, range(len(keys)), options.progress)
            setup = next(plan.setup for plan in plans if isinstance(plan, SmearPlan))
            announce_fitting(options)
            svms, figures = learn_default(lessons, patients, setup, engine.mapper("train"))

    outdated = PUBLISHED_PREFIX if parameters.method == "published" else SPECIES_PREFIX
    kept = {name: svm for name, svm in start.svms.items() if not name.startswith(outdated)}
    entry = {
        "method": parameters.method,
        "paracount_version": __version__,
        "fields": len(keys),
        "patients": len(set(patients)),
        "figures": json.loads(figures.to_json()),
    }
    card = card_after(start.card, entry, {key: marks[key].boxes for key in keys})
    return Model("malaria", kept | svms, card), figures


def _study(
    lesson_of: Callable[[MarkedSmear], Studied],
    numbers: Sequence[int],
    progress: bool,
    *,
    plans: Sequence[SmearPlan | Failure],
    keys: Sequence[Key],
    marks: Mapping[Key, Marks],
    engine: Workers,
) -> list[Studied]:
    def one(number: int) -> Studied:
        if isinstance(plan := plans[number], Failure):
            raise InputError(f"cannot learn from field {keys[number][1]}: {plan.cause}")
        lesson = lesson_of(read_marked(plan, marks[keys[number]], number))
        advance(1)
        return lesson

    with progress_bar(len(numbers), shown=progress) as advance:
        return engine.map("train", one, numbers)


def read_marked(plan: SmearPlan, marks: Marks, seed: int) -> MarkedSmear:
    name, shape, calibration = plan.field.name, plan.field.shape(COLOURS), plan.calibration
    if shape[0] * shape[1] > LARGEST_PICTURE_PX:
        raise InputError(f"cannot learn from field {name}: it is over 70 megapixels. Mark boxes in parts of it")
    images = plan.field.read(COLOURS, whole(shape))
    if not (survey := measure_red_cells(plan.setup.backend, images, calibration.gain, calibration.usual_px)):
        raise InputError(f"cannot learn from field {name}: it shows no red cells")
    return MarkedSmear(plan.setup, images, survey, marks, seed)
