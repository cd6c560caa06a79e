"""The overlay of a field of host cells."""

from collections.abc import Sequence

import cv2
import numpy as np

from paracount.assays.leishmania.findings import Findings
from paracount.assays.leishmania.setup import Calibration, Setup, Staining
from paracount.imaging import overlay
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.images.sources import Window

# Hosts that lie side by side have neighbouring numbers, and so other colours.
_HOST_COLOURS = overlay.ORANGE, overlay.YELLOW, (255, 110, 90), (255, 200, 150)
# In parasite radii, so that a ring leaves its parasite in sight.
_RING_RADII = 1.35


def parasite_radius_px(setup: Setup) -> float:
    return setup.parameters.parasite_diameter_um / 2 / setup.calibration.pixel_um


def infection_overlay(images: list[Array], window: Window, setup: Setup, findings: Findings) -> Array:
    picture = overlay.blend(images, channel_shades(images, setup.staining, setup.calibration))
    infected = np.concatenate([[False], findings.loads >= setup.parameters.min_parasites])
    colours = np.where(
        infected[:, None], np.array(_HOST_COLOURS)[np.cumsum(infected) % len(_HOST_COLOURS)], overlay.SKY
    )
    overlay.outline(picture, findings.host_labels(window), colours)
    corner, parasites, colours[0] = (window[0].start, window[1].start), findings.parasites, overlay.PURPLE
    overlay.ring(picture, findings.hosts["centre"] / SUBPIXELS - corner, 2, overlay.SKY)
    for colour in (*_HOST_COLOURS, overlay.SKY, overlay.PURPLE):
        centres = parasites["centre"][(colours[parasites["host"]] == colour).all(axis=1)]
        overlay.ring(picture, centres / SUBPIXELS - corner, _RING_RADII * parasite_radius_px(setup) + 1, colour)
    for y, x in np.rint(findings.border_centres / SUBPIXELS - corner).astype(int).tolist():
        cv2.drawMarker(picture, (x, y), overlay.PURPLE, cv2.MARKER_TILTED_CROSS, 9)
    return picture


def channel_shades(images: Sequence[Array], staining: Staining, calibration: Calibration) -> list[overlay.Shade]:
    tints, shades = {staining.cytoplasm: overlay.SLATE, staining.parasites: overlay.GREEN, 0: overlay.WHITE}, []
    for number, image in enumerate(images):
        sample = np.sort(image[::3, ::3].astype(np.float32), axis=None)
        low, middle, high = (float(sample[int(share * (len(sample) - 1))]) for share in (0.02, 0.5, 0.999))
        # In an empty channel, show noise as dark.
        span = max(high - low, 12 * (middle - low) if high < low + 4 * (middle - low) else 0, 1e-9)
        if number == staining.parasites:  # The plate's parasites set the scale, or an uninfected well would glow.
            span = max(span, 1.5 * (calibration.parasite_brightness or 0))
        shades.append(overlay.Shade(tints[number], low, span, 0.7))
    return shades
