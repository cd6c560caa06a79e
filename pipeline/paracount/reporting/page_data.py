"""Tables and pictures in the form that the page's script reads."""

import base64
import math
from typing import Any

import numpy as np
import pandas as pd

from paracount.readouts.exclusions import rows_among
from paracount.readouts.wells.compound_notices import ranked
from paracount.reporting.notices import Run, Tables
from paracount_storage.results.folder import OVERLAYS, picture_name

_WELL_COLUMNS_LEFT_OUT = ["parasites_in_infected", "border_hosts", "border_parasites", "hosts_per_field"]


def columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    """Lists by column, with None for what is missing and fractions to five digits."""
    return {
        name: list(map(_short, column.astype(float).tolist()))
        if column.dtype.kind == "f"
        else column.to_numpy(object, na_value=None).tolist()
        for name, column in table.items()
    }


def _short(value: float) -> float | None:
    return int(value) if value.is_integer() else float(f"{value:.5g}") if math.isfinite(value) else None


def with_pictures(table: pd.DataFrame, room_bytes: int) -> dict[str, list[Any]]:
    """The first rows, as many as fit, with `jpeg` in base 64."""
    sizes = np.cumsum([len(jpeg) * 4 // 3 + 200 for jpeg in table["jpeg"]], dtype=np.int64)
    kept = table[sizes <= room_bytes]
    return columns(kept.drop(columns="jpeg")) | {"jpeg": [base64.b64encode(jpeg).decode() for jpeg in kept["jpeg"]]}


def plate_data(tables: Tables, run: Run) -> dict[str, Any]:
    wells, fields = tables["wells"], tables["fields"]
    data: dict[str, Any] = {"wells": columns(wells.drop(columns=_WELL_COLUMNS_LEFT_OUT, errors="ignore"))}
    if "plates" in tables:
        from paracount.readouts.wells.compounds import dosed_wells

        dosed = dosed_wells(wells, tables["plates"])
        data |= {
            "plates": columns(tables["plates"]),
            "compounds": columns(ranked(tables["compounds"])),
            "dosed": dosed.index[dosed["used"]].tolist(),
            "criteria": run["criteria"],
            "map_columns": list(wells.columns[wells.columns.get_loc("unit") + 1 : wells.columns.get_loc("fields")]),
        }
    saved = {file for file in run["files"] if file.startswith(f"{OVERLAYS}/")}
    counted = fields[(fields["status"] == "ok") & bool(saved)][["plate", "well", "field"]]
    files = [
        picture_name(OVERLAYS, plate, field) for plate, field in zip(counted["plate"], counted["field"], strict=True)
    ]
    overlays = counted.assign(file=pd.array(files, "string"))
    return data | {"overlays": columns(overlays[overlays["file"].isin(saved)])}


def previews_by_interest(tables: Tables) -> pd.DataFrame:
    """If not all fit, a reader most needs two of each plate's controls, then hits, toxic wells and flagged ones."""
    previews, wells = tables["previews"], tables["wells"]
    reasons = [wells["flagged_fields"] > 0]
    if "role" in wells:
        controls = wells["role"].str.endswith("control") & (wells.groupby(["plate", "role"]).cumcount() < 2)
        reasons = [controls, wells["hit"], wells["toxic"], *reasons]
    wanted = [rows_among(previews, wells[reason.fillna(False)], ["plate", "well"]) for reason in reasons]
    return previews.iloc[np.argsort(np.select(wanted, range(len(wanted)), len(wanted)), kind="stable")]


def gallery_by_interest(tables: Tables) -> pd.DataFrame:
    """If not all fit, each slide keeps as many finds as any other, and as many doubtful ones."""
    gallery, fields = tables["gallery"], tables["fields"]
    counted = fields[fields["counted"].isin([True]) & ~fields["excluded"]]
    gallery = gallery[rows_among(gallery, counted, ["slide", "field"])]
    return gallery.iloc[np.argsort(gallery.groupby(["slide", "doubtful"]).cumcount().to_numpy(), kind="stable")]
