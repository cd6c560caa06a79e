"""Write label images as OME-Zarr 0.5."""

import shutil
from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from paracount_storage.results import replacing
from paracount_storage.sources import Pixels, Window

_CHUNK_PX = 2048


def write_labels(
    path: Path, shape: tuple[int, int], pixel_um: float, painters: Mapping[str, Callable[[Window], Pixels]]
) -> None:
    """One 32-bit label image per painter, painted a chunk at a time to bound the memory that a slide needs."""
    with replacing(path) as temporary:
        root = zarr.create_group(temporary, attributes={"ome": {"version": "0.5", "labels": list(painters)}})
        for name, paint in painters.items():
            metadata = {"version": "0.5", "multiscales": [_multiscales(name, pixel_um)], "image-label": {}}
            array = root.create_group(name, attributes={"ome": metadata}).create_array(
                "0",
                shape=shape,
                chunks=tuple(min(side, _CHUNK_PX) for side in shape),
                dtype=np.uint32,
                dimension_names=("y", "x"),
                config={"write_empty_chunks": True},
            )
            for top, left in product(*(range(0, side, _CHUNK_PX) for side in shape)):
                window = slice(top, min(top + _CHUNK_PX, shape[0])), slice(left, min(left + _CHUNK_PX, shape[1]))
                array[window] = paint(window)
        shutil.rmtree(path, ignore_errors=True)


def _multiscales(name: str, pixel_um: float) -> dict[str, Any]:
    return {
        "name": name,
        "axes": [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "yx"],
        "datasets": [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [pixel_um, pixel_um]}]}],
    }
