"""Files for other programs, written per field."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paracount.run.plans import Plan
from paracount_storage.results.folder import GEOJSON, LABELS

Saver = Callable[[Path, Plan, Any], None]


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    labels: bool = False
    geojson: bool = False

    @property
    def exporters(self) -> dict[str, Saver]:
        """By the subfolder that each writes in."""
        return ({LABELS: save_labels} if self.labels else {}) | ({GEOJSON: save_geojson} if self.geojson else {})


def save_labels(path: Path, plan: Plan, findings: Any) -> None:
    from paracount_storage.ome_zarr.labels import write_labels

    write_labels(path, plan.field, plan.channels, plan.calibration.pixel_um, plan.painters(findings))


def save_geojson(path: Path, plan: Plan, findings: Any) -> None:
    from paracount_storage.annotations.geojson import write_geojson

    write_geojson(path, plan.field.plane(plan.channels[0]), plan.painters(findings))
