"""What `review` needs of an assay: its images as the eye should see them, and its parasites under other scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from paracount.counter import Counter
from paracount.imaging.overlay import Shade
from paracount.learning.candidates import Candidates
from paracount.learning.model import Model
from paracount_kernels.backend import Array, Backend
from paracount_storage.images.fields import Field

# `host` is the number of its cell in the table as it was counted: 0 for none, and -1 for whichever is in reach.
FIND = np.dtype([("centre", np.int64, 2), ("score", np.float64), ("stage", "U11"), ("host", np.int64)])


def members_in(record: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """The entries of a part of run.json that are members of this dataclass."""
    return {item.name: record[item.name] for item in fields(kind) if item.name in record}


class ReviewSteps(ABC):
    """Made from a run's record. `row` is always a row of its fields."""

    counter: Counter
    # The name of the SVM that decides on parasites, which answers teach.
    subject: str
    # The width of a picture that shows a find in its surroundings.
    context_um: float

    @abstractmethod
    def channels(self, field: Field) -> dict[str, str]:
        """By name, each one's caption."""

    @abstractmethod
    def shades(self, images: Sequence[Array], row: "pd.Series[Any]") -> list[Shade]:
        """From a part of the field that is like the rest."""

    def frame_px(self, row: "pd.Series[Any]") -> float:
        """Cells this near to the edge were not counted."""
        return 0.0

    @abstractmethod
    def finds(self, scored: Candidates, row: "pd.Series[Any]", model: Model, backend: Backend) -> Array:
        """A `FIND` row for each parasite that these scores give."""
