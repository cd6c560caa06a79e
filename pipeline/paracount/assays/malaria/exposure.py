"""How a picture's levels become 16 bits. Each picture has its own, since one folder can hold 8, 12 and 16 bits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paracount.assays.malaria.densities import GREEN
from paracount_kernels.backend import Array, Backend, Image

_BYTE_GAIN = 256.0
# Signed pixels are saved as unsigned ones with this added.
_SIGNED_ZERO = 32768
# Red cells absorb about the first share of the light, and nothing absorbs more than the second. If the black level that
# follows from that is above the third share of the glass's, the camera has added an offset.
_CELLS_ABSORB, _MOST_ABSORBED, _LEAST_OFFSET = 0.38, 0.88, 0.35


@dataclass(frozen=True)
class Exposure:
    """`black` is the camera's level for no light, and `gain` is a power of two. Densities do not depend on the gain."""

    gain: float
    black: float = 0.0
    in_bytes: bool = False

    @classmethod
    def of_type(cls, images: Sequence[Array], slide_gain: float) -> "Exposure":
        """One that clips nothing. Only for whole numbers of up to 16 bits does the type say which."""
        if images[0].dtype == np.uint8:
            return cls(_BYTE_GAIN, in_bytes=True)
        return cls(1.0 if images[0].dtype == np.uint16 else slide_gain)

    def shrunk(self, backend: Backend, images: Sequence[Array], step: int) -> list[Image]:
        """Red, green and blue on the device."""
        shift, black = round(math.log2(self.gain)), round(self.black)
        if self.in_bytes:
            return [backend.shrink(backend.upload(image), step, 0, 8) for image in images]
        if images[0].dtype != np.uint16 or shift < 0:
            images = [np.rint(((image - self.black) * self.gain).clip(0, 65535)).astype(np.uint16) for image in images]
            shift = black = 0
        return [backend.shrink(backend.stretch(backend.upload(image), black, shift), step) for image in images]

    def refined(self, backend: Backend, colours: Sequence[Image]) -> tuple["Exposure", list[Image]]:
        """The picture's own, from a thumbnail that was made with this one; and the thumbnail under that."""
        if self.in_bytes:
            return self, list(colours)
        counts = np.cumsum(backend.histogram(colours[GREEN], 0))
        darkest, cells, glass = np.searchsorted(counts, np.array([0.0002, 0.05, 0.98]) * counts[-1]).tolist()
        light = max((glass - cells) / _CELLS_ABSORB, (glass - darkest) / _MOST_ABSORBED, glass / 50)
        black = round(glass - light) if glass - light > _LEAST_OFFSET * glass else 0
        black = _SIGNED_ZERO if black and darkest >= _SIGNED_ZERO > black - light else black
        gain = _gain_up_to(max(int(colour.max()) for colour in colours) - black)
        stretched = [backend.stretch(colour, black, round(math.log2(gain))) for colour in colours]
        return Exposure(self.gain * gain, black / self.gain), stretched

    def as_bytes(self, pixels: Array) -> Array:
        """For the eye. Deeper pixels have a bit of headroom, which is given up here."""
        if pixels.dtype == np.uint8:
            return pixels
        levels = (pixels - np.float32(self.black)) * (self.gain / (256 if self.gain == 1 else 128))
        return np.asarray(levels.clip(0, 255), np.uint8)


def gain_for(images: Sequence[Array]) -> float:
    return _BYTE_GAIN if images[0].dtype == np.uint8 else _gain_up_to(max(float(image.max()) for image in images))


def _gain_up_to(brightest: float) -> float:
    """The power of two that takes this level, and any twice as bright, to 16 bits."""
    return max(2.0 ** math.floor(math.log2(32767 / (brightest or 1))), 1.0 if brightest < 65536 else 0.0)
