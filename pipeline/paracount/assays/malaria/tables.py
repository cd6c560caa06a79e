"""The findings of many smears as tables."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from functools import partial

import numpy as np
import pandas as pd

from paracount.assays.malaria.cells import CELL
from paracount.assays.malaria.findings import CROP, PARASITE, Findings
from paracount.assays.malaria.gallery_table import cap_gallery
from paracount.assays.malaria.plan import PlannedSmear
from paracount.assays.malaria.quality import FLAGS, Quality
from paracount.assays.malaria.stains import RED_CELL_UM
from paracount.imaging.ellipses import diameters
from paracount.readouts.slides.parasitaemia import COUNTS
from paracount.run.graph import Failure
from paracount.run.object_tables import object_table
from paracount_storage.images.fields import Field

_KEYS = ["slide", "field"]
_SIZES = ["height_px", "width_px"]
_FIELD_TYPES = {
    **dict.fromkeys(("slide", "well", "field", "status", "error", "flags"), "string"),
    "counted": "boolean",
    **dict.fromkeys(COUNTS, "Int64"),
    "parasitaemia": "float64",
    **dict.fromkeys(FLAGS, "boolean"),
    **{item.name: "float64" for item in fields(Quality) if item.name not in FLAGS},
    "pixel_um": "float64",
    **dict.fromkeys(_SIZES, "Int64"),
}


def smear_tables(
    found: Sequence[Field], plans: Sequence[PlannedSmear | Failure], outcomes: Sequence[Findings | Failure]
) -> dict[str, pd.DataFrame]:
    rows = [_field_row(*entry) for entry in zip(found, plans, outcomes, strict=True)]
    table = pd.DataFrame(rows, columns=list(_FIELD_TYPES)).astype(_FIELD_TYPES)
    done = {number: outcome for number, outcome in enumerate(outcomes) if isinstance(outcome, Findings)}
    objects = partial(object_table, table[_KEYS], done)

    discs, owners, cells = objects("cells", CELL, "red_cell")
    cells = cells.assign(
        diameter_um=np.round(diameters(discs["axes"]) * table["pixel_um"].to_numpy()[owners], 2),
        parasites=np.concatenate([np.empty(0, np.int64), *(findings.loads() for findings in done.values())]),
    )
    spots, _, parasites = objects("parasites", PARASITE, "parasite")
    parasites = parasites.assign(
        score=np.round(spots["score"], 3),
        red_cell=pd.arrays.IntegerArray(spots["red_cell"].copy(), spots["red_cell"] == 0),
        stage=pd.array(spots["stage"].tolist(), "string"),
        species=pd.array(spots["species"].tolist(), "string"),
        species_evidence=np.round(spots["species_evidence"], 3),
    )
    shown, _, gallery = objects("gallery", CROP, "number")
    gallery = gallery.drop(columns="number").assign(
        score=np.round(shown["score"], 3),
        stage=pd.array(shown["stage"].tolist(), "string"),
        doubtful=shown["score"] <= 0,
        jpeg=shown["jpeg"],
    )
    return {"fields": table, "cells": cells, "parasites": parasites, "gallery": cap_gallery(gallery)}


def _field_row(field: Field, plan: PlannedSmear | Failure, outcome: Findings | Failure) -> dict[str, object]:
    row: dict[str, object] = {"slide": field.plate, "well": field.well, "field": field.name, "counted": False}
    if isinstance(outcome, Failure):
        return {**row, "status": "failed", "error": outcome.line}
    assert isinstance(plan, PlannedSmear)
    quality, counts, calibration = outcome.quality, outcome.counts(), plan.calibration
    flags = [name for name in FLAGS if getattr(quality, name)]
    estimated = calibration.pixel_size_from == "estimate"
    # In a field that cannot be read, finding nothing shows nothing.
    known = {} if quality.not_a_smear else {name: count for name, count in counts.items() if count or not flags}
    return {
        **row,
        "status": "ok",
        "flags": " ".join(flags) or None,
        "counted": not flags,
        **known,
        "parasitaemia": None if flags else 100 * counts["infected_red_cells"] / counts["red_cells"],
        **asdict(quality),
        "pixel_um": round(RED_CELL_UM / quality.red_cell_px, 4) if estimated else calibration.pixel_um,
        **dict(zip(_SIZES, field.shape(plan.channels), strict=True)),
    }
