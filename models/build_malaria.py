"""Rebuild the bundled malaria model. models/malaria.md says what it learns from, and how DATA is laid out."""

import argparse
import hashlib
import json
import multiprocessing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from paracount.assays.malaria.cells import cell_candidates
from paracount.assays.malaria.counter import SmearCounter
from paracount.assays.malaria.default_method import propose_candidates
from paracount.assays.malaria.features import prefilter_features
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.published.method import CASCADE
from paracount.assays.malaria.setup import CELLS_SVM, PREFILTER_SVM, PUBLISHED_PREFIX, Calibration, Setup, scored_cells
from paracount.assays.malaria.training.boxes import marks_of
from paracount.assays.malaria.training.classifiers import DETECTOR, Source, fit_classifiers, representatives, scorer_of
from paracount.assays.malaria.training.marks import Marks
from paracount.assays.malaria.training.published import fit_published, learnable, published_examples
from paracount.assays.malaria.training.samples import real_samples, simulated_samples, simulated_smear
from paracount.assays.malaria.training.steps import read_marked
from paracount.learning.fitting import Examples, Schedule, fit_svm
from paracount.learning.model import Model
from paracount.learning.search import SCHEDULES
from paracount.run.workers import local_workers
from paracount_kernels.devices import select_backend
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.annotations.boxes import read_boxes
from paracount_storage.annotations.points import by_field
from paracount_storage.images.discovery import find_fields
from paracount_storage.images.fields import COLOURS, Field

BUNDLED = Path(__file__).parents[1] / "pipeline/paracount/models/malaria.npz"
BACKEND = select_backend("cpu")
FOLDS, FIRST_SIMULATED, SIMULATED, SIMULATED_WEIGHT = 4, 500, 1500, 0.7
# By laboratory: its weight beside the simulator's, and the restained copies of each field.
LABORATORIES = {"iml": (0.5, 1), "md2019": (0.4, 5), "mpidb": (0.3, 8), "phone": (0.2, 6), "uninfected": (0.15, 3)}
CARD = {
    "trained_on": [
        "simulated smears",
        "IML-Malaria (Arshad, Ali, Hassan, Chen, Imran, Rasul and Sultani)",
        "P. falciparum life stages (Abbas and Dijkstra; CC BY 4.0)",
        "MP-IDB (Loddo, Di Ruberto, Kocher and Prod'Hom; MIT)",
        "smartphone thin smears, courtesy of the U.S. National Library of Medicine",
        "BCCD and Chula-RBC-12 (MIT)",
    ]
}


@dataclass(frozen=True)
class RealSmear:
    laboratory: str
    patient: int
    file: Path
    field: Field
    marks: Marks

    @property
    def fold(self):
        return self.patient % FOLDS

    def left_out_of(self, fold):
        return fold in (self.fold, self.laboratory)


_tasks = []


def _run_task(item):
    return _tasks[-1](item)


def in_parallel(function, items):
    """The simulator and the fits hold the GIL, so threads would not do. Forked workers share the samples."""
    _tasks.append(function)
    with multiprocessing.get_context("fork").Pool() as processes:
        return processes.map(_run_task, items, 1)


def read_smears(data):
    smears, patients = [], {}
    for name in LABORATORIES:
        folder = data / "smears" / name
        fields = {field.name: field for field in find_fields([folder / "images"])}
        listed = pd.read_csv(folder / "images.csv", dtype=str).sort_values(["group", "image"])
        marked = len(pd.read_csv(folder / "annotations.csv")) > 0
        boxes = by_field(read_boxes(folder / "annotations.csv"), [("", key) for key in fields]) if marked else {}
        for row in listed.itertuples():
            field = replace(fields[Path(row.image).stem], plate=f"{name}/{row.group}")
            marks = marks_of(boxes.get(("", field.name), []), field.shape(COLOURS))
            patient = patients.setdefault(field.plate, len(patients))
            smears.append(RealSmear(name, patient, folder / "images" / row.image, field, marks))
    return smears


def cell_examples(smear):
    stains, _, cells = smear
    candidates = cell_candidates(stains)
    distances = KDTree(cells).query(candidates.table["centre"] / SUBPIXELS)[0] / stains.scale.diameter_px
    clear = (distances < 0.17) | (distances > 0.3)
    return candidates.feature_names, Examples(candidates.matrix[clear], distances[clear] < 0.17, np.ones(clear.sum()))


def prefilter_examples(model, smear):
    stains, marks, _ = smear
    candidates = propose_candidates(stains, scored_cells(stains, model))
    features, points = prefilter_features(stains, candidates), candidates["centre"] / SUBPIXELS
    accept = np.zeros(len(candidates), bool)
    for box, stage in zip(marks.boxes, marks.stages, strict=True):
        accept[representatives(candidates, points, box, stage != "ring", None)] = True
    kept = accept | ~marks.near(points, stains.scale.px_per_um)
    # The prefilter must lose next to nothing, so parasites count far more than they occur.
    examples = Examples(features.matrix[kept], accept[kept], np.where(accept[kept], 25.0, 1.0))
    return features.names, examples.thinned(np.random.default_rng(0))


def simulated_model():
    """It has seen no real smear, so every fold can start from it."""

    def fitted(examples_of, seeds, schedule):
        parts = in_parallel(lambda seed: (smear := simulated_smear(BACKEND, seed)) and examples_of(smear), seeds)
        names, examples = zip(*filter(None, parts), strict=True)
        return fit_svm(names[0], Examples.joined(examples), schedule)

    model = Model("malaria", {}, CARD)
    model.svms[CELLS_SVM] = fitted(cell_examples, range(FIRST_SIMULATED), Schedule(vectors=96, dimensions=24))
    schedule = Schedule(vectors=48, dimensions=16, steps=6000)
    model.svms[PREFILTER_SVM] = fitted(partial(prefilter_examples, model), range(FIRST_SIMULATED), schedule)
    setup = Setup(BACKEND, model, Parameters(), Calibration(0.1, "estimate", 256, None))
    samples = list(chain(*in_parallel(partial(simulated_samples, setup), range(FIRST_SIMULATED))))
    model.svms.update(fit_classifiers([Source(samples, 1)], None, BACKEND, (), replace(DETECTOR, steps=4000)))
    return setup


def collect(smear, plan, number):
    """The smear's samples for the default method, and its examples for the published one."""
    marked = read_marked(plan, smear.marks, number)
    return real_samples(marked, LABORATORIES[smear.laboratory][1]), published_examples(marked)


def gather(data, mapper):
    setup, smears = simulated_model(), read_smears(data)
    plans = SmearCounter(setup.parameters).calibrate([smear.field for smear in smears], setup.model, BACKEND, mapper)
    collected = in_parallel(lambda number: collect(smears[number], plans[number], number), range(len(smears)))
    simulated = in_parallel(partial(simulated_samples, setup), range(FIRST_SIMULATED, FIRST_SIMULATED + SIMULATED))
    return setup.model, Source(list(chain(*simulated)), SIMULATED_WEIGHT), list(zip(smears, collected, strict=True))


def default_svms(start, simulated, real, fold):
    sources = [simulated]
    for name, (weight, _) in LABORATORIES.items():
        kept = [samples for smear, (samples, _) in real if smear.laboratory == name and not smear.left_out_of(fold)]
        sources.append(Source(list(chain(*kept)), weight))
    return fit_classifiers(sources, scorer_of(start.svms, BACKEND), BACKEND)


def published_svms(real, fold):
    kept = [(published, smear.patient) for smear, (_, published) in real if not smear.left_out_of(fold)]
    svms, patients = {}, [patient for _, patient in kept]
    for stage in CASCADE:
        examples = [published[stage] for published, _ in kept]
        for species in learnable(examples, patients):
            svm, choice = fit_published(stage, species, examples, patients, SCHEDULES["quick"])
            svms[f"{PUBLISHED_PREFIX}{stage}_{species}"] = svm
            if fold is None:
                print(
                    species,
                    stage,
                    f"gamma={choice.gamma:.2g} C={choice.cost:.2g}",
                    pd.Series(choice.metrics).round(1).to_dict(),
                )
        if fold is None:
            print(stage, "segmented", sum(one.segmented for one in examples), "of", sum(one.marked for one in examples))
    return svms


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", type=Path, help="write the folds' models here, for benchmarks/accuracy.py")
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED)
    options = parser.parse_args()
    with local_workers() as workers:
        mapper = workers.mapper("train")
        start, simulated, real = gather(options.data, mapper)
        paths = {None: options.output}
        if options.folds:
            for kind, folds in (("patients", range(FOLDS)), ("laboratories", LABORATORIES)):
                (options.folds / kind).mkdir(parents=True, exist_ok=True)
                paths |= {fold: options.folds / kind / f"{fold}.npz" for fold in folds}
                held_out = {
                    hashlib.sha256(smear.file.read_bytes()).hexdigest(): next(filter(smear.left_out_of, folds))
                    for smear, _ in real
                }
                (options.folds / kind / "held_out.json").write_text(json.dumps(held_out))

        def build(fold):
            svms = {**start.svms, **default_svms(start, simulated, real, fold), **published_svms(real, fold)}
            with paths[fold].open("wb") as file:
                Model("malaria", svms, CARD).save(file)

        in_parallel(build, paths)


if __name__ == "__main__":
    main()
