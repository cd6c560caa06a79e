"""What a run needs to know of an assay."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import pandas as pd

from paracount.learning.model import Model
from paracount.run.graph import Failure
from paracount.run.inputs import InputOptions
from paracount.run.workers import Engine
from paracount.tiling import Analysis, Window
from paracount_kernels.backend import Array, Backend
from paracount_storage.images.fields import Field
from paracount_storage.images.layouts.assembly import Found

Painter = Callable[[Window], Array]


class Plan(Protocol):
    """A field that is ready to be counted. `findings` is what its analysis then gives."""

    @property
    def field(self) -> Field: ...

    @property
    def channels(self) -> tuple[str, ...]: ...

    @property
    def calibration(self) -> Any:
        """A frozen dataclass that the plate's fields share. It has `pixel_um`.

        Saved work is redone if a member changes, unless that member is left out of comparisons.
        """

    @property
    def analysis(self) -> Analysis: ...

    def counted(self, findings: Any) -> Any:
        """The findings without the objects that the settings leave out."""

    def painters(self, findings: Any) -> Mapping[str, Painter]:
        """By the name of a table of objects, what paints their numbers in a window."""

    def overlay(self, findings: Any, window: Window) -> Array:
        """An RGB picture of the window, with what was found in it."""

    def outcome(self, findings: Any) -> Any:
        """The part of the findings that the tables need. `engine.packing` must be able to save it."""


class Assay(Protocol):
    name: str
    table_files: tuple[str, ...]
    whole_field_px: int
    """Unless a tile size is given, a field of up to this many pixels is one tile, whatever its shape."""

    @property
    def formulas(self) -> Mapping[str, str]: ...

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that decides the results, other than the images and the model."""

    def find_fields(self, sources: list[Any], options: InputOptions) -> Found:
        """Also refuses a call that cannot work, before any pixel is read."""

    def plan(self, fields: Sequence[Field], model: Model, backend: Backend, engine: Engine) -> Sequence[Any]:
        """A `Plan` or a `Failure` per field of one plate."""

    def tables(
        self, fields: Sequence[Field], plans: Sequence[Any], outcomes: Sequence[Any | Failure]
    ) -> dict[str, pd.DataFrame]:
        """Of a batch of consecutive fields. What pools fields, such as wells or slides, is left to the review."""
