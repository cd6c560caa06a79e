"""Rebuild the bundled infection model, and on request one model per cross-validation fold.

    python models/build_leishmania.py DATA [--folds FOLDER]

models/leishmania.md is its card, and says what DATA holds.
"""

import argparse
import hashlib
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from paracount.assays.leishmania.calibration import ASSUMED_NUCLEUS_UM, calibrate, measure_nuclei
from paracount.assays.leishmania.cell_bodies import CellBodyScale, grow_cell_bodies
from paracount.assays.leishmania.channels import Channel, Range
from paracount.assays.leishmania.nuclei import NucleusScale, nucleus_candidates
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.parasites import ParasiteScale, select_parasites
from paracount.assays.leishmania.setup import DNA_PARASITES_SVM, NUCLEI_SVM, STAINED_PARASITES_SVM, Setup, Staining
from paracount.assays.leishmania.training.examples import nucleus_examples, parasite_examples
from paracount.assays.leishmania.training.simulated import (
    SCALE_SPREAD,
    candidates_of,
    simulated_nuclei,
    simulated_parasites,
)
from paracount.learning.fitting import Examples, Schedule, fit_svm
from paracount.learning.model import Model
from paracount.run.workers import local_workers
from paracount_kernels.devices import select_backend
from paracount_kernels.grids import SUBPIXELS, containing_pixels

BUNDLED = Path(__file__).parents[1] / "pipeline/paracount/models/leishmania.npz"
BACKEND = select_backend("cpu")
FOLDS, SIMULATED_FIELDS, COPIES = 4, 1000, 6
CONFOCAL_PIXEL_UM = 0.359
PARASITE_SVMS = {False: DNA_PARASITES_SVM, True: STAINED_PARASITES_SVM}
# The weight of each source of examples, where the simulated fields have 1.
REAL_NUCLEI_WEIGHT, UNINFECTED_WEIGHT = 0.7, 0.15
# By whether there is a stain. More would make the stained SVM miss parasites whose DNA cannot be seen.
CONFOCAL_WEIGHTS = {False: 3.0, True: 1.5}
SCHEDULE = Schedule(steps=12000, jitter=0.14)


@dataclass
class RealField:
    """`truth` is a label image of the nuclei, or the manual count of parasites."""

    file: Path
    group: str
    fold: int
    images: list
    truth: object


def read_nuclei(data):
    folder = data / "fluorescence/nuclei"
    return [
        RealField(file, file.stem, number % FOLDS, [np.array(Image.open(file))[..., 0]], np.array(Image.open(mask)))
        for number, mask in enumerate(sorted((folder / "masks").iterdir()))
        for file in [folder / "images" / mask.name]
    ]


def read_confocal(data):
    folder, fields = data / "fluorescence/tcruzi-confocal", []
    for number, row in enumerate(pd.read_csv(folder / "counts.csv").itertuples()):
        files = [folder / f"images/{row.image}_ch0{channel}.tif" for channel in range(3)]
        # Dm-THP1-3 and Dm-THP1-4 show the same cells.
        fold = fields[-1].fold if row.image == "Dm-THP1-4" else number % FOLDS
        fields.append(
            RealField(files[0], row.image.rsplit("-", 1)[0], fold, list(map(tifffile.imread, files)), row.parasites)
        )
    return fields


def degraded(rng, image, zoom, blur, noise):
    """As another microscope might have seen it."""
    image = cv2.GaussianBlur(image.astype(np.float32), (0, 0), blur) if blur else image.astype(np.float32)
    size = [round(side * zoom) for side in image.shape[::-1]]
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    image = image + noise * np.sqrt(np.maximum(image, 0) + 1) * rng.standard_normal(image.shape)
    return np.rint(4 * image + 200).clip(0, 65535).astype(np.uint16)


def true_diameter(labels):
    diameters = 2 * np.sqrt(np.bincount(labels.ravel())[1:] / np.pi)
    return np.average(diameters, weights=diameters)


def real_nuclei(field, seed):
    rng, parts = np.random.default_rng([seed, 3]), []
    for copy in range(COPIES):
        image, labels = (np.rot90(array, copy) for array in (field.images[0], field.truth.astype(np.uint16)))
        if copy >= COPIES // 2:
            image = degraded(rng, image, rng.uniform(0.8, 1.3), 0, rng.uniform(0.05, 0.3))
            labels = cv2.resize(labels, image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        scale = NucleusScale(true_diameter(labels) * rng.lognormal(-0.05, SCALE_SPREAD))
        parts.append(nucleus_examples(nucleus_candidates(Channel.whole(BACKEND, image), scale), labels))
    return Examples.joined(parts)


def uninfected(model, field):
    diameter = true_diameter(field.truth)
    pixel_um = ASSUMED_NUCLEUS_UM / diameter
    candidates = candidates_of(BACKEND, model, field.images[0], None, pixel_um, diameter)
    return parasite_examples(candidates, ParasiteScale(pixel_um), np.empty((0, 2), np.int64))


def locate_counted(labeller, field, calibration):
    """Positions for a field's manual count: of the spots on the parasite stain, as many of the best as were counted.

    The other spots come second. Many are real parasites too faint in the DNA channel to have been counted.
    """
    dna, stain, _ = field.images
    both, alone = (
        candidates_of(BACKEND, labeller, dna, image, CONFOCAL_PIXEL_UM, calibration.nucleus_diameter_px)
        for image in (stain, None)
    )
    with_stain = both.scores(labeller.svms[STAINED_PARASITES_SVM], BACKEND)
    by_position = dict(
        zip(map(tuple, alone.table["centre"]), alone.scores(labeller.svms[DNA_PARASITES_SVM], BACKEND), strict=True)
    )
    in_dna = np.array([-2 if row["in_stain"] else by_position.get(tuple(row["centre"]), -2) for row in both.table])
    smooth = cv2.GaussianBlur(stain.astype(np.float32), (0, 0), 1.5)
    level = smooth[tuple(containing_pixels(both.table["centre"]).T)] - np.median(smooth)
    typical = np.median(np.sort(level)[::-1][: 2 * max(field.truth, 1)])
    plausible = (level > 0.2 * typical) & ((with_stain > -0.8) | (in_dna > -0.5))
    scores = np.where(plausible, 3 + 0.6 * in_dna.clip(-2, 2) + 0.4 * with_stain.clip(-2, 2), -1)
    spots = select_parasites(both.with_scores(scores).table, ParasiteScale(CONFOCAL_PIXEL_UM))
    spots = spots[np.argsort(-spots["score"])]

    setup = Setup(BACKEND, labeller, Parameters(), Staining(1, 2), calibration)
    channels, scale = setup.upload(field.images, list(map(Range.of, field.images))), CellBodyScale(setup)
    cell_labels = grow_cell_bodies(channels, setup.find_nuclei(channels.dna), spots, scale)
    in_cells = cell_labels[tuple(containing_pixels(spots["centre"], scale.step).T)] > 0
    counted = (np.cumsum(in_cells) <= field.truth) & (field.truth > 0)
    return spots["centre"][counted], spots["centre"][~counted]


def confocal(labeller, field, calibration, seed):
    """Examples for the DNA-only and for the stained SVM."""
    rng, located = np.random.default_rng([seed, 4]), locate_counted(labeller, field, calibration)
    parts = {False: [], True: []}
    for copy in range(COPIES):
        images, zoom, pixel_um = field.images[:2], 1.0, CONFOCAL_PIXEL_UM
        if copy:
            zoom, blur = rng.uniform(0.6, 1), rng.uniform(0.4, 0.9) * (rng.random() < 0.3)
            images = [degraded(rng, image, zoom, blur, rng.uniform(0, 0.6)) for image in images]
            pixel_um *= rng.lognormal(0, SCALE_SPREAD / 2) / zoom
        counted, rest = (np.rint((spots + SUBPIXELS / 2) * zoom - SUBPIXELS / 2).astype(np.int64) for spots in located)
        for stained, found in parts.items():
            stain, diameter = images[1] if stained else None, calibration.nucleus_diameter_px * zoom
            candidates = candidates_of(BACKEND, labeller, images[0], stain, pixel_um, diameter)
            examples = parasite_examples(candidates, ParasiteScale(pixel_um), counted, None if stained else rest)
            found.append(examples.thinned(rng))
    return {stained: Examples.joined(found) for stained, found in parts.items()}


def build(data, folds, mapper):
    """A model for each of `folds`, trained without that fold. Fold None is trained on everything."""
    nuclei_fields, confocal_fields = read_nuclei(data), read_confocal(data)
    blank = np.zeros((64, 64), np.uint8)

    def fit(names, simulated, sources, fold):
        parts = [simulated.with_total_weight(1)]
        for fields, examples, weight in sources:
            kept = [part for field, part in zip(fields, examples, strict=True) if field.fold != fold]
            parts.append(Examples.joined(kept).with_total_weight(weight))
        return fit_svm(names, Examples.joined(parts), SCHEDULE)

    names = nucleus_candidates(Channel.whole(BACKEND, blank), NucleusScale(20)).feature_names
    simulated = Examples.joined(mapper(partial(simulated_nuclei, BACKEND), range(SIMULATED_FIELDS)))
    real = mapper(lambda entry: real_nuclei(entry[1], entry[0]), enumerate(nuclei_fields))
    fitted = mapper(partial(fit, names, simulated, [(nuclei_fields, real, REAL_NUCLEI_WEIGHT)]), folds)
    svms = {fold: {NUCLEI_SVM: svm} for fold, svm in zip(folds, fitted, strict=True)}

    # The labelling model has seen no confocal field, so a field's labels owe nothing to the others' counts.
    labeller = Model("leishmania", dict(svms[None]), {})
    names, simulated = {}, {}
    for stained, key in PARASITE_SVMS.items():
        names[stained] = candidates_of(BACKEND, labeller, blank, blank if stained else None, 0.5, 20).feature_names
        examples = partial(simulated_parasites, BACKEND, labeller, stained=stained)
        simulated[stained] = Examples.joined(mapper(examples, range(SIMULATED_FIELDS)))
        labeller.svms[key] = fit(names[stained], simulated[stained], [], None)

    diameters = {field.group: [] for field in confocal_fields}
    for field in confocal_fields:
        diameters[field.group].append(measure_nuclei(field.images[0], CONFOCAL_PIXEL_UM, BACKEND, labeller))
    calibrations = {group: calibrate(found, CONFOCAL_PIXEL_UM, Parameters()) for group, found in diameters.items()}
    counted = mapper(
        lambda entry: confocal(labeller, entry[1], calibrations[entry[1].group], entry[0]), enumerate(confocal_fields)
    )
    # Parasites could not be seen at the scale of the smallest nuclei.
    resolved = [field for field in nuclei_fields if true_diameter(field.truth) > 14]
    for stained, key in PARASITE_SVMS.items():
        sources = [(confocal_fields, [examples[stained] for examples in counted], CONFOCAL_WEIGHTS[stained])]
        if not stained:
            sources.append((resolved, mapper(partial(uninfected, labeller), resolved), UNINFECTED_WEIGHT))
        for fold, svm in zip(
            folds, mapper(partial(fit, names[stained], simulated[stained], sources), folds), strict=True
        ):
            svms[fold][key] = svm
    card = {
        "trained_on": [
            "simulated fields",
            "2018 Data Science Bowl nuclei (BBBC038, CC0), with K. Lopuhin's fixes",
            "T. cruzi confocal fields and manual counts of Iolster and colleagues; positions model-labelled",
        ]
    }
    held_out = {
        hashlib.sha256(field.file.read_bytes()).hexdigest(): field.fold for field in nuclei_fields + confocal_fields
    }
    return {fold: Model("leishmania", parts, card) for fold, parts in svms.items()}, held_out


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", type=Path, help="write the folds' models here, for benchmarks/accuracy.py")
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED)
    options = parser.parse_args()
    with local_workers() as workers:
        mapper = workers.mapper("train")
        models, held_out = build(options.data, [None, *range(FOLDS if options.folds else 0)], mapper)
    if options.folds:
        options.folds.mkdir(parents=True, exist_ok=True)
        (options.folds / "held_out.json").write_text(json.dumps(held_out))
    for fold, model in models.items():
        with (options.output if fold is None else options.folds / f"{fold}.npz").open("wb") as file:
            model.save(file)


if __name__ == "__main__":
    main()
