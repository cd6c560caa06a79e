"""The plates of the OME-Zarr stores among the inputs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from paracount_storage.images.fields import Field
from paracount_storage.images.layouts.assembly import Found
from paracount_storage.images.layouts.folders import Listing
from paracount_storage.images.names import file_stem
from paracount_storage.images.naming.parts import Name
from paracount_storage.images.naming.samples import sites_of
from paracount_storage.ome_zarr.locations import Location
from paracount_storage.ome_zarr.manifest import record_of, relative_path_digests
from paracount_storage.ome_zarr.reader import store_fields


def store_plates(store: Location, label: str, axes: str | None) -> tuple[str, Found]:
    """A store that names its own plates is like a folder."""
    fields = store_fields(store, label, axes)
    names_plates = any(field.plate != label for field in fields)
    return f"{label}/{file_stem(store.name)}" if names_plates else label, Found(fields)


def listed_store_plates(
    listing: Listing, labels: dict[Path, str], axes: str | None, smears: bool
) -> Iterator[tuple[str, Found]]:
    stores: dict[tuple[Path, str], list[Field]] = defaultdict(list)
    for path in listing.stores:
        label, found = store_plates(Location.of(path), labels[path.parent], axes)
        stores[path.parent, label] += found.fields
    for (folder, label), fields in stores.items():
        yield label, Found(_by_condition(fields, labels[folder], listing.plate_prefix(folder, labels[folder]), smears))


def _by_condition(fields: list[Field], label: str, prefix: str, smears: bool) -> list[Field]:
    """Stores of single images are named as files are."""
    names = {field.name: Name.of(field.name, None, ()) for field in fields if field.plate == label and not field.well}
    sites = sites_of(list(names.values()), label, prefix, smears=smears)
    return [
        replace(field, plate=sites[names[field.name]].plate) if field.plate == label and field.name in names else field
        for field in fields
    ]


def is_copy_of_inputs(store: Path, listing: Listing) -> bool:
    """Whether it was ingested from files that are inputs too, which would then be counted twice."""
    if not (originals := set((record_of(store) or {}).get("originals", ()))):
        return False
    files = (file.path for folder in listing.images.values() for file in folder.values())
    return originals <= set(relative_path_digests(store, [*listing.stores, *files]))
