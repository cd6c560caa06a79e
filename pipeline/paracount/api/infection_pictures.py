"""Overlays and label images of one counted field."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from paracount.api.infection_plan import Planned
from paracount.assays.leishmania.findings import Findings
from paracount.reporting import overlay
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.results import replacing

# Of a larger field, the overlay shows the middle.
_LARGEST_OVERLAY_PX = 4096


def _parasite_radius_px(plan: Planned) -> float:
    return plan.setup.parameters.parasite_diameter_um / 2 / plan.setup.calibration.pixel_um


def save_overlay(path: Path, plan: Planned, findings: Findings) -> None:
    rows, columns = (
        slice(max(side - _LARGEST_OVERLAY_PX, 0) // 2, min((side + _LARGEST_OVERLAY_PX) // 2, side))
        for side in plan.field.shape(plan.channels)
    )
    staining = plan.setup.staining
    tints = {staining.cytoplasm: overlay.SLATE, staining.parasites: overlay.GREEN, 0: overlay.WHITE}
    images = plan.field.read(plan.channels, (rows, columns))
    picture = overlay.blend(images, [tints[index] for index in range(len(images))])
    infected = np.concatenate([[False], findings.loads >= plan.setup.parameters.min_parasites])
    colours = np.where(infected[:, None], overlay.ORANGE, overlay.SKY)
    overlay.outline(picture, findings.host_labels((rows, columns)), colours)
    parasites, held = findings.parasites["centre"], findings.parasites["host"] > 0
    marks = (
        (findings.hosts["centre"], 2, overlay.SKY),
        (parasites[held], _parasite_radius_px(plan), overlay.YELLOW),
        (parasites[~held], 1.5 * _parasite_radius_px(plan), overlay.PURPLE),
    )
    for centres, radius, colour in marks:
        overlay.ring(picture, centres / SUBPIXELS - (rows.start, columns.start), radius, colour)
    with replacing(path) as temporary:
        Image.fromarray(picture).save(temporary, quality=90, subsampling=0)


def save_labels(path: Path, plan: Planned, findings: Findings) -> None:
    from paracount_storage.labels import write_labels

    parasites = partial(findings.parasite_labels, radius_px=_parasite_radius_px(plan))
    shape, pixel_um = plan.field.shape(plan.channels), plan.setup.calibration.pixel_um
    write_labels(path, shape, pixel_um, {"hosts": findings.host_labels, "parasites": parasites})
