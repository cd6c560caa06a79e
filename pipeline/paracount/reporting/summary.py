"""What the command line prints when a run ends."""

import pandas as pd

from paracount.readouts.exclusions import specimen_column
from paracount.readouts.slides.verdict import RESEARCH_ONLY, slide_verdict
from paracount.readouts.wells.compound_notices import ranked, stated
from paracount.readouts.wells.infection import FORMULAS
from paracount.readouts.wells.verdict import plate_verdict
from paracount.reporting.notices import Run, Tables, figure

_MOST_ROWS = 24
_HEADINGS = {
    "infected_hosts": "infected",
    "percent_infected": "% infected",
    "parasites_per_infected": "per infected",
    "infection_index": "index",
    "red_cells": "red cells",
    "infected_red_cells": "infected",
}


def as_text(table: pd.DataFrame) -> str:
    head = table.head(_MOST_ROWS).rename(columns=_HEADINGS)
    shown = head.round(1).astype(object).fillna("-").to_string(index=False)
    return f"{shown}\n... and {len(table) - _MOST_ROWS} more rows" if len(table) > _MOST_ROWS else str(shown)


def run_summary(tables: Tables, run: Run) -> str:
    if "slides" in tables:
        verdict, parts = slide_verdict(tables, run), [_slides_text(tables["slides"]), RESEARCH_ONLY]
    else:
        verdict = plate_verdict(tables, run)
        judged = "compounds" in tables and tables["compounds"]["call"].notna().any()
        parts = [_compounds_text(tables["compounds"]) if judged else _wells_text(tables["wells"])]
    return "\n".join([*parts, verdict.headline, *(f"- {notice.text}" for notice in verdict.notices)])


def _wells_text(wells: pd.DataFrame) -> str:
    columns = ["plate", "well", "fields", "hosts", "infected_hosts", "parasites", *FORMULAS]
    return f"{as_text(wells[columns])}\nindex = {FORMULAS['infection_index']}"


def _compounds_text(compounds: pd.DataFrame) -> str:
    table = ranked(compounds)
    shown = {name: table[name] for name in ("compound", "time", "call") if name in table}
    if table["ec50_quality"].notna().any():
        intervals = table["ec50_low"].where(table["ec50_relation"].isin(["="])).combine(table["ec50_high"], _interval)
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


def _slides_text(slides: pd.DataFrame) -> str:
    figures = {
        "% parasitaemia": slides["parasitaemia"].map(figure),
        "95% interval": slides["parasitaemia_low"].combine(slides["parasitaemia_high"], _interval),
        "species": slides["species"],
    }
    counts = slides[["fields", "red_cells", "infected_red_cells", "parasites"]].astype("Int64")
    return as_text(slides[["slide"]].assign(**counts, **figures))


def _interval(low: float, high: float) -> str:
    return "-" if pd.isna(low) else f"{figure(low)} to {figure(high)}"


def failure_summary(fields: pd.DataFrame) -> str:
    failed = fields[fields["status"] != "ok"]
    rows = failed[[specimen_column(fields), "field", "error"]].head(10).to_numpy()
    lines = [f"  {specimen} {field}: {error}" for specimen, field, error in rows]
    return "\n".join([f"{len(failed)} of {len(fields)} fields failed; fields.csv has each cause.", *lines])
