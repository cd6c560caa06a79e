"""The overlay of a field of host cells."""

import numpy as np

from paracount.assays.leishmania.findings import Findings
from paracount.assays.leishmania.setup import Setup
from paracount.reporting import overlay
from paracount.tiling import Window
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS


def parasite_radius_px(setup: Setup) -> float:
    return setup.parameters.parasite_diameter_um / 2 / setup.calibration.pixel_um


def infection_overlay(images: list[Array], window: Window, setup: Setup, findings: Findings) -> Array:
    staining = setup.staining
    tints = {staining.cytoplasm: overlay.SLATE, staining.parasites: overlay.GREEN, 0: overlay.WHITE}
    picture = overlay.blend(images, [tints[index] for index in range(len(images))])
    infected = np.concatenate([[False], findings.loads >= setup.parameters.min_parasites])
    colours = np.where(infected[:, None], overlay.ORANGE, overlay.SKY)
    overlay.outline(picture, findings.host_labels(window), colours)
    parasites, held = findings.parasites["centre"], findings.parasites["host"] > 0
    marks = (
        (findings.hosts["centre"], 2, overlay.SKY),
        (parasites[held], parasite_radius_px(setup), overlay.YELLOW),
        (parasites[~held], 1.5 * parasite_radius_px(setup), overlay.PURPLE),
    )
    for centres, radius, colour in marks:
        overlay.ring(picture, centres / SUBPIXELS - (window[0].start, window[1].start), radius, colour)
    return picture
