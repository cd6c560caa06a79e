"""Offer the listed files to each layout in turn: a pattern, indexes, instruments' names, and then any names."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from paracount_storage.images.fields import Field
from paracount_storage.images.formats import COMPANION
from paracount_storage.images.layouts import harmony, imagexpress, yokogawa
from paracount_storage.images.layouts.assembly import Found, Naming
from paracount_storage.images.layouts.folders import Listing, folder_labels
from paracount_storage.images.layouts.loose import loose_fields
from paracount_storage.images.layouts.named import instrument_fields, patterned_plates
from paracount_storage.images.layouts.stores import listed_store_plates
from paracount_storage.images.names import plate_and_well, split_last_token, valid_text
from paracount_storage.images.naming.copies import FURTHER_CHANNEL, derived_files
from paracount_storage.images.naming.subfolders import batches


def listed_plates(
    listing: Listing, channels: Collection[str], axes: str | None, pattern: str | None, *, projected: bool, smears: bool
) -> Iterator[tuple[str, Found]]:
    """What each layout finds, under the label of its folder. A file belongs to the first layout that takes it."""
    labels = folder_labels(listing.roots)
    yield from listed_store_plates(listing, labels, axes, smears)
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
            loose_fields(batch, labels[folder], listing.plate_prefix(folder, labels[folder]), channels, smears=smears),
        )


def unused_files(listed: Sequence[Path], fields: Sequence[Field]) -> dict[Path, str]:
    """Whatever a layout has taken and then passed over, such as a projection beside its stack."""
    if any(field.problem for field in fields):
        return {}  # A failed field keeps no list of its files.
    sources = {id(plane.source): plane.source for field in fields for plane in field.channels.values()}
    used = {path for source in sources.values() for path in source.files()}
    unused = (path for path in listed if path not in used and not path.name.lower().endswith(COMPANION))
    return dict.fromkeys(unused, "other files hold the same field")
