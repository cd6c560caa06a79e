"""The picture that `--overlays` saves of each field."""

from pathlib import Path
from typing import Any

from PIL import Image

from paracount.run.plans import Plan
from paracount.tiling import Window
from paracount_storage.results.folder import replacing

# Of a larger field, the overlay shows the middle.
_LARGEST_OVERLAY_PX = 5400


def middle_window(plan: Plan, side_px: int) -> Window:
    rows, columns = (
        slice(max(side - side_px, 0) // 2, min((side + side_px) // 2, side)) for side in plan.field.shape(plan.channels)
    )
    return rows, columns


def save_overlay(path: Path, plan: Plan, findings: Any) -> None:
    picture = plan.overlay(findings, middle_window(plan, _LARGEST_OVERLAY_PX))
    with replacing(path) as temporary:
        Image.fromarray(picture).save(temporary, quality=90, subsampling=0)
