"""`paracount.ingest`."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.options import IngestOptions, PathLike, as_list
from paracount.run.progress import progress_bar
from paracount.run.workers import Workers, local_workers
from paracount_storage.errors import InputError
from paracount_storage.images.discovery import find_images
from paracount_storage.images.layouts.folders import is_store
from paracount_storage.images.sources import Window
from paracount_storage.ome_zarr.copies import Copy, UnreadableError
from paracount_storage.ome_zarr.locations import is_url
from paracount_storage.ome_zarr.target import begin_store, finish_store


@dataclass(frozen=True, eq=False)
class Ingested:
    """`fields` has `plate`, `well`, `field`, `path` in the store, `channels` stored, `status` and `error`."""

    fields: pd.DataFrame
    gaps: list[str]


def ingest(inputs: Any, output: PathLike, **given: Any) -> Ingested:
    """Copy plates or slides into an OME-Zarr 0.5 store, without loss. The same call resumes.

    A channel that cannot be read is left out, and the store records why.
    """
    options = IngestOptions(**given)
    pixel_size = options.pixel_size
    sources, store = as_list(inputs), _store_path(output, as_list(inputs))
    if pixel_size is not None and not 0 < pixel_size < math.inf:
        raise InputError(f"the pixel size must be above 0, not {pixel_size}")
    found = find_images(sources, ignored=store.resolve(), **options.for_reading)
    copies = [Copy.of(field, pixel_size) for field in found.fields]
    if not any(copy.stored for copy in copies):
        raise InputError(f"no field can be read. Of {copies[0].field.name}: {copies[0].problems[0]}")
    with local_workers(options.workers) as workers, progress_bar(len(copies), shown=options.progress) as advance:
        copies = _write(begin_store(store, copies, overwrite=options.overwrite), workers, advance)
    finish_store(store, copies)
    return Ingested(pd.DataFrame([_row(copy, store) for copy in copies]), found.gaps)


def _store_path(output: PathLike, sources: list[Any]) -> Path:
    if is_url(output):
        raise InputError("ingest writes to a folder. Copy the finished store to object storage afterwards")
    store = Path(os.path.normpath(Path(output).absolute()))
    for path in (Path(item).resolve() for item in sources if isinstance(item, str | os.PathLike) and not is_url(item)):
        if path.is_relative_to(store.resolve()) or (is_store(path) and store.resolve().is_relative_to(path)):
            raise InputError(f"{output} overlaps the input {path}, which is never modified. Choose another name")
    return store


def _write(copies: list[Copy], workers: Workers, advance: Callable[[float], None]) -> list[Copy]:
    """The copies as they were written. An image is begun again without a layer that proves to be damaged."""
    failures: dict[Copy, UnreadableError] = {}

    def write_block(task: tuple[Copy, int, Window]) -> None:
        copy, stage, window = task
        try:
            if copy not in failures:
                copy.pyramid.write_block(stage, window)
        except UnreadableError as error:
            failures.setdefault(copy, error.with_traceback(None))
        if stage == 0:
            advance(1 / len(copy.pyramid.stages[0]))

    pending = [copy for copy in copies if copy.begin()]
    advance(len(copies) - len(pending))
    for stage in range(max((len(copy.pyramid.stages) for copy in pending), default=0)):
        stages = [(copy, windows) for copy in pending for windows in copy.pyramid.stages[stage : stage + 1]]
        workers.map("copy", write_block, [(copy, stage, window) for copy, windows in stages for window in windows])
    if not failures:
        return copies
    retried = _write([copy.without(failure) for copy, failure in failures.items()], workers, lambda fields: None)
    mended = dict(zip(failures, retried, strict=True))
    return [mended.get(copy, copy) for copy in copies]


def _row(copy: Copy, store: Path) -> dict[str, Any]:
    return {
        "plate": copy.field.plate,
        "well": copy.field.well,
        "field": copy.field.name,
        "path": (copy.root / copy.path).relative_to(store).as_posix() if copy.stored else None,
        "channels": [name for layer in copy.stored for name in layer.channels],
        "status": "failed" if copy.problems else "ok",
        "error": "; ".join(copy.problems) or None,
    }
