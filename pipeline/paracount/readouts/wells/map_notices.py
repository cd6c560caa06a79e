"""What a reader should know of the plate map."""

import pandas as pd

from paracount.readouts.exclusions import rows_among
from paracount.reporting.notices import Notice, Run, Tables, places
from paracount_storage.phrases import counted, some
from paracount_storage.plate_maps.columns import MAP_COLUMNS, option
from paracount_storage.plate_maps.words import CONDITION, EMPTY, IGNORE, INFECTED, MEANINGS

_KEYS = ["plate", "well"]


def layout_notices(tables: Tables, run: Run) -> list[Notice]:
    notices = map_notices(tables["wells"], tables["layout"])
    conditions, plates = run.get("map_conditions", {}), tables["plates"]
    for heading in (heading for heading, reason in conditions.items() if reason == "results"):
        text = (
            f"Wells that differ in the map's column {heading} have clearly different results, so each value has "
            f"its own row among the compounds. To pool them, run `paracount report` with {option(heading, IGNORE)}."
        )
        notices.append(Notice("warning", text))
    if "controls_of" in plates:
        split = plates.dropna(subset="controls_of")
        weakest = some(split["plate"] + ": " + split["controls_of"])
        text = (
            f"Wells are compared with the controls of their own condition. Z' is that of the weakest set ({weakest})."
        )
        notices.append(Notice("note", text))
    if tables["compounds"].empty:
        advice = f"If a column of the map names them, give the map with {option('HEADING', 'compound')}"
        notices.append(Notice("note", f"No well has a compound. {advice}."))
    return [*notices, Notice("note", _columns_used(tables["layout"], run))]


def _columns_used(layout: pd.DataFrame, run: Run) -> str:
    # Results of 0.1.0 do not record the headings.
    meanings = run.get("map_columns") or {name: name for name in MAP_COLUMNS[:-1] if layout[name].notna().any()}
    meanings = {heading: meaning for heading, meaning in meanings.items() if meaning != IGNORE}
    meanings |= dict.fromkeys(run.get("map_conditions", ()), CONDITION)
    ordered = sorted(
        meanings.items(), key=lambda item: MEANINGS.index(item[1]) if item[1] in MEANINGS else len(MEANINGS)
    )
    used = [heading if heading.casefold() == name else f"{heading} as {name}" for heading, name in ordered]
    unused = some((name for name in layout if name not in {"plate", *MAP_COLUMNS, *meanings}), 40)
    return f"Map columns used: {', '.join(used)}." + (unused and f" Only copied to wells.csv: {unused}.")


def map_notices(imaged: pd.DataFrame, layout: pd.DataFrame) -> list[Notice]:
    """What is wrong with a map, as far as is known before anything is counted."""
    imaged = imaged[_KEYS].astype("string")
    unmapped = imaged[~rows_among(imaged, layout, _KEYS)]
    unseen = layout[~rows_among(layout, imaged, _KEYS) & (layout["role"] != EMPTY) & ~layout["exclude"]]
    notices = [
        Notice("warning", f"{counted(len(wells), 'well')} {text} ({places(wells, 'plate', 'well')}).")
        for wells, text in ((unmapped, "imaged but not in the plate map"), (unseen, "in the plate map but not imaged"))
        if len(wells)
    ]
    if INFECTED not in layout["role"].to_numpy() and layout["compound"].notna().any():
        advice = "Write `infected` in the untreated wells, then run `paracount report` with --plate-map"
        notices.append(Notice("problem", f"The plate map names no {INFECTED}. {advice}."))
    return notices
