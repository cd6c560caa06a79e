"""Parts of what the command line prints when a run ends."""

import pandas as pd

from paracount.reporting.notices import figure

_MOST_ROWS = 24


def as_text(table: pd.DataFrame) -> str:
    shown = table.head(_MOST_ROWS).round(1).astype(object).fillna("-").to_string(index=False)
    return f"{shown}\n... and {len(table) - _MOST_ROWS} more rows" if len(table) > _MOST_ROWS else str(shown)


def interval_text(low: float, high: float) -> str:
    return "-" if pd.isna(low) else f"{figure(low)} to {figure(high)}"


def failure_summary(fields: pd.DataFrame, specimen: str) -> str:
    failed = fields[fields["status"] != "ok"]
    rows = failed[[specimen, "field", "error"]].head(10).to_numpy()
    lines = [f"  {name} {field}: {error}" for name, field, error in rows]
    return "\n".join([f"{len(failed)} of {len(fields)} fields failed; fields.csv has each cause.", *lines])
