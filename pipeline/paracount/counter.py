"""How an assay counts: what the graph calls for a plate, and then for each of its fields.

A `Counter` calibrates a plate and gives a `Plan` for each field. The plan's analysis detects, scores and resolves
(tiling.py), and the plan then tabulates the findings.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from paracount.options import InputOptions
from paracount.tiling import Analysis, WrongImageError
from paracount_kernels.backend import Array, Backend
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.images.fields import Field
from paracount_storage.images.layouts.assembly import Found
from paracount_storage.images.names import valid_text
from paracount_storage.images.sources import Window

if TYPE_CHECKING:
    import pandas as pd

    from paracount.learning.model import Model

# As `map`, but on the run's workers.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]
Planner = Callable[[Sequence[Field]], Sequence["Plan | Failure"]]
# What the plate map says that each plate's well is for.
Roles = Mapping[tuple[str, str | None], str]
Painter = Callable[[Window], Array]
# Of one field, by table and column: a value in the table `fields`, and an array in the others.
FieldTables = Mapping[str, Mapping[str, Any]]
# The type of a column that gives an object's number in another table, or 0 for none, which becomes an empty cell.
REFERENCE = "Int64"


@dataclass(frozen=True)
class Failure:
    """Why a field has no result."""

    cause: str

    @staticmethod
    def of(error: Exception) -> "Failure":
        return (WrongImage if isinstance(error, WrongImageError) else Failure)(str(error))

    @property
    def line(self) -> str:
        """The cause as a table can hold it, whatever the names of files in it."""
        return " ".join(valid_text(self.cause).split())


class WrongImage(Failure):
    """The field is no image of this assay."""


@dataclass(frozen=True)
class ObjectTable:
    """A table with a row per object. `keys` are the columns of `fields` that each row starts with.

    `columns` gives the type of each other column. `sample` thins a table that keeps only some rows of each plate.
    """

    keys: Sequence[str]
    columns: Mapping[str, str]
    sample: "Callable[[pd.DataFrame], pd.DataFrame] | None" = None


@dataclass(frozen=True)
class Plan(ABC):
    """A field that is ready to be counted. `findings` is what its analysis resolves."""

    field: Field
    channels: tuple[str, ...]

    @property
    @abstractmethod
    def calibration(self) -> Any:
        """A frozen dataclass that the plate's fields share. It has `pixel_um` and `pixel_size_from`.

        Saved work is redone if a member changes, unless that member is left out of comparisons.
        """

    @property
    @abstractmethod
    def analysis(self) -> Analysis: ...

    @property
    def fields_a_batch(self) -> int:
        """How many fields of this shape and calibration its passes can `detect_together`."""
        return 1

    def counted(self, findings: Any) -> Any:
        """The findings without the objects that the settings leave out. The methods below are given these."""
        return findings

    @abstractmethod
    def tabulate(self, findings: Any) -> FieldTables: ...

    def candidates(self, findings: Any) -> Any:
        """What the checkpoint keeps of the classifier's inputs, so that they can be scored without the images."""
        return None

    @abstractmethod
    def painters(self, findings: Any) -> Mapping[str, Painter]:
        """By the name of a table of objects, what paints their numbers in a window."""

    @abstractmethod
    def draw(self, images: list[Array], findings: Any, window: Window) -> Array:
        """An RGB picture of the window's `images`, with what was found in it."""


class Counter(ABC):
    # The type of each column of fields.csv, after the field's names, status, error and flags.
    field_columns: Mapping[str, str]
    object_tables: Mapping[str, ObjectTable]
    # Unless a tile size is given, a field of up to this many pixels is one tile, whatever its shape.
    whole_field_px = 0
    # Whether the report shows a picture of each well.
    previews = False

    @property
    def suits_gpu(self) -> bool:
        """Whether a GPU counts a long run much sooner than the cores alone."""
        return False

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Everything that decides the results, other than the images and the model."""

    @abstractmethod
    def find_fields(self, sources: list[Any], options: InputOptions) -> Found:
        """Also refuses a call that cannot work, before anything is counted."""

    @abstractmethod
    def calibrate(
        self, fields: Sequence[Field], model: "Model", backend: Backend, mapper: Mapper
    ) -> Sequence[Plan | Failure]:
        """For each field of one plate or slide."""

    def planner(
        self, found: Sequence[Field], roles: Roles, model: "Model", backend: Backend, mapper: Mapper
    ) -> Planner:
        """What calibrates each plate of a run in turn. Replace it if plates learn from each other or from their map."""
        return lambda fields: self.calibrate(fields, model, backend, mapper)


def positions(objects: Array, number: str | None = None) -> dict[str, Array]:
    """The columns `x` and `y` of a table with a `centre` in 1/256 px, after one that gives each row a `number`."""
    y, x = np.round(objects["centre"].T / SUBPIXELS, 2)
    return ({number: np.arange(1, len(objects) + 1)} if number else {}) | {"x": x, "y": y}
