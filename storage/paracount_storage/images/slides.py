"""Tell a scan of a whole slide from one field of a sample."""

from contextlib import suppress
from dataclasses import replace

from paracount_storage.errors import InputError
from paracount_storage.images.fields import COLOURS, Field
from paracount_storage.images.formats import SLIDE_SUFFIXES

# No camera's frame is longer than this, a phone's included.
_LONGEST_FRAME_PX = 16384


def separate_whole_slide(field: Field) -> Field:
    """A whole slide is a plate by itself, and nothing in its name is a well."""
    with suppress(InputError, StopIteration):
        source = next(iter(field.channels.values())).source
        header, scanned = source.header, source.name.lower().endswith(SLIDE_SUFFIXES)
        large = max(header.shape) > _LONGEST_FRAME_PX
        if (
            scanned
            or ((header.colour or tuple(field.channels) == COLOURS) and (header.tiled or large))
            or (large and not field.well)
        ):
            return replace(field, plate=field.name.removesuffix(f"_t{field.time}"), well=None)
    return field
