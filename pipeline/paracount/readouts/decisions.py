"""What a user decides about counted fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paracount_storage.plate_maps.reader import PlateMap
    from paracount_storage.samples import SampleSheet


@dataclass(frozen=True)
class Decisions:
    """Whatever these leave unsaid stays as the results had it."""

    plate_map: "PlateMap | None" = None
    criteria: Mapping[str, Any] = field(default_factory=dict)
    map_columns: Mapping[str, str] = field(default_factory=dict)
    exclude: Sequence[str] = ()
    include: Sequence[str] = ()
    include_all: bool = False
    samples: "SampleSheet | None" = None
    reference: str | None = None
    min_parasites: int | None = None
    csv: bool = False
    # By plate or slide and field: whether it is excluded, and whether it is included.
    choices: Mapping[tuple[str, str], tuple[bool, bool]] = field(default_factory=dict)

    @property
    def record(self) -> dict[str, Any]:
        """What run.json keeps of them, for a later report to start from."""
        named = (
            {"plate_map": self.plate_map.name, "map_columns": dict(self.plate_map.meanings)} if self.plate_map else {}
        )
        return named | ({"criteria": dict(self.criteria)} if self.criteria else {})
