"""What the command line prints when a run ends."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from paracount.plates.infection import FORMULAS

_MOST_ROWS = 24
_HEADINGS = {
    "infected_hosts": "infected",
    "percent_infected": "% infected",
    "parasites_per_infected": "per infected",
    "infection_index": "index",
}


def as_text(table: pd.DataFrame) -> str:
    shown = table.head(_MOST_ROWS).round(1).astype(object).fillna("-").to_string(index=False)
    return f"{shown}\n... and {len(table) - _MOST_ROWS} more rows" if len(table) > _MOST_ROWS else str(shown)


def run_summary(tables: Mapping[str, pd.DataFrame], run: Mapping[str, Any]) -> str:
    wells, fields, calibrations = tables["wells"], tables["fields"], run["calibration"]
    columns = ["plate", "well", "fields", "hosts", "infected_hosts", "parasites", *FORMULAS]
    lines = [as_text(wells[columns].rename(columns=_HEADINGS)), f"index = {FORMULAS['infection_index']}"]
    estimates = [entry for entry in calibrations if entry["pixel_size_from"] == "estimate"]
    if estimates:
        sizes = ", ".join(f"{entry['pixel_um']:.2g}" for entry in estimates[:5]) + (
            ", ..." if len(estimates) > 5 else ""
        )
        lines.append(f"Pixel size estimated from the nuclei: {sizes} um. If you know it, give --pixel-size.")
    flagged = fields["flags"].dropna().str.split().explode().value_counts()
    lines += [f"Flagged {flag}: {count} of {len(fields)} fields." for flag, count in flagged.items()]
    return "\n".join(lines)


def failure_summary(fields: pd.DataFrame) -> str:
    failed = fields[fields["status"] != "ok"]
    lines = [f"  {row.plate} {row.field}: {row.error}" for row in failed.head(10).itertuples()]
    return "\n".join([f"{len(failed)} of {len(fields)} fields failed; fields.csv has each cause.", *lines])
