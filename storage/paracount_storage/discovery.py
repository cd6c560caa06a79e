"""Find the fields in files, folders, stores and arrays."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paracount_storage.arrays import array_fields
from paracount_storage.errors import InputError
from paracount_storage.fields import Field
from paracount_storage.formats import KINDS
from paracount_storage.layouts import harmony, imagexpress, yokogawa
from paracount_storage.layouts.assembly import Found
from paracount_storage.layouts.folders import Listing, folder_labels
from paracount_storage.layouts.named import instrument_fields, loose_fields, patterned_plates
from paracount_storage.names import file_stem, natural_order
from paracount_storage.stores.locations import Location, is_url
from paracount_storage.stores.manifest import marks_beside, record_of
from paracount_storage.stores.ome_zarr import store_fields
from paracount_storage.wells import well_position


def find_fields(inputs: Sequence[Any], **options: Any) -> list[Field]:
    """Every field, in order of plate, well and name. The options are those of `survey`."""
    return survey(inputs, **options).fields


def survey(
    inputs: Sequence[Any],
    *,
    channels: Collection[str] = (),
    axes: str | None = None,
    pattern: str | None = None,
    z_plane: int | None = None,
    ignored: Path | None = None,
    smears: bool = False,
) -> Found:
    """`channels` are further names that a file name may end in, and `ignored` is a store to pass over.

    `smears` are colour pictures, whose folders are patients and so are never pooled.
    """
    if z_plane is not None and z_plane < 1:
        raise InputError(f"planes are numbered from 1, so there is no plane {z_plane}")
    if axes and not set(axes.upper()) <= set("TCZYXS"):
        raise InputError(f"axes are named by the letters T, C, Z, Y, X and S, not {axes}")
    listing, parts, arrays = Listing(), defaultdict[str, Found](Found), 0
    for item in inputs:
        if is_url(item):
            store = Location.of(item)
            label, found = _store_plates(store, store.parent_name, axes)
            parts[label] += found
        elif isinstance(item, str | os.PathLike):
            listing.add(Path(os.path.normpath(Path(item).absolute())), axes)
        else:
            arrays += 1
            parts["arrays"].fields += array_fields(item, axes, f"array{arrays}")
    listing.stores = [path for path in listing.stores if path.resolve() != ignored and not _is_copy(path, listing)]
    for label, found in _local_plates(listing, None if smears else channels, axes, pattern, projected=z_plane is None):
        parts[label] += found
    fields = _without_duplicates([_finished(field, z_plane) for field in _separate_plates(parts, always=smears)])
    if not fields:
        searched = ", ".join(str(item) for item in inputs) or "the input"
        raise InputError(f"no images found in {searched}: paracount reads {KINDS}")
    gaps = dict.fromkeys(gap for found in parts.values() for gap in found.gaps)
    return Found(sorted(fields, key=field_order), list(gaps))


def field_order(field: Field) -> tuple[Any, ...]:
    return natural_order(field.plate), well_position(field.well or "") or (0, 0), natural_order(field.name)


def _is_copy(store: Path, listing: Listing) -> bool:
    """Whether it was ingested from files that are inputs too, which would then be counted twice."""
    if not (originals := set((record_of(store) or {}).get("originals", ()))):
        return False
    files = (file.path for folder in listing.images.values() for file in folder.values())
    return originals <= set(marks_beside(store, [*listing.stores, *files]))


def _store_plates(store: Location, label: str, axes: str | None) -> tuple[str, Found]:
    """A store that names its own plates is like a folder."""
    fields = store_fields(store, label, axes)
    is_own_plate = any(field.plate != label for field in fields)
    return f"{label}/{file_stem(store.name)}" if is_own_plate else label, Found(fields)


def _local_plates(
    listing: Listing, channels: Collection[str] | None, axes: str | None, pattern: str | None, *, projected: bool
) -> Iterator[tuple[str, Found]]:
    """What each layout finds, under the label of its folder. A file belongs to the first layout that takes it."""
    labels = folder_labels(listing.roots)
    for path in listing.stores:
        yield _store_plates(Location.of(path), labels[path.parent], axes)
    for path in dict.fromkeys(listing.heic):
        problem = f"{path.name} is HEIC, which cannot be read. Save a JPEG of the same name beside it"
        yield labels[path.parent], Found([Field(labels[path.parent], None, path.stem, {}, problem)])
    if pattern:
        yield from ((labels[folder], found) for folder, found in patterned_plates(listing, labels, pattern))
        return
    for instrument in (harmony, yokogawa):
        # One folder can hold an index under both of its names.
        for folder, index in {path.parent: path for path in listing.named_indexes(instrument.INDEX)}.items():
            yield labels[folder], instrument.read_index(index, listing, labels[folder])
    yield from ((labels[folder], found) for folder, found in imagexpress.plates(listing, projected=projected))
    for folder, files in listing.images.items():
        fields = instrument_fields(files, labels[folder])
        yield labels[folder], Found(fields + loose_fields(files.values(), labels[folder], channels))


def _separate_plates(by_folder: dict[str, Found], *, always: bool) -> list[Field]:
    """Files may spread one plate over folders. But if a well recurs, each folder holds a plate of its own."""
    folders: dict[tuple[str, str | None], set[str]] = defaultdict(set)
    for label, found in by_folder.items():
        for field in found.fields:
            folders[field.plate, None if always else field.well].add(label)
    recurring = {plate for (plate, _), labels in folders.items() if len(labels) > 1}
    return [
        replace(field, plate=f"{label.removesuffix(f'/{field.plate}')}/{field.plate}")
        if field.plate in recurring
        else field
        for label, found in by_folder.items()
        for field in found.fields
    ]


def _finished(field: Field, z_plane: int | None) -> Field:
    if z_plane is not None:
        chosen = {name: replace(plane, depth=z_plane - 1) for name, plane in field.channels.items()}
        field = replace(field, channels=chosen)
    return field if field.time is None else replace(field, plate=f"{field.plate}_t{field.time}")


def _without_duplicates(fields: list[Field]) -> list[Field]:
    unique: dict[tuple[str, str], Field] = {}
    for field in fields:
        key = field.plate, field.name
        unique[key] = (
            replace(field, problem=f"several files claim to be field {field.name}") if key in unique else field
        )
    return list(unique.values())
