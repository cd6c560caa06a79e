"""The tables of wells and of compounds that the command line prints."""

import pandas as pd

from paracount.readouts.wells.compound_notices import ranked, stated
from paracount.readouts.wells.infection import FORMULAS
from paracount.reporting.notices import Tables, figure
from paracount.reporting.summary import as_text, interval_text

_HEADINGS = {
    "infected_hosts": "infected",
    "percent_infected": "% infected",
    "parasites_per_infected": "per infected",
    "infection_index": "index",
}


def wells_text(wells: pd.DataFrame) -> str:
    columns = ["plate", "well", "fields", "hosts", "infected_hosts", "parasites", *FORMULAS]
    return f"{as_text(wells[columns].rename(columns=_HEADINGS))}\nindex = {FORMULAS['infection_index']}"


def well_figures(tables: Tables, plate: str, name: str | None) -> dict[str, str]:
    wells = tables["wells"]
    well = wells[(wells["plate"] == plate) & (wells["well"].isna() if pd.isna(name) else wells["well"] == name)].iloc[0]
    shown = {
        "% infected": "percent_infected",
        "infection index": "infection_index",
        "% inhibition": "percent_inhibition",
    }
    figures = {f"{caption} in the well": figure(well[column]) for caption, column in shown.items() if column in well}
    if "compounds" in tables and pd.notna(well["compound"]):
        curves = tables["compounds"].dropna(subset="ec50")
        curves = curves[
            (curves["compound"] == well["compound"]) & (curves["time"] == well["time"] if "time" in curves else True)
        ]
        for value, unit in zip(stated(curves, "ec50")[:1], curves["unit"].fillna(""), strict=False):
            figures[f"EC50 of {well['compound']}"] = f"{value} {unit}".strip()
    return figures


def compounds_text(compounds: pd.DataFrame) -> str:
    table = ranked(compounds)
    shown = {name: table[name] for name in ("compound", "time", "call") if name in table}
    if table["ec50_quality"].notna().any():
        intervals = (
            table["ec50_low"].where(table["ec50_relation"].isin(["="])).combine(table["ec50_high"], interval_text)
        )
        shown |= {
            "curve": table["ec50_quality"],
            "EC50": stated(table, "ec50"),
            "95% interval": intervals,
            "CC50": stated(table, "cc50"),
            "unit": table["unit"],
            "selectivity": stated(table, "selectivity"),
        }
    return as_text(
        pd.DataFrame(
            shown | {"best % inhibition": table["max_inhibition"], "least % viability": table["min_viability"]}
        )
    )
