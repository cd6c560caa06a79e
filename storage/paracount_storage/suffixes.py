"""The kinds of file that paracount reads."""

KINDS = "TIFF, SVS, NDPI, PNG, JPEG, C01, DIB, CZI, ND2, LIF and OME-Zarr"
COMPANION = ".companion.ome"
SLIDES = (".svs", ".ndpi")
# By suffix, the module of `files` that reads it. A plain file can be one channel or plane of a field.
PLAIN_READERS = {
    **dict.fromkeys((".tif", ".tiff", ".btf", ".tf8"), "tiff"),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), "pictures"),
    **dict.fromkeys((".c01", ".dib"), "cellomics"),
}
EXTRA_READERS = {".czi": "zeiss", ".nd2": "nikon", ".lif": "leica"}
READERS = PLAIN_READERS | EXTRA_READERS | dict.fromkeys(SLIDES, "tiff")
IMAGE_SUFFIXES = (*READERS, COMPANION)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)
