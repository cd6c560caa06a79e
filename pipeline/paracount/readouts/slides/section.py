"""The report's section on slides, with their gallery."""

import numpy as np
import pandas as pd

from paracount.readouts.exclusions import rows_among
from paracount.readouts.slides.verdict import RESEARCH_ONLY
from paracount.reporting.notices import Tables
from paracount.reporting.page import Section
from paracount.reporting.page_data import columns

# About 25 whole slides. regions.parquet has the rest.
_MOST_REGIONS = 200_000


def slide_section(tables: Tables) -> Section:
    regions = tables.get("regions", pd.DataFrame())
    return Section(
        package=__package__,
        scripts=("slides.js",),
        data={"slides": columns(tables["slides"]), "regions": columns(regions[:_MOST_REGIONS])},
        pictures=_gallery_by_interest(tables) if "gallery" in tables else None,
        variables={"research_only": RESEARCH_ONLY},
    )


def _gallery_by_interest(tables: Tables) -> pd.DataFrame:
    """If not all fit, each slide keeps as many finds of a stage as any other, the surest first."""
    gallery, fields = tables["gallery"], tables["fields"]
    left_out = ~rows_among(gallery, fields[fields["counted"].isin([True])], ["slide", "field"])
    gallery = gallery.assign(left_out=left_out)[~(left_out & gallery["doubtful"])].sort_values(
        "score", ascending=False, kind="stable"
    )
    return gallery.iloc[
        np.argsort(gallery.groupby(["slide", "doubtful", "stage"]).cumcount().to_numpy(), kind="stable")
    ]
