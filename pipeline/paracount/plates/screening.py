"""Wells and a plate map to the tables of a screen."""

import pandas as pd

from paracount.plates.compounds import compound_table
from paracount.plates.controls import normalised, plate_table
from paracount.plates.criteria import Criteria
from paracount.plates.time_points import TIME
from paracount_storage.map_words import DRUG, SAMPLE, conditions_among

_KEYS = ["plate", "well"]
_ADDED = ("percent_inhibition", "percent_viability", "toxic", "hit")


def screen_tables(wells: pd.DataFrame, layout: pd.DataFrame, criteria: Criteria) -> dict[str, pd.DataFrame]:
    """`wells`, now with the map's columns and normalised, `plates` and `compounds`."""
    layout, timed = layout.drop(columns="exclude"), TIME in wells  # A map may have a column of that name too.
    taken = {*wells.columns, *_ADDED} - set(_KEYS)
    layout = _named_by_condition(layout).rename(columns=lambda name: f"map_{name}" if name in taken else name)
    mapped = wells[_KEYS].merge(layout, how="left", on=_KEYS)
    wells = pd.concat([mapped, wells.drop(columns=_KEYS)], axis=1)
    plates = plate_table(wells, criteria)
    wells = normalised(wells, plates, criteria)
    return {"wells": wells, "plates": plates, "compounds": compound_table(wells, plates, criteria, timed=timed)}


def _named_by_condition(layout: pd.DataFrame) -> pd.DataFrame:
    """A compound that was tested on two strains or cell lines gets a name, and so a curve, for each."""
    for heading in conditions_among(layout.columns):
        # The value may be typed in only some of a plate's wells.
        dosed = layout["role"].isin([SAMPLE, DRUG])
        values = layout[heading].where(dosed).groupby(layout["plate"]).transform("first")
        values = values.groupby(values.str.casefold().fillna("")).transform("first").where(dosed)
        several = values.groupby(layout["compound"].fillna("")).transform("nunique") > 1
        names = layout["compound"].mask(several & values.notna(), layout["compound"] + " (" + values + ")")
        layout = layout.assign(compound=names)
    return layout
