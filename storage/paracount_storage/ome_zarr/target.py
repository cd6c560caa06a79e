"""The store that `ingest` writes: where each image goes, and whether it is complete."""

import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paracount_storage.errors import InputError, reading
from paracount_storage.ome_zarr.copies import Copy
from paracount_storage.ome_zarr.groups import describe_plate, describe_series, image_paths, in_well
from paracount_storage.ome_zarr.locations import Location
from paracount_storage.ome_zarr.manifest import RECORD, VERSION, digest, record_of, relative_path_digests
from paracount_storage.ome_zarr.shards import write_group


def begin_store(store: Path, copies: Sequence[Copy], *, overwrite: bool) -> list[Copy]:
    """Claim the store, mark it incomplete, and give each copy its place.

    One plate, one series or one image is the store itself. Several plates are each a store within it.
    """
    placed = _placed(store, copies)
    record = _record(store, placed, complete=False)
    earlier = record_of(store)
    with reading(store):
        if earlier is None and store.exists() and (store.is_file() or any(store.glob("[!.]*")) or _is_zarr(store)):
            raise InputError(f"{store} holds something that paracount did not write. Choose another name")
        if earlier and not overwrite and not set(earlier.get("stamps", [None])) <= set(record["stamps"]):
            raise InputError(
                f"{store} holds images that are no longer in the input, have changed, or were read with other options. "
                "Choose another name, or pass --overwrite"
            )
        kept = Location(store).attributes() if earlier and not overwrite else {}
        kept.pop("ome", None)
        write_group(store, **{**kept, RECORD: earlier | {"complete": False} if earlier and overwrite else record})
        if overwrite:
            for path in store.iterdir():
                if path.name != "zarr.json":
                    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            write_group(store, **{RECORD: record})
    return [
        replace(copy, extra_attributes={RECORD: record}) if copy.root / copy.path == store else copy for copy in placed
    ]


def _is_zarr(store: Path) -> bool:
    return any(store.glob(".z*"))


def _placed(store: Path, copies: Sequence[Copy]) -> list[Copy]:
    members: dict[str | None, list[Copy]] = defaultdict(list)
    for copy in copies:
        members[copy.field.physical_plate if in_well(copy.field) else None].append(copy)
    placed = []
    for number, (plate, plate_copies) in enumerate(members.items(), 1):
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", plate or "images")[:100]
        root = store / f"{number}_{name}.ome.zarr" if len(members) > 1 else store
        paths = image_paths([copy.field for copy in plate_copies])
        placed += [replace(copy, root=root, path=path) for copy, path in zip(plate_copies, paths, strict=True)]
    return placed


def _record(store: Path, copies: Sequence[Copy], *, complete: bool) -> dict[str, Any]:
    files = (path for copy in copies for plane in copy.planes[:1] for path in plane.source.files()[:1])
    places = [((copy.root / copy.path).relative_to(store).as_posix(), copy) for copy in copies]
    return {
        "version": VERSION,
        "complete": complete,
        "stamps": [digest([place, layer.stamp]) for place, copy in places for layer in copy.stored],
        "originals": relative_path_digests(store, dict.fromkeys(files)),
    }


def finish_store(store: Path, copies: Sequence[Copy]) -> None:
    """Describe what was written. The last write says that it is complete."""
    members: dict[Path, list[Copy]] = defaultdict(list)
    for copy in copies:
        members[copy.root].append(copy)
    record = _record(store, copies, complete=True)
    for root, plate_copies in members.items():
        attributes, stored = {}, [copy for copy in plate_copies if copy.stored]
        if stored and not stored[0].path:
            attributes = Location(root).attributes()
        elif stored:
            attributes = {"ome": (describe_plate if in_well(plate_copies[0].field) else describe_series)(root, stored)}
        entries = {"version": VERSION, "complete": True, "fields": [copy.entry() for copy in plate_copies]}
        attributes[RECORD] = record | entries if root == store else entries
        write_group(root, attributes.pop("ome", None), **attributes)
    if store not in members:
        write_group(store, **{RECORD: record | {"members": [root.name for root in members]}})
