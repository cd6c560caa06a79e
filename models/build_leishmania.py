"""Rebuild the bundled infection model, and on request one model per cross-validation fold.

    python models/build_leishmania.py DATA [--folds FOLDER] [--steps FOLDER]

models/leishmania.md is its card, and says what DATA holds.
"""

import argparse
import hashlib
import json
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import torch
from infection_images import BACKEND, FOLDS, confocal_fields, nuclei_fields
from infection_network import Batches, new_network, rounded, sample_of, simulated_samples, trained
from steps import Steps

from paracount.assays.leishmania.density import NETWORK
from paracount.assays.leishmania.nuclei import nucleus_candidates
from paracount.assays.leishmania.setup import DNA_PARASITES_SVM, HOSTS_SVM, NUCLEI_SVM, STAINED_PARASITES_SVM
from paracount.assays.leishmania.training.simulated import simulated_field
from paracount.learning.fitting import Examples, Schedule, fit_svm
from paracount.learning.model import Model
from paracount.run.processes import prepare_process

BUNDLED = Path(__file__).parents[1] / "pipeline/paracount/models/leishmania.npz"
CARD = {
    "trained_on": [
        "simulated fields",
        "2018 Data Science Bowl nuclei (BBBC038, CC0), with K. Lopuhin's fixes",
        "T. cruzi confocal fields and manual counts of Iolster and colleagues; positions model-labelled",
    ]
}
# The network: its simulated fields, the copies of each real image, and its steps before and after it meets those.
NETWORK_FIELDS, CONFOCAL_COPIES, NUCLEI_COPIES, FIRST_STEPS, LATER_STEPS = 2800, 40, 8, 12000, 3000
# The shares of simulated, confocal and uninfected images in the later steps.
SHARES = 0.58, 0.32, 0.1
SVM_FIELDS, SVM_COPIES = 600, 8
# By SVM, the weight of the confocal and of the uninfected images' examples, where the simulated fields have 1.
WEIGHTS = {NUCLEI_SVM: (0, 0.7), HOSTS_SVM: (0, 1.2), DNA_PARASITES_SVM: (1.5, 0.3), STAINED_PARASITES_SVM: (1.5, 0)}
SCHEDULE = Schedule(steps=12000, jitter=0.12)


def cropped(field, rng):
    """So that the edge leaves slivers of nuclei. The points no longer fit."""
    margin = rng.integers(1, 20)
    inner = np.s_[margin:-margin, margin:-margin]
    return replace(field, images=[image[inner].copy() for image in field.images], nuclei=field.nuclei[inner])


class Build(Steps):
    def simulated_samples(self):
        return self.kept("samples", lambda: [one for seed in range(NETWORK_FIELDS) for one in simulated_samples(seed)])

    def simulated_fields(self):
        def field(seed):
            return simulated_field(seed).degraded(np.random.default_rng([seed, 7]))

        return self.kept("fields", lambda: list(map(field, range(NETWORK_FIELDS, NETWORK_FIELDS + SVM_FIELDS))))

    def first_network(self):
        """It has seen only simulated fields, so every fold can start from it."""
        network = new_network()
        weights = self.kept(
            "first", lambda: trained(network, Batches([(self.simulated_samples(), 1)]), FIRST_STEPS, 0.003).state_dict()
        )
        network.load_state_dict(weights)
        return network

    def nuclei_svm(self, fold):
        real = [], [one for one in nuclei_fields(self.data) if one.fold != fold]
        return self.kept(f"nuclei-{fold}", lambda: self.fitted(NUCLEI_SVM, Model("leishmania", {}, CARD), real))

    def confocal(self):
        def labeller():
            model = Model("leishmania", {NUCLEI_SVM: self.nuclei_svm(None)}, CARD)
            for name in (DNA_PARASITES_SVM, STAINED_PARASITES_SVM):
                model.svms[name] = self.fitted(name, model, ([], []))
            return model

        return self.kept("confocal", lambda: confocal_fields(self.data, self.kept("labeller", labeller)))

    def real_fields(self, fold):
        return [[one for one in fields if one.fold != fold] for fields in (self.confocal(), nuclei_fields(self.data))]

    def network(self, fold):
        def tuned():
            rng, (confocal, uninfected) = np.random.default_rng(8), self.real_fields(fold)
            samples = [
                self.simulated_samples(),
                [sample_of(one.labelled, rng, every_nucleus=False) for one in confocal for _ in range(CONFOCAL_COPIES)],
                [sample_of(one.labelled, rng) for one in uninfected for _ in range(NUCLEI_COPIES)],
            ]
            batches = Batches(list(zip(samples, SHARES, strict=True)))
            return rounded(trained(self.first_network(), batches, LATER_STEPS, 0.0012), batches)

        return self.kept(f"network-{fold}", tuned)

    def model(self, fold):
        """Trained without that fold. Fold None is trained on everything."""
        model = Model("leishmania", {NUCLEI_SVM: self.nuclei_svm(fold)}, CARD, {NETWORK: self.network(fold)})
        for name in (HOSTS_SVM, DNA_PARASITES_SVM, STAINED_PARASITES_SVM):
            model.svms[name] = self.kept(
                f"{name}-{fold}", lambda name=name: self.fitted(name, model, self.real_fields(fold))
            )
        return model

    def fitted(self, name, model, real_fields):
        rng, parts, names = np.random.default_rng(9), [], []

        def examples(field):
            field = cropped(field, rng) if name == HOSTS_SVM else field
            stained = name == STAINED_PARASITES_SVM or (
                name == HOSTS_SVM and len(field.images) > 1 and rng.random() < 0.4
            )
            setup, channels = field.uploaded(BACKEND, model, rng, stained=stained)
            if name in (NUCLEI_SVM, HOSTS_SVM):
                names[:] = names or nucleus_candidates(channels.dna, setup.nucleus_scale, channels.view).feature_names
                return field.nucleus_examples(setup, channels)
            names[:] = names or setup.parasite_candidates(channels, setup.find_nuclei(channels)).feature_names
            return field.parasite_examples(setup, channels).thinned(rng)

        parts.append(Examples.joined(list(map(examples, self.simulated_fields()))).with_total_weight(1))
        for fields, weight in zip(real_fields, WEIGHTS[name], strict=True):
            if fields and weight:
                copies = (
                    one.labelled.degraded(rng) if copy > 1 else one.labelled
                    for one in fields
                    for copy in range(SVM_COPIES)
                )
                parts.append(Examples.joined(list(map(examples, copies))).with_total_weight(weight))
        return fit_svm(names, Examples.joined(parts), SCHEDULE)

    def save(self, fold, path):
        prepare_process()
        torch.set_num_threads(1)
        model = self.model(fold)
        with path.open("wb") as file:
            model.save(file)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", type=Path, help="write the folds' models here, for benchmarks/accuracy.py")
    parser.add_argument("--steps", type=Path, default=Path("build/leishmania-steps"), help="delete it to start afresh")
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED)
    options = parser.parse_args()
    build = Build(options.data, options.steps)
    build.save(None, options.output)
    if options.folds:
        options.folds.mkdir(parents=True, exist_ok=True)
        held_out = {
            hashlib.sha256(one.file.read_bytes()).hexdigest(): one.fold
            for fields in build.real_fields(None)
            for one in fields
        }
        (options.folds / "held_out.json").write_text(json.dumps(held_out))
        joblib.Parallel(2)(joblib.delayed(build.save)(fold, options.folds / f"{fold}.npz") for fold in range(FOLDS))


if __name__ == "__main__":
    main()
