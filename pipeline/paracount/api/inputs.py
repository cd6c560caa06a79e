"""How a run finds its fields."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from paracount_storage.discovery import find_fields
from paracount_storage.fields import Field


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Each of these can change the results, so run.json records them."""

    axes: str | None = None

    def find_fields(self, sources: list[Any], channels: Collection[str] = ()) -> list[Field]:
        return find_fields(sources, channels=channels, axes=self.axes)
