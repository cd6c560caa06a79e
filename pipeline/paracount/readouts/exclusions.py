"""Which fields a user's words for a plate, a slide, a well or a field mean."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from paracount.readouts.time_points import physical_plates
from paracount_kernels.backend import Array
from paracount_storage.errors import InputError
from paracount_storage.wells import wells_in


def named_fields(fields: pd.DataFrame, specimen: str, names: Iterable[str], verb: str = "exclude") -> pd.Series:
    """Each name is PLATE, or WELLS or FIELD on any plate, or PLATE:WELLS or PLATE:FIELD. A slide is as a plate."""
    chosen = pd.Series(False, fields.index)
    specimens, field_names = fields[specimen].str.casefold(), fields["field"].str.casefold()
    physical = fields[specimen].replace(physical_plates(fields, specimen)).str.casefold()

    def on_specimen(text: str) -> pd.Series:
        return specimens.isin([text]) | physical.isin([text])

    def within(text: str) -> pd.Series:
        parts = [field_names.isin([part.strip()]) | fields["well"].isin(wells_in(part)) for part in text.split(",")]
        return field_names.isin([text]) | pd.concat(parts, axis=1).any(axis=1) & all(part.any() for part in parts)

    for name in names:
        text = name.strip().casefold()
        head, _, rest = text.partition(":")
        readings = [on_specimen(text), on_specimen(head.strip()) & within(rest.strip())]
        readings += [] if readings[1].any() else [within(text)]
        found = [reading for reading in readings if reading.any()]
        if not found:
            raise InputError(f"cannot {verb} {name}: the results have no such {specimen}, well or field")
        if not found[0].equals(found[-1]):
            raise InputError(
                f"cannot {verb} {name}, which is both a {specimen} and a well or field. "
                f"Write {name}:A1:AF48 for a whole plate, or put the {specimen}'s name and a colon first"
            )
        chosen |= found[0]
    return chosen


def rows_among(table: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> Array:
    """Which rows of the table have the keys of one of the others."""
    return np.asarray(pd.MultiIndex.from_frame(table[keys]).isin(pd.MultiIndex.from_frame(others[keys])))
