"""Wells and a plate map to the tables of a screen."""

from collections.abc import Sequence

import pandas as pd

from paracount.readouts.time_points import TIME
from paracount.readouts.wells.compounds import compound_table
from paracount.readouts.wells.conditions import Condition, compound_names, find_conditions
from paracount.readouts.wells.controls import FAILED, against_controls
from paracount.readouts.wells.criteria import Criteria
from paracount_storage.plate_maps.words import UserMeanings

_KEYS = ["plate", "well"]
_ADDED = ("percent_inhibition", "percent_viability", "toxic", "hit")


def screen_tables(
    wells: pd.DataFrame, layout: pd.DataFrame, criteria: Criteria, stated: UserMeanings
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """`wells`, now with the map's columns and normalised, `plates` and `compounds`.

    With them come the columns that kept wells apart, each with the reason.
    """
    timed = TIME in wells  # A map may have a column of that name too.
    taken = {*wells.columns, *_ADDED} - set(_KEYS)
    layout = wells[_KEYS].merge(layout.drop(columns="exclude"), how="left", on=_KEYS)
    mapped = layout.rename(columns=lambda name: f"map_{name}" if name in taken else name)
    wells = pd.concat([mapped, wells.drop(columns=_KEYS)], axis=1)

    def normalise(conditions: Sequence[Condition]) -> tuple[pd.DataFrame, pd.DataFrame]:
        labels = [condition.labels for condition in conditions if condition.every]
        return against_controls(wells.assign(compound=compound_names(layout, conditions)), labels, criteria)

    def measure(conditions: Sequence[Condition]) -> pd.DataFrame:
        results, plates = normalise(conditions)
        failed = results["plate"].isin(plates["plate"][plates["quality"] == FAILED])
        return results.assign(failed=failed, time=results[TIME] if timed else 0)

    conditions = find_conditions(layout, stated, measure)
    wells, plates = normalise(conditions)
    tables = {"wells": wells, "plates": plates, "compounds": compound_table(wells, plates, criteria, timed=timed)}
    return tables, {condition.heading: condition.reason for condition in conditions}
