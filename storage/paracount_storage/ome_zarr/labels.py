"""Write label images inside the image that they label, which is where viewers look for them."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from paracount_storage.images.fields import Field
from paracount_storage.images.sources import Painter, Pixels, Window
from paracount_storage.ome_zarr.pyramids import Pyramid, common_type
from paracount_storage.ome_zarr.shards import write_group
from paracount_storage.results.folder import replacing


def write_labels(
    path: Path, field: Field, channels: Sequence[str], pixel_um: float, painters: Mapping[str, Painter]
) -> None:
    """The channels as they were analysed, and a 32-bit label image for each painter."""

    def analysed(window: Window) -> Iterable[tuple[tuple[int, ...], Pixels]]:
        return (
            ((number,), plane.astype(dtype, copy=False)) for number, plane in enumerate(field.read(channels, window))
        )

    def painted(paint: Painter, window: Window) -> Iterable[tuple[tuple[int, ...], Pixels]]:
        return [((), paint(window))]

    dtype = common_type(field.plane(name).source.pixel_type() for name in channels)
    with replacing(path) as temporary:
        image = Pyramid(temporary, field.name, field.shape(channels), dtype, pixel_um, analysed, channels)
        image.write()
        write_group(temporary / "labels", {"labels": list(painters)})
        for name, paint in painters.items():
            folder, planes = temporary / "labels" / name, partial(painted, paint)
            replace(image, folder=folder, name=name, dtype=np.dtype(np.uint32), planes=planes, channels=()).write()
        shutil.rmtree(path, ignore_errors=True)
