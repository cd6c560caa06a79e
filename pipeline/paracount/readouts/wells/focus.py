"""Which fields are too blurred to count. Blur hides parasites long before hosts, and so looks like a cure."""

import pandas as pd

from paracount.readouts.exclusions import rows_among
from paracount_storage.plate_maps.words import INFECTED, UNINFECTED

# The deviation of a blur on top of the plate's own, up to which counts stay comparable.
_MOST_ADDED_BLUR_UM = 0.56
# With no controls, this share of a plate's fields is taken to be in focus.
_SHARP_SHARE = 0.3
# Edges this many times as wide as those of a plate's sharp fields are more than its own scatter.
_BLURRIER = 1.25


def blurred_fields(fields: pd.DataFrame, layout: pd.DataFrame | None = None) -> pd.Series:
    """Those that are blurred in themselves, or beside their plate's controls, unless the user has included them."""
    if "out_of_focus" not in fields:
        return pd.Series(False, fields.index)
    kept, flagged = ~fields["excluded"], fields["out_of_focus"].astype("boolean").fillna(False)
    if "blur_um" in fields and fields["blur_um"].notna().any():
        blurs = fields["blur_um"].astype(float)
        # A field with no nucleus cannot be measured. Among fields that are all blurred, it is too.
        all_blurred = (flagged | blurs.isna()).groupby(fields["plate"]).transform("all")
        flagged |= all_blurred & flagged.groupby(fields["plate"]).transform("any") & fields["status"].isin(["ok"])
        blurred = flagged | (blurs**2 > _yardstick(fields, blurs.where(kept), layout) ** 2 + _MOST_ADDED_BLUR_UM**2)
    else:  # A model with no network measures only edges, which are wide in dim fields too.
        edges = fields["edge_width_um"].astype(float)
        blurred = flagged & (
            edges > _BLURRIER * edges.where(kept & ~flagged).groupby(fields["plate"]).transform("median")
        )
    return (kept & blurred & ~fields["included"]).astype(bool)


def _yardstick(fields: pd.DataFrame, blurs: pd.Series, layout: pd.DataFrame | None) -> pd.Series:
    sharpest = blurs.groupby(fields["plate"]).transform("quantile", _SHARP_SHARE)
    if layout is None:
        return sharpest
    is_control = rows_among(fields, layout[layout["role"].isin([INFECTED, UNINFECTED])], ["plate", "well"])
    return blurs.where(is_control).groupby(fields["plate"]).transform("median").fillna(sharpest)
