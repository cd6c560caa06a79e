"""Which pictures of parasites a run keeps for its report."""

import numpy as np
import pandas as pd

from paracount.assays.malaria.gallery import chosen

_MOST_SHOWN, _MOST_DOUBTFUL_SHOWN = 120, 40


def cap_gallery(gallery: pd.DataFrame) -> pd.DataFrame:
    """Keep a sample of each slide. Capping parts and then their union keeps the same rows."""
    centres = np.rint(100 * gallery[["y", "x"]].to_numpy()).astype(np.int64)
    scores = np.where(gallery["doubtful"], np.minimum(gallery["score"], 0), 1)
    slides = gallery.groupby("slide", sort=False).indices.values()
    kept = [rows[chosen(centres[rows], scores[rows], _MOST_SHOWN, _MOST_DOUBTFUL_SHOWN)] for rows in slides]
    return gallery.take(np.sort(np.concatenate([np.empty(0, int), *kept]))).reset_index(drop=True)
