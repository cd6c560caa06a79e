"""How a run finds its fields."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from paracount_storage.images.discovery import find_images
from paracount_storage.images.layouts.assembly import Found


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Each of these can change the results, so run.json records them."""

    axes: str | None = None
    pattern: str | None = None
    z_plane: int | None = None

    @property
    def given(self) -> dict[str, Any]:
        values = {item.name: getattr(self, item.name) for item in fields(InputOptions)}
        return {name: value for name, value in values.items() if value is not None}

    def survey(self, sources: list[Any], channels: Collection[str] = (), ignored: Path | None = None) -> Found:
        return find_images(sources, channels=channels, ignored=ignored, **self.given)

    def find_fields(self, sources: list[Any], channels: Collection[str] = (), *, smears: bool | None = False) -> Found:
        return find_images(sources, channels=channels, smears=smears, **self.given)
