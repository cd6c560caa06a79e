"""Rebuild the bundled malaria model, and on request one model per cross-validation fold.

    python models/build_malaria.py DATA [--folds FOLDER] [--steps FOLDER]

models/malaria.md is its card, and says what DATA holds.
"""

import argparse
import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path

import joblib
import numpy as np
import torch
from smear_batches import Batches, Source
from smear_cells import cell_examples, host_examples, prefilter_examples
from smear_images import FOLDS, Origin, read_crops, read_smears
from smear_network import deciding_svms, described_patches, pretrained_network, rounded, trained
from smear_patches import Picture, spots_of
from steps import Steps

from paracount.assays.malaria.counter import SmearCounter
from paracount.assays.malaria.findings import NON_FALCIPARUM, SPECIES_NAMES
from paracount.assays.malaria.parameters import Parameters
from paracount.assays.malaria.published.method import CASCADE
from paracount.assays.malaria.second_look import NETWORK
from paracount.assays.malaria.setup import (
    CELLS_SVM,
    FIRST_LOOK_SVMS,
    PREFILTER_SVM,
    PUBLISHED_PREFIX,
    Calibration,
    Setup,
)
from paracount.assays.malaria.stains import Stains
from paracount.assays.malaria.training import classifiers
from paracount.assays.malaria.training.published import fit_published, learnable, published_examples
from paracount.assays.malaria.training.samples import real_samples, sample_of, simulated_samples, simulated_smear
from paracount.assays.malaria.training.steps import read_marked
from paracount.learning.fitting import Examples, Schedule, fit_svm
from paracount.learning.model import Model
from paracount.learning.search import SCHEDULES
from paracount.run.processes import prepare_process
from paracount_kernels.devices import select_backend

BUNDLED = Path(__file__).parents[1] / "pipeline/paracount/models/malaria.npz"
BACKEND = select_backend("cpu")
CARD = {
    "pretrained": "ResNet-18 (He and colleagues), ImageNet weights timm/resnet18.a1_in1k (Wightman; Apache 2.0)",
    "trained_on": [
        "simulated smears",
        "IML-Malaria (Arshad, Ali, Hassan, Chen, Imran, Rasul and Sultani)",
        "P. falciparum life stages (Abbas and Dijkstra; CC BY 4.0)",
        "MP-IDB (Loddo, Di Ruberto, Kocher and Prod'Hom; MIT)",
        "smartphone thin smears and their cells, courtesy of the U.S. National Library of Medicine",
        "BCCD, Chula-RBC-12 and TXL-PBC (MIT)",
    ],
}
FIRST_SEEDS, LATER_SEEDS = range(500), range(500, 1600)
# By laboratory: its share of the network's patches, and the noise of its labels.
LABORATORIES = {
    "simulated": (0.16, 0.01),
    "iml": (0.17, 0.08),
    "md2019": (0.15, 0.04),
    "mpidb": (0.12, 0.04),
    "phone": (0.08, 0.04),
    "chula": (0.09, 0.003),
    "bccd": (0.03, 0.003),
    "pbc": (0.05, 0.003),
    "raabin": (0.04, 0.003),
}
STEPS, RATE = 3000, 6e-4
# Beside the simulated red cells, which weigh 1.
REAL_CELLS_WEIGHT, HOSTS_WEIGHT = 0.4, 0.04


@dataclass
class Collected:
    """What one smear gives. `cells` are the names of the red cells' features, and their examples."""

    origin: Origin
    picture: Picture
    sample: object
    step: int
    cells: tuple


def setup_of(model):
    return Setup(BACKEND, model, Parameters(), Calibration(0.1, "estimate", 256, None))


def collected(origin, model, stains, marks, *cell_marks):
    sample = sample_of(stains, setup_of(model), marks, np.ones(len(marks.boxes)), simulated=len(cell_marks) == 1)
    step = stains.densities.step
    picture = Picture.of(np.dstack(stains.densities.colours), step, stains.red_cells.colour, sample.labels)
    return Collected(origin, picture, sample, step, cell_examples(stains, *cell_marks))


def simulated_smears(seeds):
    return filter(None, (simulated_smear(BACKEND, seed) for seed in seeds))


def fitted(parts, schedule):
    names, examples = zip(*parts, strict=True)
    return fit_svm(names[0], Examples.joined(examples), schedule)


class Build(Steps):
    @cached_property
    def smears(self):
        return read_smears(self.data)

    def marked(self, chosen=lambda smear: True):
        """Pairs of a smear and its pixels."""
        smears = list(filter(chosen, self.smears))
        fields, in_turn = [smear.field for smear in smears], lambda function, items: list(map(function, items))
        plans = SmearCounter(Parameters()).calibrate(fields, self.proposals, BACKEND, in_turn)
        return ((smear, read_marked(plan, smear.marks, 0)) for smear, plan in zip(smears, plans, strict=True))

    @cached_property
    def proposals(self):
        """The model that proposes cells and candidates. It has seen no real smear, so every fold can use it."""

        def make():
            cells = [cell_examples(stains, centres) for stains, _, centres in simulated_smears(FIRST_SEEDS)]
            model = Model("malaria", {CELLS_SVM: fitted(cells, Schedule(vectors=96, dimensions=24))}, CARD)
            parts = [prefilter_examples(model, stains, marks) for stains, marks, _ in simulated_smears(FIRST_SEEDS)]
            model.svms[PREFILTER_SVM] = fitted(parts, Schedule(vectors=48, dimensions=16, steps=6000))
            return model

        return self.kept("proposals", make)

    @cached_property
    def simulated(self):
        smears = simulated_smears(LATER_SEEDS)
        return self.kept("simulated", lambda: [collected(Origin("simulated"), self.proposals, *one) for one in smears])

    @cached_property
    def real(self):
        def one(smear, marked):
            stains = Stains.of(BACKEND, marked.images, marked.red_cells)
            return collected(smear.origin, self.proposals, stains, smear.marks, smear.red_cells, smear.other_cells)

        return self.kept("real", lambda: [one(*pair) for pair in self.marked()])

    @cached_property
    def first_look(self):
        """It has seen no real smear either, so it is no surer of those that the network learns from than of others."""

        def make():
            sources = [classifiers.Source([one.sample for one in self.simulated], 1)]
            return classifiers.fit_detectors(sources, None, BACKEND, replace(classifiers.DETECTOR, steps=8000))

        return self.kept("first_look", make)

    def sources(self, fold):
        """The smears and the crops that the fold's network learns from."""
        sources, scorer = [], classifiers.scorer_of(self.first_look, BACKEND)
        for name, (share, noise) in LABORATORIES.items():
            smears = [one for one in self.simulated + self.real if one.origin.laboratory == name]
            if smears := [one for one in smears if not one.origin.left_out_of(fold)]:
                parts = [
                    spots_of(one.sample, scorer(one.sample.candidates.matrix), one.step, one.picture.levels.shape[:2])
                    for one in smears
                ]
                spots = np.concatenate(parts)
                spots["picture"] = np.repeat(np.arange(len(parts)), list(map(len, parts)))
                sources.append(Source([one.picture for one in smears], spots, share, noise, name in ("pbc", "raabin")))
        crops = [
            one
            for one in self.kept("crops", lambda: read_crops(self.data, self.smears))
            if not one.origin.left_out_of(fold)
        ]
        # There are fifteen times as many of the phone's, and they are drawn three times as often.
        kinds = ([one for one in crops if one.origin.laboratory == name] for name in ("mpidb", *["phone"] * 3))
        return sources, list(filter(None, kinds))

    def second_look(self, fold):
        """The network in whole numbers, and the SVMs that take its features. The bundled one trains twice as long."""

        def make():
            batches = Batches(*self.sources(fold), seed=0)
            network = rounded(trained(pretrained_network(), batches, STEPS if fold else 2 * STEPS, RATE), batches)
            return network, deciding_svms(network, *described_patches(network, BACKEND, batches))

        return self.kept(f"second_look-{fold}", make)

    @cached_property
    def hosts(self):
        def one(smear, marked):
            stains = Stains.of(BACKEND, marked.images, marked.red_cells)
            return smear.origin, host_examples(self.proposals, stains, smear.marks)

        return self.kept("hosts", lambda: [one(*pair) for pair in self.marked(lambda smear: len(smear.marks.boxes))])

    def cells_svm(self, fold):
        def make():
            real = [one for one in self.real if not one.origin.left_out_of(fold)]
            parts = [(Examples.joined([one.cells[1] for one in self.simulated]), 1)]
            hosts = [examples for origin, examples in self.hosts if not origin.left_out_of(fold)]
            parts.append((Examples.joined(hosts), HOSTS_WEIGHT))
            for name in (names := {one.origin.laboratory for one in real if len(one.cells[1].accept)}):
                examples = Examples.joined([one.cells[1] for one in real if one.origin.laboratory == name])
                parts.append((examples, REAL_CELLS_WEIGHT / len(names)))
            examples = Examples.joined([part.with_total_weight(weight) for part, weight in parts])
            return fit_svm(self.simulated[0].cells[0], examples, Schedule(vectors=96, dimensions=24))

        return self.kept(f"cells-{fold}", make)

    def detector(self, fold):
        network, svms = self.second_look(fold)
        first_look = dict(zip(FIRST_LOOK_SVMS, self.first_look.values(), strict=True))
        svms = {**self.proposals.svms, CELLS_SVM: self.cells_svm(fold), **first_look, **svms}
        return Model("malaria", svms, CARD, {NETWORK: network})

    def species_svms(self):
        """Every fold has the same, since species are tested only on a source that no model learns from."""

        def make():
            setup = setup_of(self.detector(None))
            simulated = [one for seed in FIRST_SEEDS for one in simulated_samples(setup, seed)]
            real = [
                real_samples(replace(marked, setup=setup), 0)[0]
                for _, marked in self.marked(lambda smear: len(smear.marks.boxes))
            ]
            sources = [classifiers.Source(simulated, 1), classifiers.Source(real, 1)]
            return classifiers.fit_species(sources, (SPECIES_NAMES[0], NON_FALCIPARUM), BACKEND.name)

        return self.kept("species", make)

    def published_svms(self, fold):
        def examples():
            marked = self.marked(lambda smear: smear.file.parts[-3] not in ("leukocytes", "anaemias"))
            return [(smear.origin, smear.field.plate, published_examples(one)) for smear, one in marked]

        def make():
            kept = [one for one in self.kept("published", examples) if not one[0].left_out_of(fold)]
            svms, patients = {}, np.unique([plate for _, plate, _ in kept], return_inverse=True)[1].tolist()
            for stage in CASCADE:
                smears = [by_stage[stage] for *_, by_stage in kept]
                print(stage, "segmented", sum(one.segmented for one in smears), "of", sum(one.marked for one in smears))
                for species in learnable(smears, patients):
                    svm, choice = fit_published(stage, species, smears, patients, SCHEDULES["quick"])
                    svms[f"{PUBLISHED_PREFIX}{stage}_{species}"] = svm
                    print(species, stage, choice)
            return svms

        return self.kept(f"published-{fold}", make)

    def save(self, fold, path):
        """Fold None is trained on everything."""
        prepare_process()
        torch.set_num_threads(1)
        model = self.detector(fold)
        model.svms.update(self.species_svms() | self.published_svms(fold))
        with path.open("wb") as file:
            model.save(file)

    def save_held_out(self, folder):
        """The same four models serve to test new patients and new laboratories."""
        for kind, fold_of in (("patients", attrgetter("patient_fold")), ("laboratories", attrgetter("fold"))):
            digests = {hashlib.sha256(one.file.read_bytes()).hexdigest(): fold_of(one.origin) for one in self.smears}
            (folder / kind).mkdir(parents=True, exist_ok=True)
            (folder / kind / "held_out.json").write_text(
                json.dumps({key: f"../{fold}" for key, fold in digests.items() if fold})
            )


def save_fold(data, steps, fold, path):
    Build(data, steps).save(fold, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", type=Path, help="write the folds' models here, for benchmarks/accuracy.py")
    parser.add_argument("--steps", type=Path, default=Path("build/malaria-steps"), help="delete it to start afresh")
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED)
    options = parser.parse_args()
    save_fold(options.data, options.steps, None, options.output)
    if options.folds:
        Build(options.data, options.steps).save_held_out(options.folds)
        jobs = [(options.data, options.steps, fold, options.folds / f"{fold}.npz") for fold in FOLDS]
        joblib.Parallel(2)(joblib.delayed(save_fold)(*job) for job in jobs)


if __name__ == "__main__":
    main()
