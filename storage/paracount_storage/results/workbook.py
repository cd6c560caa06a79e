"""results.xlsx. Text is written as text, so a spreadsheet neither runs nor reformats it."""

import math
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import pandas as pd
import xlsxwriter

# A larger sheet takes seconds to write and to open, and its CSV file serves better.
MOST_CELLS = 250_000
# So that equal results give equal files.
_CREATED = datetime(2000, 1, 1)


def write_workbook(path: Path, sheets: Mapping[str, pd.DataFrame]) -> None:
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": _CREATED})
        bold, text = book.add_format({"bold": True, "num_format": "@"}), book.add_format({"num_format": "@"})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            if table.size > MOST_CELLS:
                sheet.write_string(
                    0, 0, f"This table is too large for the workbook. The CSV files beside it hold {name}."
                )
                continue
            sheet.freeze_panes(1, 0)
            for column, (heading, values) in enumerate(table.items()):
                sheet.write_string(0, column, str(heading), bold)
                sheet.set_column(column, column, min(max(len(str(heading)), 8) + 3, 40))
                for row, value in enumerate(values.to_numpy(object, na_value=None).tolist(), 1):
                    if isinstance(value, str):
                        sheet.write_string(row, column, value.encode(errors="replace").decode(), text)
                    elif value is not None and math.isfinite(value):
                        # The digits of the CSV files, from which `report` makes the workbook again.
                        sheet.write(row, column, float(f"{value:.6g}") if isinstance(value, float) else value)
