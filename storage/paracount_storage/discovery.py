"""Find the fields in files, folders and arrays."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paracount_storage.arrays import array_fields
from paracount_storage.errors import InputError, reading
from paracount_storage.fields import Field, Plane, fields_of
from paracount_storage.names import file_stem, is_channel, natural_order, plate_and_well, split_last_token
from paracount_storage.pictures import PictureSource
from paracount_storage.results import LABELS, OVERLAYS, is_results_folder
from paracount_storage.sources import Source
from paracount_storage.tiff import TiffSource
from paracount_storage.wells import well_position

_TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_THUMBNAIL = re.compile(r"_thumb", re.IGNORECASE)


def find_fields(inputs: Sequence[Any], *, channels: Collection[str] = (), axes: str | None = None) -> list[Field]:
    """Every field, in order of plate, well and name. `channels` are further names that a file name may end in."""
    paths = list(dict.fromkeys(Path(item).absolute() for item in inputs if isinstance(item, str | os.PathLike)))
    images = [item for item in inputs if not isinstance(item, str | os.PathLike)]
    fields = [field for number, image in enumerate(images, 1) for field in array_fields(image, axes, f"array{number}")]
    by_folder = {
        label: list(_folder_fields(label, entries, channels)) for label, entries in _labelled_folders(paths).items()
    }
    fields += _separate_plates(by_folder)
    if not fields:
        searched = ", ".join(map(str, paths)) or "the input"
        raise InputError(f"no images found in {searched}: paracount reads TIFF, PNG, JPEG and OME-Zarr")
    return sorted(_without_duplicates(fields), key=field_order)


def field_order(field: Field) -> tuple[Any, ...]:
    return natural_order(field.plate), well_position(field.well or "") or (0, 0), natural_order(field.name)


def _is_store(path: Path) -> bool:
    return path.suffix.lower() == ".zarr" or (path / "zarr.json").exists() or (path / ".zgroup").exists()


def _is_image(name: str) -> bool:
    return name.lower().endswith(_TIFF_SUFFIXES + _PICTURE_SUFFIXES)


def _labelled_folders(paths: list[Path]) -> dict[str, list[Path]]:
    """The images and stores of each folder, under the name that its plate has unless the files give one."""
    entries: dict[Path, dict[Path, None]] = defaultdict(dict)
    labels: dict[Path, str] = {}
    for path in (Path(os.path.normpath(path)) for path in paths):
        with reading(path):
            if not path.exists():
                raise InputError(f"{path} does not exist")
            if path.is_file() and not _is_image(path.name):
                raise InputError(
                    f"{path.name} is not a kind of image that paracount reads: TIFF, PNG, JPEG or OME-Zarr"
                )
            root = path if path.is_dir() and not _is_store(path) else path.parent
            for entry in _walk(path, set()) if root == path else [path]:
                entries[entry.parent][entry] = None
                labels.setdefault(
                    entry.parent, root.name if entry.parent == root else entry.parent.relative_to(root).as_posix()
                )
    # Two inputs can have folders of one name, and must not pool their wells.
    while repeated := {label for label, count in Counter(labels.values()).items() if count > 1}:
        for folder, label in labels.items():
            if label in repeated:
                labels[folder] = Path(*folder.parts[-len(Path(label).parts) - 1 :]).as_posix()
    return {labels[folder]: list(found) for folder, found in entries.items()}


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited or (folder.name in (OVERLAYS, LABELS) and is_results_folder(folder.parent)):
        return
    visited.add(folder.resolve())
    with reading(folder), os.scandir(folder) as listing:
        entries = sorted(
            (entry.name, entry.is_dir()) for entry in listing if not entry.name.startswith((".", "__MACOSX"))
        )
    for name, is_folder in entries:
        if is_folder and not _is_store(folder / name):
            yield from _walk(folder / name, visited)
        elif is_folder or (_is_image(name) and not _THUMBNAIL.search(name)):
            yield folder / name


def _folder_fields(label: str, entries: list[Path], channels: Collection[str]) -> Iterator[Field]:
    tokens = {path: split_last_token(file_stem(path.name)) for path in entries if _is_image(path.name)}
    # Once one file of a field has a known token, its sisters' tokens are channels too.
    split = {name for name, token in tokens.values() if is_channel(token, channels)}
    files: dict[str, list[tuple[str, Path]]] = defaultdict(list)
    for path in entries:
        name, token = tokens.get(path, ("", ""))
        if token and name in split:
            files[name].append((token, path))
        else:
            yield from _whole_fields(path, label)
    for name, found in files.items():
        plate, well = plate_and_well(name)
        counts = Counter(token.casefold() for token, _ in found)
        twins = [path.name for token, path in found if counts[token.casefold()] > 1]
        problem = f"{' and '.join(twins)} claim the same channel" if twins else None
        yield Field(plate or label, well, name, {token: Plane(_channel_source(path)) for token, path in found}, problem)


def _channel_source(path: Path) -> Source:
    return TiffSource(path, alone=True) if path.suffix.lower() in _TIFF_SUFFIXES else PictureSource(path)


def _whole_fields(path: Path, label: str) -> list[Field]:
    name = file_stem(path.name)
    plate, well = plate_and_well(name)
    plate = plate or label
    if not _is_image(path.name):
        from paracount_storage.ome_zarr import store_fields

        return store_fields(path, plate, well, name)
    if path.suffix.lower() in _PICTURE_SUFFIXES:
        return fields_of(PictureSource(path), plate, well, name)
    try:
        series = TiffSource(path).every_series()
    except InputError as error:
        return [Field(plate, well, name, {}, str(error))]
    names = [f"{name}_s{source.series + 1}" if len(series) > 1 else name for source in series]
    return [field for source, own in zip(series, names, strict=True) for field in fields_of(source, plate, well, own)]


def _separate_plates(by_folder: dict[str, list[Field]]) -> list[Field]:
    """Files may spread one plate over folders. But if a well recurs, each folder holds a plate of its own."""
    folders: dict[tuple[str, str | None], set[str]] = defaultdict(set)
    for label, fields in by_folder.items():
        for field in fields:
            folders[field.plate, field.well].add(label)
    recurring = {plate for (plate, _), labels in folders.items() if len(labels) > 1}
    return [
        replace(field, plate=f"{label}/{field.plate}") if field.plate in recurring else field
        for label, fields in by_folder.items()
        for field in fields
    ]


def _without_duplicates(fields: list[Field]) -> list[Field]:
    unique: dict[tuple[str, str], Field] = {}
    for field in fields:
        key = field.plate, field.name
        unique[key] = (
            replace(field, problem=f"several files claim to be field {field.name}") if key in unique else field
        )
    return list(unique.values())
