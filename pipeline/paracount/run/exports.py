"""The files that are written for each field: overlays, label images and outlines."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from paracount.counter import Plan
from paracount.options import RunOptions
from paracount.tiling import middle
from paracount_storage.images.sources import Window
from paracount_storage.results.folder import GEOJSON, LABELS, OVERLAYS, replacing

Saver = Callable[[Path, Plan, Any], None]
# Of a larger field, the overlay shows the middle.
_LARGEST_OVERLAY_PX = 5400


def savers_for(options: RunOptions) -> dict[str, Saver]:
    """By the subfolder that each writes in."""
    asked = (
        (LABELS, options.labels, save_labels),
        (GEOJSON, options.geojson, save_geojson),
        (OVERLAYS, options.overlays, save_overlay),
    )
    return {folder: save for folder, wanted, save in asked if wanted}


def middle_window(plan: Plan, side_px: int) -> Window:
    return middle(plan.field.shape(plan.channels), side_px)


def save_overlay(path: Path, plan: Plan, findings: Any) -> None:
    window = middle_window(plan, _LARGEST_OVERLAY_PX)
    picture = plan.draw(plan.field.read(plan.channels, window), findings, window)
    with replacing(path) as temporary:
        Image.fromarray(picture).save(temporary, quality=90, subsampling=0)


def save_labels(path: Path, plan: Plan, findings: Any) -> None:
    from paracount_storage.ome_zarr.labels import write_labels

    write_labels(path, plan.field, plan.channels, plan.calibration.pixel_um, plan.painters(findings))


def save_geojson(path: Path, plan: Plan, findings: Any) -> None:
    from paracount_storage.annotations.geojson import write_geojson

    write_geojson(path, plan.field.plane(plan.channels[0]), plan.painters(findings))
