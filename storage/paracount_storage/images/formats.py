"""The kinds of image file that paracount reads. Each is a line here and a module of `files`."""

from typing import Literal, NamedTuple

Reader = Literal["tiff", "ome_tiff", "pictures", "cellomics", "zeiss", "nikon", "leica"]


class Format(NamedTuple):
    """`reader` is the module of `files` whose `images(path)` opens it."""

    name: str
    suffixes: tuple[str, ...]
    reader: Reader
    # Whether it always holds whole fields, so that its name cannot make it a channel or a depth.
    container: bool = False
    slide: bool = False
    # Its reader's library, if only the `formats` extra installs that.
    package: str | None = None


COMPANION = ".companion.ome"
FORMATS = (
    Format("TIFF", (".tif", ".tiff", ".btf", ".tf8"), "tiff"),
    Format("TIFF", (COMPANION,), "ome_tiff", container=True),
    Format("SVS", (".svs",), "tiff", container=True, slide=True),
    Format("NDPI", (".ndpi",), "tiff", container=True, slide=True),
    Format("PNG", (".png",), "pictures"),
    Format("JPEG", (".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo"), "pictures"),
    Format("JPEG 2000", (".jp2", ".j2k", ".jpf", ".jpx"), "pictures"),
    Format("AVIF", (".avif",), "pictures"),
    Format("WebP", (".webp",), "pictures"),
    Format("BMP", (".bmp",), "pictures"),
    Format("GIF", (".gif",), "pictures"),
    Format("PNM", (".pgm", ".ppm", ".pnm"), "pictures"),
    Format("C01", (".c01",), "cellomics"),
    Format("DIB", (".dib",), "cellomics"),
    Format("CZI", (".czi",), "zeiss", container=True, package="czifile"),
    Format("ND2", (".nd2",), "nikon", container=True, package="nd2"),
    Format("LIF", (".lif",), "leica", container=True, package="liffile"),
)
KINDS = ", ".join(dict.fromkeys(kind.name for kind in FORMATS)) + " and OME-Zarr"
IMAGE_SUFFIXES = tuple(suffix for kind in FORMATS for suffix in kind.suffixes)
SLIDE_SUFFIXES = tuple(suffix for kind in FORMATS if kind.slide for suffix in kind.suffixes)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def format_of(name: str) -> Format:
    """Of a name that `is_image`."""
    return next(kind for kind in FORMATS if name.lower().endswith(kind.suffixes))
