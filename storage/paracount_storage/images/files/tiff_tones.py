"""TIFF pages whose stored values are not their brightness: those with a palette, and those in which 0 is white."""

from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC

from paracount_storage.images.sources import Pixels


def palette(page: Any) -> Pixels | None:
    """A row of red, green and blue for each stored value, or of one grey. None if it is only for display."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None or page.samplesperpixel > 1:
        return None
    # Microscopy programs store measured values, and tint them with a palette.
    first = page.parent.pages.first
    if page.bitspersample > 8 or first.is_imagej or first.is_ome or first.is_metaseries or first.is_stk:
        return None
    # The standard asks for 16 bits a colour, but some programs write 8.
    colours = (page.colormap >> (8 if page.colormap.max() > 255 else 0)).T[: 2**page.bitspersample].astype(np.uint8)
    if np.abs(colours - np.linspace(0, colours[-1], len(colours))).max() <= 1:  # One tint, in step with the values.
        return None
    return np.asarray(colours[:, :1] if (colours == colours[:, :1]).all() else colours)


def black_value(page: Any) -> int | None:
    """The value that is black in a page whose 0 is white. ImageJ only displays its pages so."""
    # tifffile also gives MINISWHITE for a page that does not say.
    if page.tags.valueof("PhotometricInterpretation") != PHOTOMETRIC.MINISWHITE or page.parent.pages.first.is_imagej:
        return None
    return {"u": (1 << int(page.bitspersample)) - 1, "i": -1}.get(page.dtype.kind, 1)


def inverted(pixels: Pixels, black: int) -> Pixels:
    return ~pixels if pixels.dtype == bool else black - pixels
