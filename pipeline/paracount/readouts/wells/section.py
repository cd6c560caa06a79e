"""The report's section on wells, compounds and controls."""

from typing import Any

import numpy as np
import pandas as pd

from paracount.readouts.exclusions import rows_among
from paracount.readouts.wells.compound_notices import ranked
from paracount.reporting.notices import Run, Tables
from paracount.reporting.page import Section
from paracount.reporting.page_data import columns

_WELL_COLUMNS_LEFT_OUT = ["parasites_in_infected", "border_hosts", "border_parasites", "hosts_per_field"]


def plate_section(tables: Tables, run: Run) -> Section:
    return Section(
        package=__package__,
        scripts=("wells.js", "compounds.js", "controls.js"),
        data=_plate_data(tables, run),
        pictures=_previews_by_interest(tables) if "previews" in tables else None,
        variables={
            "mapped": "plates" in tables,
            "has_reference_drug": "reference_drug" in tables,
            "has_compounds": "compounds" in tables and tables["compounds"]["wells"].any(),
            "has_series": "compounds" in tables and (tables["compounds"]["doses"] > 1).any(),
        },
    )


def _plate_data(tables: Tables, run: Run) -> dict[str, Any]:
    wells = tables["wells"]
    data: dict[str, Any] = {"wells": columns(wells.drop(columns=_WELL_COLUMNS_LEFT_OUT, errors="ignore"))}
    if "plates" in tables:
        from paracount.readouts.wells.compounds import dosed_wells

        dosed = dosed_wells(wells, tables["plates"])
        data |= {
            "plates": columns(tables["plates"]),
            "compounds": columns(ranked(tables["compounds"])),
            "dosed": dosed.index[dosed["used"]].tolist(),
            "criteria": run["criteria"],
            "potency": columns(
                tables["potency"][
                    tables["potency"].duplicated("compound", keep=False) & tables["potency"]["ec50"].notna()
                ]
            ),
            "reference_drug": columns(tables.get("reference_drug", pd.DataFrame())),
            "map_columns": list(wells.columns[wells.columns.get_loc("unit") + 1 : wells.columns.get_loc("fields")]),
        }
    return data


def _previews_by_interest(tables: Tables) -> pd.DataFrame:
    """If not all fit, a reader most needs two of each plate's controls, then hits, toxic wells and flagged ones."""
    previews, wells, fields = tables["previews"], tables["wells"], tables["fields"]
    # A picture of a field that was left out would be taken for what the well's figures come from.
    counted = fields[fields["counted"].isin([True])]
    previews = previews[
        rows_among(previews, counted, ["plate", "field"]) | ~rows_among(previews, counted, ["plate", "well"])
    ]
    reasons = [wells["flagged_fields"] > 0]
    if "role" in wells:
        controls = wells["role"].str.endswith("control") & (wells.groupby(["plate", "role"]).cumcount() < 2)
        reasons = [controls, wells["hit"], wells["toxic"], *reasons]
    wanted = [rows_among(previews, wells[reason.fillna(False)], ["plate", "well"]) for reason in reasons]
    return previews.iloc[np.argsort(np.select(wanted, range(len(wanted)), len(wanted)), kind="stable")]
