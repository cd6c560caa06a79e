"""The report's section on slides, with their gallery."""

import numpy as np
import pandas as pd

from paracount.readouts.exclusions import rows_among
from paracount.readouts.slides.verdict import RESEARCH_ONLY
from paracount.reporting.notices import Tables
from paracount.reporting.page import Section
from paracount.reporting.page_data import columns


def slide_section(tables: Tables) -> Section:
    return Section(
        package=__package__,
        scripts=("slides.js",),
        data={"slides": columns(tables["slides"])},
        pictures=_gallery_by_interest(tables) if "gallery" in tables else None,
        variables={"research_only": RESEARCH_ONLY},
    )


def _gallery_by_interest(tables: Tables) -> pd.DataFrame:
    """If not all fit, each slide keeps as many finds as any other, and as many doubtful ones."""
    gallery, fields = tables["gallery"], tables["fields"]
    counted = fields[fields["counted"].isin([True]) & ~fields["excluded"]]
    gallery = gallery[rows_among(gallery, counted, ["slide", "field"])]
    return gallery.iloc[np.argsort(gallery.groupby(["slide", "doubtful"]).cumcount().to_numpy(), kind="stable")]
