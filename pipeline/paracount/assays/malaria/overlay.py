"""The overlay of a smear."""

import cv2
import numpy as np

from paracount.assays.malaria.exposure import Exposure
from paracount.assays.malaria.findings import Findings
from paracount.imaging import overlay
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.images.sources import Window

_BLUE, _BLACK = (0, 114, 178), (0, 0, 0)


def smear_overlay(images: list[Array], window: Window, gain: float, findings: Findings) -> Array:
    exposure = findings.exposure or Exposure.of_type(images, gain)
    picture, corner = exposure.as_bytes(np.dstack(images)), np.array([part.start for part in window])
    cell_px = np.nan_to_num(findings.quality.red_cell_px)

    def draw(outlines: list[Array], centre: Array, colour: overlay.Colour, weight: int = 1) -> None:
        points = [np.rint(outline + centre / SUBPIXELS - corner)[:, ::-1].astype(np.int32) for outline in outlines]
        cv2.polylines(picture, points, True, colour, weight * max(1, round(cell_px / 70)), cv2.LINE_AA)

    turns = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    circle = np.column_stack([np.sin(turns), np.cos(turns)])
    for cell, load in zip(findings.cells, findings.loads(), strict=True):
        draw([circle @ cell["axes"]], cell["centre"], overlay.ORANGE if load else _BLUE, 2 if load else 1)
    for parasite in findings.parasites:
        draw(parasite["cytoplasm"], parasite["centre"], overlay.GREEN)
        draw(parasite["chromatin"], parasite["centre"], overlay.YELLOW)
        y, x = np.rint(parasite["centre"] / SUBPIXELS - corner + cell_px * np.array([-0.45, 0.45])).astype(int).tolist()
        initial, size = parasite["stage"][0].upper(), max(cell_px / 110, 0.35)
        cv2.putText(
            picture, initial, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, _BLACK, max(1, round(2 * size)), cv2.LINE_AA
        )
    return picture
