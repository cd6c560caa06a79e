"""Each time point of a plate is a plate of its own, such as P1_t2. Only the tables of a series have a `time`."""

from collections.abc import Sequence

import pandas as pd

TIME = "time"


def with_times(fields: pd.DataFrame, times: Sequence[int | None]) -> pd.DataFrame:
    timed = fields.copy(deep=False)
    timed.insert(fields.columns.get_loc("field") + 1, TIME, pd.array(times, "Int64"))
    return timed


def physical_plates(fields: pd.DataFrame, column: str = "plate") -> dict[str, str]:
    """By the name of each time point, the plate that it is of."""
    if TIME not in fields:
        return {}
    points = fields[[column, TIME]].dropna().drop_duplicates().to_numpy()
    return {name: name.removesuffix(f"_t{int(time)}") for name, time in points}


def plate_times(fields: pd.DataFrame) -> pd.Series:
    return fields.groupby("plate")[TIME].first().astype("Int64")
