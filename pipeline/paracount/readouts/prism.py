"""Blocks that paste into GraphPad Prism: a row for each dose or time, and a column for each replicate."""

from collections import defaultdict

import pandas as pd


def blocks(table: pd.DataFrame, subject: str, row: str, group: str, value: str, heading: str) -> pd.DataFrame:
    """One below another, a block for each `subject`. Rows that share their `row` and `group` lie side by side."""
    table, lines = table.dropna(subset=[subject, row]), list[list[object]]()
    table = table.assign(repeat=table.groupby([subject, row, group]).cumcount())
    # Plain lists, since a data frame for each of thousands of compounds is slow.
    entries = defaultdict(list)
    for name, *entry in zip(
        *(table[column].tolist() for column in (subject, row, group, "repeat", value)), strict=True
    ):
        entries[name].append(entry)
    for name, rows in entries.items():
        places = {key: n for n, key in enumerate(sorted({(label, repeat) for _, label, repeat, _ in rows}), 1)}
        by_row = {key: [key, *[None] * len(places)] for key in sorted({key for key, *_ in rows})}
        for key, label, repeat, number in rows:
            by_row[key][places[label, repeat]] = number
        lines += [[name], [row, *(label for label, _ in places)], *by_row.values(), []]
    width = max(map(len, lines), default=1)
    return pd.DataFrame(
        [line + [None] * (width - len(line)) for line in lines], None, [heading, *[""] * (width - 1)], object
    )
