"""A smear's findings as its rows of fields.csv, cells.parquet, parasites.parquet and gallery.parquet."""

from dataclasses import asdict, fields

import numpy as np
import pandas as pd

from paracount.assays.malaria.findings import CROP, Findings
from paracount.assays.malaria.gallery import chosen
from paracount.assays.malaria.quality import FLAGS, Quality
from paracount.assays.malaria.setup import Calibration
from paracount.assays.malaria.stains import RED_CELL_UM
from paracount.counter import REFERENCE, FieldTables, ObjectTable, positions
from paracount.imaging.ellipses import diameters
from paracount.readouts.slides.parasitaemia import COUNTS

_MOST_SHOWN, _MOST_DOUBTFUL_SHOWN = 120, 40


def sample_gallery(gallery: pd.DataFrame) -> pd.DataFrame:
    """Keep a sample of each slide. Sampling parts and then their union keeps the same rows."""
    finds = np.zeros(len(gallery), CROP)
    finds["centre"], finds["stage"] = np.rint(100 * gallery[["y", "x"]].to_numpy()), gallery["stage"]
    finds["score"] = np.where(gallery["doubtful"], np.minimum(gallery["score"], 0), gallery["score"] + 1)
    slides = gallery.groupby("slide", sort=False).indices.values()
    kept = [rows[chosen(finds[rows], _MOST_SHOWN, _MOST_DOUBTFUL_SHOWN)] for rows in slides]
    return gallery.take(np.sort(np.concatenate([np.empty(0, int), *kept]))).reset_index(drop=True)


FIELD_COLUMNS = {
    "counted": "boolean",
    **dict.fromkeys(COUNTS, "Int64"),
    "parasitaemia": "float64",
    **dict.fromkeys(FLAGS, "boolean"),
    **{item.name: "float64" for item in fields(Quality) if item.name not in FLAGS},
    "pixel_um": "float64",
    **dict.fromkeys(("height_px", "width_px"), "Int64"),
}
_KEYS = ("slide", "field")
_POSITION = {"x": "float64", "y": "float64"}
_PARASITE = {
    "score": "float64",
    "red_cell": REFERENCE,
    "stage": "string",
    "species": "string",
    "species_evidence": "float64",
    "lone_dot": "bool",
}
_CROP = {"score": "float64", "stage": "string", "doubtful": "bool", "jpeg": "object"}
_REGION = {"side_px": "int64", "kind": "string", "red_cells": "int64", "parasites": "int64"}
OBJECT_TABLES = {
    "cells": ObjectTable(_KEYS, {"red_cell": "int64", **_POSITION, "diameter_um": "float64", "parasites": "int64"}),
    "parasites": ObjectTable(_KEYS, {"parasite": "int64", **_POSITION, **_PARASITE}),
    "gallery": ObjectTable(_KEYS, _POSITION | _CROP, sample_gallery),
    "regions": ObjectTable(_KEYS, _POSITION | _REGION),
}


def smear_tables(findings: Findings, shape: tuple[int, int], calibration: Calibration) -> FieldTables:
    cells, parasites, gallery, quality = findings.cells, findings.parasites, findings.gallery, findings.quality
    counts, flags = findings.counts(), [name for name in FLAGS if getattr(quality, name)]
    estimated = calibration.pixel_size_from == "estimate"
    pixel_um = round(RED_CELL_UM / quality.red_cell_px, 4) if estimated else calibration.pixel_um
    # In a field that cannot be read, finding nothing shows nothing.
    shown = {} if quality.not_a_smear else {name: count for name, count in counts.items() if count or not flags}
    return {
        "fields": {
            "flags": " ".join(flags) or None,
            "counted": not flags,
            **shown,
            "parasitaemia": None if flags else 100 * counts["infected_red_cells"] / counts["red_cells"],
            **asdict(quality),
            "pixel_um": pixel_um,
            "height_px": shape[0],
            "width_px": shape[1],
        },
        "cells": {
            **positions(cells, "red_cell"),
            "diameter_um": np.round(diameters(cells["axes"]) * np.float64(pixel_um), 2),
            "parasites": findings.loads(),
        },
        "parasites": {
            **positions(parasites, "parasite"),
            **{name: np.round(parasites[name], 3) for name in ("score", "species_evidence")},
            **{name: parasites[name] for name in ("red_cell", "stage", "species", "lone_dot")},
        },
        "gallery": {
            **positions(gallery),
            "score": np.round(gallery["score"], 3),
            "stage": gallery["stage"],
            "doubtful": gallery["score"] <= 0,
            "jpeg": gallery["jpeg"],
        },
        "regions": positions(findings.regions) | {name: findings.regions[name] for name in _REGION},
    }
