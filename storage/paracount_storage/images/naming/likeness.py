"""Whether two files show the same cells, judged from thumbnails."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from paracount_storage.errors import InputError
from paracount_storage.images.fields import COLOURS, fields_of
from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.sources import Pixels

_SIDE_PX, _BLOCKS = 256, 4
_LEAST_SIDE_PX, _MOST_READ_PX = 48, 6000
# Inner and outer sigma, in the thumbnail's pixels: parasites, nuclei and cell bodies at usual magnifications.
_BANDS = ((0.7, 1.6), (1.6, 4.0), (4.0, 10.0))
# In SDs of the correlation between the same two pictures when one is shifted. Different real fields reach 3.2.
_SURE_DEVIATIONS = 4.0
_LEAST_CORRELATION, _ALIKE_CORRELATION = 0.05, 0.8


class Likeness(Enum):
    IDENTICAL = auto()
    # The same cells in the same stain, as in planes of a stack.
    ALIKE = auto()
    # The same cells, shown in another way.
    RELATED = auto()
    DIFFERENT = auto()
    # One of the two is blank or cannot be read.
    UNKNOWN = auto()


SAME_CELLS = (Likeness.ALIKE, Likeness.RELATED)


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """`is_mask` marks an image of flat patches, which no camera gives."""

    pixels: Pixels
    aspect: float
    # The suffix of its file, and which way up it is stored.
    form: tuple[str, int]
    colour: bool
    is_mask: bool
    is_blank: bool
    is_bright_field: bool

    @cached_property
    def bands(self) -> list[Pixels]:
        """Detail at each scale, then where the finest detail lies, which is all that some stains share."""
        detail = [_band(self.pixels, *sigmas) for sigmas in _BANDS]
        return [_compressed(band) for band in (*detail, _band(np.abs(_compressed(detail[0])), *_BANDS[2]))]


class Thumbnails:
    """Reads each file that it is asked about once."""

    def __init__(self) -> None:
        self._thumbnails: dict[ImageFile, Thumbnail | None] = {}

    def thumbnail(self, file: ImageFile | None) -> Thumbnail | None:
        if file and file not in self._thumbnails:
            if len(self._thumbnails) == 32:
                del self._thumbnails[next(iter(self._thumbnails))]
            self._thumbnails[file] = _thumbnail(file)
        return self._thumbnails[file] if file else None

    def compare(self, first: ImageFile | None, second: ImageFile | None) -> Likeness:
        one, other = self.thumbnail(first), self.thumbnail(second)
        if not (one and other) or one.is_blank or other.is_blank:
            return Likeness.UNKNOWN
        if abs(one.aspect / other.aspect - 1) > 0.02:
            return Likeness.DIFFERENT
        correlations = [float(np.mean(a * b)) for a, b in zip(one.bands, other.bands, strict=True)]
        # Saving a picture again in another form loses a little, and an instrument saves all its planes in one.
        if correlations[0] > (0.9999 if one.form == other.form else 0.95):
            return Likeness.IDENTICAL
        if correlations[1] > _ALIKE_CORRELATION:
            return Likeness.ALIKE
        return Likeness.RELATED if any(map(_coincide, one.bands, other.bands)) else Likeness.DIFFERENT


def has_channels(file: ImageFile | None) -> bool:
    """Whether it holds whole fields, so that its name cannot make it one channel."""
    try:
        return bool(file and (file.is_container or file.source.header.sizes.get("C", 1) > 1))
    except InputError:
        return False


def _thumbnail(file: ImageFile) -> Thumbnail | None:
    import cv2

    try:
        sources = [image.source for image in file.images()]
        field = fields_of(
            next((source for source in sources if file.path in source.files()), sources[0]), "", None, ""
        )[0]
        colour = tuple(field.channels) == COLOURS
        channels = COLOURS if colour else list(field.channels)[:1] or [""]
        height, width = field.shape(channels)
        rows, columns = (
            slice(max(side - _MOST_READ_PX, 0) // 2, min((side + _MOST_READ_PX) // 2, side)) for side in (height, width)
        )
        planes = field.read(channels, (rows, columns))
    except InputError:
        return None  # Counting reports it.
    if min(height, width) < _LEAST_SIDE_PX:
        return None
    grey = np.mean(_inside_eyepiece(planes) if colour else planes, axis=0, dtype=np.float32)
    shrunk = cv2.resize(grey, (min(_SIDE_PX, *grey.shape),) * 2, interpolation=cv2.INTER_AREA)
    form = file.path.suffix, field.plane(channels[0]).source.header.orientation
    pixels = cv2.resize(shrunk, (_SIDE_PX, _SIDE_PX))
    return Thumbnail(
        pixels, width / height, form, colour, _is_mask(planes), _is_blank(shrunk), _is_bright_field(shrunk)
    )


def _inside_eyepiece(colours: list[Pixels]) -> list[Pixels]:
    """The rim of a phone's round picture is in the same place in every field."""
    green, half = colours[1], int(0.3 * min(colours[1].shape))
    middle = tuple(slice(side // 2 - half, side // 2 + half) for side in green.shape)
    is_round = np.percentile(green[middle][::8, ::8], 10) > 3 * np.median(green[[0, -1]][:, [0, -1]]) + 20
    return [colour[middle] for colour in colours] if is_round else colours


def _is_blank(pixels: Pixels) -> bool:
    """Noise is normally distributed, and weaker at each coarser scale."""
    fine, coarse = (_band(pixels, *sigmas)[8:-8, 8:-8] for sigmas in _BANDS[:2])
    return bool(np.ptp(pixels) == 0 or (coarse.std() < 0.7 * fine.std() and fine.max() < 6 * fine.std()))


def _is_bright_field(pixels: Pixels) -> bool:
    low, middle, high = np.percentile(pixels, (1, 50, 99))
    return bool(middle - low > (high - middle) / 2 and middle > high / 2)


def _is_mask(planes: list[Pixels]) -> bool:
    plane = np.dstack([plane[:: len(plane) // 256 + 1] for plane in planes]).sum(axis=2, dtype=np.float64)
    lit = plane[:, 1:] > plane.min()
    steps = np.diff(plane, axis=1)
    # A smooth or coarsely compressed picture has flat runs too, but they lead into each other.
    edges = (steps != 0) & lit
    from_background = edges & (plane[:, :-1] == plane.min())
    return bool(lit.any() and edges.sum() < 0.35 * lit.sum() and from_background.sum() > 0.3 * edges.sum())


def _band(pixels: Pixels, inner: float, outer: float) -> Pixels:
    import cv2

    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), inner) - cv2.GaussianBlur(pixels, (0, 0), outer))


def _compressed(band: Pixels) -> Pixels:
    """With a mean of 0 and an SD of 1, and no weight for what is very bright, such as a scale bar."""
    band = np.tanh(band / max(2 * float(np.abs(band).mean()), 1e-20))
    return np.asarray((band - band.mean()) / max(float(band.std()), 1e-20))


def _coincide(first: Pixels, second: Pixels) -> bool:
    """Two blocks are set aside, since a scale bar or dust on the camera is in one place in every field."""
    shifted = np.fft.irfft2(np.fft.rfft2(first) * np.fft.rfft2(second).conj()) / first.size
    step = len(first) // _BLOCKS
    blocks = (first * second).reshape(_BLOCKS, step, _BLOCKS, step).mean(axis=(1, 3)).ravel()
    correlation = np.sort(blocks * np.sign(blocks.sum()))[:-2].mean()
    return bool(correlation > max(_SURE_DEVIATIONS * shifted.std(), _LEAST_CORRELATION))
