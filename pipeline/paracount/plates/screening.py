"""Wells and a plate map to the tables of a screen."""

import pandas as pd

from paracount.plates.compounds import compound_table
from paracount.plates.controls import normalised, plate_table
from paracount.plates.criteria import Criteria
from paracount.plates.time_points import TIME

_KEYS = ["plate", "well"]
_ADDED = ("hosts_per_field", "percent_inhibition", "percent_viability", "toxic", "hit")


def screen_tables(wells: pd.DataFrame, layout: pd.DataFrame, criteria: Criteria) -> dict[str, pd.DataFrame]:
    """`wells`, now with the map's columns and normalised, `plates` and `compounds`."""
    layout, timed = layout.drop(columns="exclude"), TIME in wells  # A map may have a column of that name too.
    taken = {*wells.columns, *_ADDED} - set(_KEYS)
    layout = layout.rename(columns=lambda name: f"map_{name}" if name in taken else name)
    mapped = wells[_KEYS].merge(layout, how="left", on=_KEYS)
    wells = pd.concat([mapped, wells.drop(columns=_KEYS)], axis=1)
    # Per field, so that a well which lost a field does not look toxic.
    wells["hosts_per_field"] = (wells["hosts"] / wells["fields"]).astype(float)
    plates = plate_table(wells, criteria)
    wells = normalised(wells, plates, criteria)
    return {"wells": wells, "plates": plates, "compounds": compound_table(wells, plates, criteria, timed=timed)}
