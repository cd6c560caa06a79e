"""What a reader should know of the plate map."""

import pandas as pd

from paracount.plates.exclusions import rows_among
from paracount.reporting.findings import Notice, Run, Tables, places
from paracount_storage.map_words import EMPTY, INFECTED
from paracount_storage.phrases import counted, some

_KEYS = ["plate", "well"]


def layout_notices(tables: Tables, run: Run) -> list[Notice]:
    notices = map_notices(tables["wells"], tables["layout"])
    if tables["compounds"].empty:
        others = some(
            tables["layout"].columns.difference([*_KEYS, "role", "compound", "concentration", "unit", "exclude"])
        )
        notices.append(
            Notice("note", "No well has a compound." + (others and f" The map's other columns are {others}."))
        )
    return notices


def map_notices(imaged: pd.DataFrame, layout: pd.DataFrame) -> list[Notice]:
    """What is wrong with a map, as far as is known before anything is counted."""
    imaged = imaged[_KEYS].astype("string")
    unmapped = imaged[~rows_among(imaged, layout, _KEYS)]
    unseen = layout[~rows_among(layout, imaged, _KEYS) & (layout["role"] != EMPTY) & ~layout["exclude"]]
    notices = [
        Notice("warning", f"{counted(len(wells), 'well')} {text} ({places(wells)}).")
        for wells, text in ((unmapped, "imaged but not in the plate map"), (unseen, "in the plate map but not imaged"))
        if len(wells)
    ]
    if INFECTED not in layout["role"].to_numpy() and layout["compound"].notna().any():
        advice = "Write `infected` in the untreated wells, then run `paracount report` with --plate-map"
        notices.append(Notice("problem", f"The plate map names no {INFECTED}. {advice}."))
    return notices
