"""Find the fields in files, folders, stores and arrays."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paracount_storage.errors import InputError
from paracount_storage.images.arrays import array_fields
from paracount_storage.images.fields import Field
from paracount_storage.images.formats import KINDS
from paracount_storage.images.layouts.assembly import Found
from paracount_storage.images.layouts.choice import listed_plates, unused_files
from paracount_storage.images.layouts.folders import Listing
from paracount_storage.images.layouts.stores import is_copy_of_inputs, store_plates
from paracount_storage.images.names import natural_order, valid_text
from paracount_storage.images.naming.likeness import Thumbnails
from paracount_storage.images.slides import separate_whole_slide
from paracount_storage.ome_zarr.locations import Location, is_url
from paracount_storage.wells import well_position


def find_fields(inputs: Sequence[Any], **options: Any) -> list[Field]:
    """Every field, in order of plate, well and name. The options are those of `find_images`."""
    return find_images(inputs, **options).fields


def find_images(
    inputs: Sequence[Any],
    *,
    channels: Collection[str] = (),
    axes: str | None = None,
    pattern: str | None = None,
    z_plane: int | None = None,
    ignored: Path | None = None,
    smears: bool | None = False,
) -> Found:
    """`channels` are further names that a file name may end in, and `ignored` is a store to pass over.

    `smears` are colour pictures, whose folders are patients and so are never pooled. With None, the first
    picture shows whether they are.
    """
    if z_plane is not None and z_plane < 1:
        raise InputError(f"planes are numbered from 1, so there is no plane {z_plane}")
    if axes and not set(axes.upper()) <= set("TCZYXS"):
        raise InputError(f"axes are named by the letters T, C, Z, Y, X and S, not {axes}")
    listing, parts, arrays = Listing(), defaultdict[str, Found](Found), 0
    for item in inputs:
        if is_url(item):
            store = Location.of(item)
            label, found = store_plates(store, store.parent_name, axes)
            parts[label] += found
        elif isinstance(item, str | os.PathLike):
            listing.add(Path(os.path.normpath(Path(item).absolute())), axes)
        else:
            arrays += 1
            parts["arrays"].fields += array_fields(item, axes, f"array{arrays}")
    listing.stores = [path for path in listing.stores if path.resolve() != ignored]
    listing.left_out |= {path: "a copy of other files" for path in listing.stores if is_copy_of_inputs(path, listing)}
    listing.stores = [path for path in listing.stores if path not in listing.left_out]
    smears = _shows_smears(listing) if smears is None else smears
    listed = [file.path for files in listing.images.values() for file in files.values()]
    for label, found in listed_plates(listing, channels, axes, pattern, projected=z_plane is None, smears=smears):
        parts[label] += found
    for found in parts.values() if smears else ():
        found.fields = [
            field if (rgb := field.in_colour()) is field else separate_whole_slide(rgb) for field in found.fields
        ]
    fields = _without_duplicates([_finished(field, z_plane) for field in _separate_plates(parts, always=smears)])
    if not fields:
        searched = ", ".join(str(item) for item in inputs) or "the input"
        raise InputError(f"no images found in {searched}: paracount reads {KINDS}")
    whole = Found(left_out=listing.left_out)
    for found in parts.values():
        whole += found
    left_out = unused_files(listed, fields) | whole.left_out
    namings = {(naming.rule, *(role for _, role in naming.parts)): naming for naming in reversed(whole.namings)}
    return Found(
        sorted(fields, key=field_order),
        list(dict.fromkeys(whole.gaps)),
        {listing.below_input(path): valid_text(left_out[path]) for path in sorted(left_out)},
        list(reversed(namings.values())),
    )


def _shows_smears(listing: Listing) -> bool:
    first = next((file for files in listing.images.values() for file in files.values()), None)
    try:
        thumbnail = Thumbnails().thumbnail(first) if first and first.source.header.colour else None
    except InputError:
        return False
    return bool(thumbnail and thumbnail.is_bright_field)


def field_order(field: Field) -> tuple[Any, ...]:
    return natural_order(field.plate), well_position(field.well or "") or (0, 0), natural_order(field.name)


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
    if not (field.plate + field.name).isascii():
        field = replace(field, plate=valid_text(field.plate), name=valid_text(field.name))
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
