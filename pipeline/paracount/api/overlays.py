"""The picture that `--overlays` saves of each field."""

from pathlib import Path
from typing import Any

from PIL import Image

from paracount.api.plans import Plan
from paracount_storage.results import replacing

# Of a larger field, the overlay shows the middle.
_LARGEST_OVERLAY_PX = 5400


def save_overlay(path: Path, plan: Plan, findings: Any) -> None:
    rows, columns = (
        slice(max(side - _LARGEST_OVERLAY_PX, 0) // 2, min((side + _LARGEST_OVERLAY_PX) // 2, side))
        for side in plan.field.shape(plan.channels)
    )
    with replacing(path) as temporary:
        Image.fromarray(plan.overlay(findings, (rows, columns))).save(temporary, quality=90, subsampling=0)
