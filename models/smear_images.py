"""The real smears that the malaria model learns from, and which of them each fold leaves out."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from smear_shapes import SPACING_UM

from paracount.assays.malaria.training.boxes import marks_of
from paracount.assays.malaria.training.marks import Marks
from paracount_storage.annotations.boxes import read_boxes
from paracount_storage.annotations.points import by_field
from paracount_storage.images.discovery import find_fields
from paracount_storage.images.fields import COLOURS, Field

# A fold leaves out one infected laboratory, one source of uninfected smears, and a third of the others' patients.
FOLDS = INFECTED = "iml", "md2019", "mpidb", "phone"
_LEFT_OUT_WITH = {"raabin": "iml", "pbc": "md2019", "chula": "mpidb", "bccd": "phone"}
_CROPS = {"mpidb-crops": "mpidb", "cell-crops": "phone"}
_FAINTEST_PARASITE = 0.05


@dataclass(frozen=True)
class Origin:
    """`patient_fold` is None for a patient who is in no test."""

    laboratory: str
    patient_fold: str | None = None

    @property
    def fold(self):
        return _LEFT_OUT_WITH.get(self.laboratory, self.laboratory)

    def left_out_of(self, fold):
        return fold is not None and fold in (self.patient_fold, self.fold)


@dataclass(frozen=True)
class RealSmear:
    """`red_cells` are the centres that people marked, in px. No set marks them all. `other_cells` are boxes."""

    origin: Origin
    file: Path
    field: Field
    marks: Marks
    red_cells: np.ndarray
    other_cells: np.ndarray


@dataclass(frozen=True)
class Crop:
    """`densities` are what the picture has beyond its red cell's, at the spacing of grafts. `stage` is None if it
    holds no parasite, and empty if its parasite has none."""

    origin: Origin
    densities: np.ndarray
    centre: np.ndarray
    stage: str | None


def _laboratory(name, group):
    return name if name in INFECTED else "chula" if name == "anaemias" else group.removesuffix("_rbc")


def _marked_red_cells(folder):
    if (points := folder / "red_cell_points.csv").exists():
        cells = pd.read_csv(points)
    else:
        cells = pd.read_csv(folder / "annotations.csv").query("label == 'red_cell'")
        cells = cells.assign(y=(cells["y_min"] + cells["y_max"]) / 2, x=(cells["x_min"] + cells["x_max"]) / 2)
    return {image: rows[["y", "x"]].to_numpy(float) for image, rows in cells.groupby("image")}


def read_smears(data):
    smears = []
    for name in (*INFECTED, "uninfected", "leukocytes", "anaemias"):
        folder, patients, others = data / "smears" / name, {}, [fold for fold in FOLDS if fold != name]
        fields, cells = {field.name: field for field in find_fields([folder / "images"])}, _marked_red_cells(folder)
        listed = pd.read_csv(folder / "images.csv", dtype=str).sort_values(["group", "image"])
        marked = pd.read_csv(folder / "annotations.csv")
        white_cells = marked[marked["label"].isin(["leukocyte", "platelet"])]
        boxes = (
            by_field(read_boxes(folder / "annotations.csv"), [("", key) for key in fields]) if name in INFECTED else {}
        )
        for row in listed.itertuples():
            field = replace(fields[Path(row.image).stem], plate=f"{name}/{row.group}")
            marks = marks_of(boxes.get(("", field.name), []), field.shape(COLOURS))
            fold = others[patients.setdefault(row.group, len(patients)) % len(others)] if name in INFECTED else None
            origin, file = Origin(_laboratory(name, row.group), fold), folder / "images" / row.image
            corners = white_cells.loc[white_cells["image"] == row.image, ["y_min", "x_min", "y_max", "x_max"]]
            smears.append(
                RealSmear(origin, file, field, marks, cells.get(row.image, np.empty((0, 2))), corners.to_numpy(float))
            )
    return smears


def _patient(group):
    """The phone pictures' source spells a patient's folder in several ways, each with the same C number."""
    number = re.search(r"C\d+", group)
    return number[0] if number else group.rpartition("/")[2]


def read_crops(data, smears):
    folds, crops = {_patient(smear.field.plate): smear.origin.patient_fold for smear in smears}, []
    for name, laboratory in _CROPS.items():
        folder = data / "smears" / name
        listed = pd.read_csv(folder / "images.csv", dtype={"group": str})
        if "infected" not in listed:
            listed = listed.merge(pd.read_csv(folder / "annotations.csv").drop_duplicates("image"))
        for row in listed.itertuples():
            picture = np.array(Image.open(folder / "images" / row.image).convert("RGB"))
            if "infected" in listed:
                densities, centre, strength = _beyond_cell(picture, row.pixel_um)
                stage = "" if row.infected else None
                if strength < _FAINTEST_PARASITE * (1 if row.infected else 0.5):
                    continue
            else:
                densities, stage = _beyond_rim(picture, row.pixel_um, row.stage), row.stage
                centre = (np.array(densities.shape[:2]) - 1) / 2
            crops.append(Crop(Origin(laboratory, folds.get(_patient(row.group))), densities, centre, stage))
    return crops


def _resized(image, pixel_um):
    return cv2.resize(image, None, fx=pixel_um / SPACING_UM, fy=pixel_um / SPACING_UM, interpolation=cv2.INTER_AREA)


def _beyond_cell(picture, pixel_um):
    """Of one cell on black, with its most deeply stained spot and the depth there. That spot is model-labelled."""
    inside = cv2.erode((picture.max(axis=2) > 60).astype(np.uint8), np.ones((5, 5)), borderValue=0)
    darkness = -np.log(picture + np.float32(2))
    beyond = (darkness - np.median(darkness[inside > 0], axis=0)) * inside[..., None]
    densities = _resized(beyond, pixel_um)
    depth = cv2.GaussianBlur(densities[..., 1], (0, 0), 1.2)
    return densities, np.array(np.unravel_index(depth.argmax(), depth.shape), float), float(depth.max())


def _beyond_rim(picture, pixel_um, stage):
    """Of a box round one parasite. A gametocyte lies on glass and cells, so only what is darker than both stays."""
    darkness = _resized(-np.log(picture + np.float32(2)), pixel_um)
    rim = np.ones(darkness.shape[:2], np.float32)
    rim[1:-1, 1:-1] = 0
    beyond = darkness - np.median(darkness[rim > 0], axis=0)
    if stage != "ring":
        beyond *= cv2.GaussianBlur((beyond[..., 0] > 0.12).astype(np.float32), (0, 0), 1)[..., None]
    fading = cv2.distanceTransform((1 - rim).astype(np.uint8), cv2.DIST_L2, 3) / 2
    return beyond * fading.clip(0, 1)[..., None]
