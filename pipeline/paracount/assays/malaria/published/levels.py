"""The two things that the published method measures on a whole picture: its contrast and its optical circle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paracount.assays.malaria.densities import BLUE
from paracount_kernels.backend import Backend, Image
from paracount_kernels.thresholds import otsu

_TAIL = 0.01
# Otsu's threshold splits any picture. Only a much darker part is the outside of a circle.
_DARKEST_LIT_SHARE = 0.35


@dataclass(frozen=True)
class Levels:
    """In 16 bits. 1% of pixels lie below `darkest`, and 1% above `brightest`. Outside, blue is at most `surround`."""

    darkest: int
    brightest: int
    surround: int

    @classmethod
    def of(cls, backend: Backend, colours: Sequence[Image]) -> "Levels":
        """`colours` are a thumbnail in which a red cell is 10 to 40 px wide."""
        small = [backend.shrink(colour, 4) for colour in colours]
        totals = np.cumsum(sum(backend.histogram(colour, 4) for colour in small))
        darkest, brightest = np.searchsorted(totals, np.array([_TAIL, 1 - _TAIL]) * totals[-1]).tolist()
        counts = backend.histogram(backend.median(backend.shrink(small[BLUE], 2) >> 8, 2), 0)[:256]
        level, masses = otsu(counts), counts * np.arange(256)
        dark, light = (
            masses[part].sum() / max(counts[part].sum(), 1) for part in (slice(level + 1), slice(level + 1, None))
        )
        return cls(
            darkest << 4, (brightest + 1) << 4, int(dark + light) << 7 if dark < _DARKEST_LIT_SHARE * light else -1
        )
