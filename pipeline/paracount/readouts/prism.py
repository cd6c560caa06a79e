"""Blocks that paste into GraphPad Prism: a row for each dose or time, and a column for each replicate."""

import pandas as pd


def blocks(table: pd.DataFrame, subject: str, row: str, group: str, value: str, heading: str) -> pd.DataFrame:
    """One below another, a block for each `subject`. Rows that share their `row` and `group` lie side by side."""
    table, lines = table.dropna(subset=[subject, row]), list[list[object]]()
    table = table.assign(repeat=table.groupby([subject, row, group]).cumcount())
    for name, rows in table.groupby(subject, sort=False):
        places = {key: n for n, key in enumerate(sorted(set(zip(rows[group], rows["repeat"], strict=True))), 1)}
        by_row: dict[object, list[object]] = {key: [key, *[None] * len(places)] for key in sorted(set(rows[row]))}
        for key, label, repeat, number in rows[[row, group, "repeat", value]].itertuples(index=False):
            by_row[key][places[label, repeat]] = number
        lines += [[name], [row, *(label for label, _ in places)], *by_row.values(), []]
    width = max(map(len, lines), default=1)
    return pd.DataFrame(
        [line + [None] * (width - len(line)) for line in lines], None, [heading, *[""] * (width - 1)], object
    )
