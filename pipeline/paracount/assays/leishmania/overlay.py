"""The overlay of a field of host cells."""

import cv2
import numpy as np

from paracount.assays.leishmania.findings import Findings
from paracount.assays.leishmania.setup import Setup
from paracount.imaging import overlay
from paracount.tiling import Window
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS


def parasite_radius_px(setup: Setup) -> float:
    return setup.parameters.parasite_diameter_um / 2 / setup.calibration.pixel_um


def infection_overlay(images: list[Array], window: Window, setup: Setup, findings: Findings) -> Array:
    staining = setup.staining
    tints = {staining.cytoplasm: overlay.SLATE, staining.parasites: overlay.GREEN, 0: overlay.WHITE}
    picture = _blend(images, [tints[index] for index in range(len(images))])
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


def _blend(images: list[Array], colours: list[overlay.Colour]) -> Array:
    """An RGB picture in which each image, stretched for the eye, has a colour."""
    picture = np.zeros((*images[0].shape, 3), np.uint8)
    for image, colour in zip(images, colours, strict=True):
        sample = np.sort(image[::3, ::3].astype(np.float32), axis=None)
        low, middle, high = (float(sample[int(share * (len(sample) - 1))]) for share in (0.02, 0.5, 0.999))
        # In an empty channel, show noise as dark.
        span = max(high - low, 12 * (middle - low) if high < low + 4 * (middle - low) else 0, 1e-9)
        levels = cv2.convertScaleAbs(np.maximum(image, low, dtype=np.float32), alpha=255 / span, beta=-255 * low / span)
        shades = (np.linspace(0, 1, 256)[:, None] ** 0.7 * colour).astype(np.uint8)
        np.maximum(picture, cv2.applyColorMap(levels, shades[:, None]), out=picture)
    return picture
