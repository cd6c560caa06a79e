"""Find the fields in files, folders, stores and arrays."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paracount_storage.errors import InputError
from paracount_storage.images.arrays import array_fields
from paracount_storage.images.fields import Field
from paracount_storage.images.formats import COMPANION, KINDS
from paracount_storage.images.layouts import harmony, imagexpress, yokogawa
from paracount_storage.images.layouts.assembly import Found, Naming
from paracount_storage.images.layouts.folders import Listing, folder_labels
from paracount_storage.images.layouts.loose import loose_fields
from paracount_storage.images.layouts.named import instrument_fields, patterned_plates
from paracount_storage.images.names import file_stem, natural_order, plate_and_well, split_last_token, valid_text
from paracount_storage.images.naming.copies import FURTHER_CHANNEL, derived_files
from paracount_storage.images.naming.likeness import Pictures
from paracount_storage.images.naming.parts import Name
from paracount_storage.images.naming.samples import sites_of
from paracount_storage.images.naming.subfolders import batches
from paracount_storage.images.slides import apart_if_slide
from paracount_storage.ome_zarr.locations import Location, is_url
from paracount_storage.ome_zarr.manifest import marks_beside, record_of
from paracount_storage.ome_zarr.reader import store_fields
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
            label, found = _store_plates(store, store.parent_name, axes)
            parts[label] += found
        elif isinstance(item, str | os.PathLike):
            listing.add(Path(os.path.normpath(Path(item).absolute())), axes)
        else:
            arrays += 1
            parts["arrays"].fields += array_fields(item, axes, f"array{arrays}")
    listing.stores = [path for path in listing.stores if path.resolve() != ignored]
    listing.left_out |= {path: "a copy of other files" for path in listing.stores if _is_copy(path, listing)}
    listing.stores = [path for path in listing.stores if path not in listing.left_out]
    smears = _shows_smears(listing) if smears is None else smears
    listed = [file.path for files in listing.images.values() for file in files.values()]
    for label, found in _local_plates(listing, channels, axes, pattern, projected=z_plane is None, smears=smears):
        parts[label] += found
    for found in parts.values() if smears else ():
        found.fields = [field if (rgb := field.in_colour()) is field else apart_if_slide(rgb) for field in found.fields]
    fields = _without_duplicates([_finished(field, z_plane) for field in _separate_plates(parts, always=smears)])
    if not fields:
        searched = ", ".join(str(item) for item in inputs) or "the input"
        raise InputError(f"no images found in {searched}: paracount reads {KINDS}")
    whole = Found(left_out=listing.left_out)
    for found in parts.values():
        whole += found
    left_out = _unused(listed, fields) | whole.left_out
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
        thumbnail = Pictures().thumbnail(first) if first and first.source.header.colour else None
    except InputError:
        return False
    return bool(thumbnail and thumbnail.is_bright_field)


def _unused(listed: Sequence[Path], fields: Sequence[Field]) -> dict[Path, str]:
    """Whatever a layout has taken and then passed over, such as a projection beside its stack."""
    if any(field.problem for field in fields):
        return {}  # A failed field keeps no list of its files.
    sources = {id(plane.source): plane.source for field in fields for plane in field.channels.values()}
    used = {path for source in sources.values() for path in source.files()}
    unused = (path for path in listed if path not in used and not path.name.lower().endswith(COMPANION))
    return dict.fromkeys(unused, "other files hold the same field")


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
    listing: Listing, channels: Collection[str], axes: str | None, pattern: str | None, *, projected: bool, smears: bool
) -> Iterator[tuple[str, Found]]:
    """What each layout finds, under the label of its folder. A file belongs to the first layout that takes it."""
    labels = folder_labels(listing.roots)
    stores: dict[tuple[Path, str], list[Field]] = defaultdict(list)
    for path in listing.stores:
        label, found = _store_plates(Location.of(path), labels[path.parent], axes)
        stores[path.parent, label] += found.fields
    for (folder, label), fields in stores.items():
        yield label, Found(_by_condition(fields, labels[folder], _prefix(folder, listing, labels), smears))
    for path in dict.fromkeys(listing.unreadable):
        name, stem = valid_text(path.name), valid_text(path.stem)
        plate, well = plate_and_well(stem)
        problem = f"{name} is left out, since paracount cannot read its format. Export it as TIFF or JPEG"
        yield labels[path.parent], Found([Field(plate or labels[path.parent], well, name, {}, problem)])
    if pattern:
        yield from ((labels[folder], found) for folder, found in patterned_plates(listing, labels, pattern))
        return
    for instrument in (harmony, yokogawa):
        # One folder can hold an index under several of its names.
        indexes = sorted(listing.named_indexes(instrument.INDEX), key=lambda path: ".ref." not in path.name.lower())
        for folder, index in {path.parent: path for path in indexes}.items():
            found = instrument.read_index(index, listing, labels[folder])
            yield labels[folder], replace(found, namings=[Naming(index.name, "index", [])] if found.fields else [])
    derived = derived_files({folder: list(files.values()) for folder, files in listing.images.items()}, channels)
    for file in (file for file, reason in derived.items() if reason != FURTHER_CHANNEL):
        listing.leave_out(file.path, derived[file])
    yield from ((labels[folder], found) for folder, found in imagexpress.plates(listing, projected=projected))
    yield from ((labels[folder], instrument_fields(files, labels[folder])) for folder, files in listing.images.items())
    images = {folder: list(files.values()) for folder, files in listing.images.items()}
    for folder, batch in batches(images, listing.roots, channels, smears).items():
        batch.channels |= {split_last_token(file.stem)[1] for file in batch.spellings if file in derived}
        yield (
            labels[folder],
            loose_fields(batch, labels[folder], _prefix(folder, listing, labels), channels, smears=smears),
        )


def _prefix(folder: Path, listing: Listing, labels: dict[Path, str]) -> str:
    return "" if listing.roots[folder] == folder else f"{labels[folder]}/"


def _by_condition(fields: list[Field], label: str, prefix: str, smears: bool) -> list[Field]:
    """Stores of single images are named as files are."""
    names = {field.name: Name.of(field.name, None, ()) for field in fields if field.plate == label and not field.well}
    sites = sites_of(list(names.values()), label, prefix, smears=smears)
    return [
        replace(field, plate=sites[names[field.name]].plate) if field.plate == label and field.name in names else field
        for field in fields
    ]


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
