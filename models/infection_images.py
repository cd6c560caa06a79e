"""The real images that the infection model learns from. The confocal fields have counts, and get positions here."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from paracount.assays.leishmania.calibration import calibrate
from paracount.assays.leishmania.cell_bodies import CellBodyScale, grow_cell_bodies, nucleus_labels
from paracount.assays.leishmania.channels import Channel, Range
from paracount.assays.leishmania.measurements import ASSUMED_NUCLEUS_UM, measure
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.parasites import select_parasites
from paracount.assays.leishmania.setup import DNA_PARASITES_SVM, STAINED_PARASITES_SVM, Setup, Staining
from paracount.assays.leishmania.training.simulated import LabelledField
from paracount_kernels.devices import select_backend
from paracount_kernels.grids import SUBPIXELS, containing_pixels

BACKEND = select_backend("cpu")
FOLDS = 4
CONFOCAL_PIXEL_UM, CONFOCAL_BLUR_UM = 0.359, 0.28
HOST_THRESHOLDS = (-0.65, -0.5, -0.8, -0.3, -0.95, 0.0)


@dataclass
class RealField:
    file: Path
    fold: int
    labelled: LabelledField


def nuclei_fields(data):
    """They have no pixel size, so the nuclei are taken to be of the usual size, or less if they are tiny."""
    folder, fields = data / "fluorescence/nuclei", []
    for number, mask in enumerate(sorted((folder / "masks").iterdir())):
        file, labels = folder / "images" / mask.name, np.array(Image.open(mask))
        diameters = 2 * np.sqrt(np.bincount(labels.ravel())[1:] / np.pi)
        diameter = np.average(diameters, weights=diameters)
        images = [np.ascontiguousarray(np.array(Image.open(file))[..., 0])]
        labelled = LabelledField(images, min(ASSUMED_NUCLEUS_UM / diameter, 1.0), diameter, labels)
        fields.append(RealField(file, number % FOLDS, labelled))
    return fields


def confocal_fields(data, labeller):
    """`labeller` must have seen none of them, so that a field's labels owe nothing to the others' counts."""
    folder, fields = data / "fluorescence/tcruzi-confocal", []
    counts, parameters = pd.read_csv(folder / "counts.csv"), Parameters()
    for _, group in counts.groupby(counts["image"].str.rpartition("-")[0], sort=False):
        files = [[folder / f"images/{name}_ch0{channel}.tif" for channel in range(3)] for name in group["image"]]
        images = [list(map(tifffile.imread, three)) for three in files]
        measured = [measure(Channel.whole(BACKEND, dna), None, CONFOCAL_PIXEL_UM, labeller) for dna, *_ in images]
        calibration = replace(calibrate(measured, list, CONFOCAL_PIXEL_UM, parameters), apparent_pixel_um=None)
        setup = Setup(BACKEND, labeller, parameters, Staining(1, 2), replace(calibration, parasite_dna_visible=True))
        for row, (file, *_), three in zip(group.itertuples(), files, images, strict=True):
            # Dm-THP1-3 and Dm-THP1-4 show the same cells.
            fold = fields[-1].fold if row.image == "Dm-THP1-4" else row.Index % FOLDS
            fields.append(RealField(file, fold, labelled_by_counts(setup, three, row.hosts, row.parasites)))
    return fields


def labelled_by_counts(setup, images, hosts, parasites):
    """The best nuclei, and the best of the spots on the parasite stain: as many of each as were counted.

    The other spots are doubtful. Many are real parasites too faint in the DNA channel to have been counted.
    """
    uploaded = setup.upload(images, list(map(Range.of, images)))
    channels, dna_alone = setup.viewed(uploaded), setup.viewed(replace(uploaded, stain=None))
    trials = (
        replace(setup, parameters=Parameters(host_threshold=one)).find_nuclei(channels) for one in HOST_THRESHOLDS
    )
    nuclei = min(trials, key=lambda found: abs(len(found) - hosts))

    both, alone = (setup.parasite_candidates(one, nuclei) for one in (channels, dna_alone))
    with_stain = both.scores(setup.model.svms[STAINED_PARASITES_SVM], BACKEND)
    alone_scores = alone.scores(setup.model.svms[DNA_PARASITES_SVM], BACKEND)
    by_position = dict(zip(map(tuple, alone.table["centre"]), alone_scores, strict=True))
    in_dna = np.array([-2 if row["in_stain"] else by_position.get(tuple(row["centre"]), -2) for row in both.table])
    smooth = cv2.GaussianBlur(images[1].astype(np.float32), (0, 0), 1.5)
    level = smooth[tuple(containing_pixels(both.table["centre"]).T)] - np.median(smooth)
    typical = np.median(np.sort(level)[::-1][: 2 * max(parasites, 1)])
    plausible = (level > 0.2 * typical) & ((with_stain > -0.8) | (in_dna > -0.5))
    scores = np.where(plausible, 3 + 0.6 * in_dna.clip(-2, 2) + 0.4 * with_stain.clip(-2, 2), -1)
    spots = select_parasites(both.with_scores(scores).table, setup.parasite_scale)
    spots = spots[np.argsort(-spots["score"])]

    scale = CellBodyScale(setup)
    bodies = grow_cell_bodies(channels.cytoplasm.shrunk(scale.step), images[0].shape, nuclei, spots, scale)
    in_cells = bodies[tuple(containing_pixels(spots["centre"], scale.step).T)] > 0
    counted, points = (np.cumsum(in_cells) <= parasites) & (parasites > 0), spots["centre"] / SUBPIXELS
    return LabelledField(
        images[:2],
        CONFOCAL_PIXEL_UM,
        setup.calibration.nucleus_diameter_px,
        nucleus_labels(nuclei, images[0].shape, 1),
        points[counted],
        doubtful=points[~counted],
        blur_um=CONFOCAL_BLUR_UM,
    )
