"""The fields of files that follow no instrument's naming."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field
from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.formats import COMPANION
from paracount_storage.images.layouts.assembly import (
    Found,
    Naming,
    PlaneFile,
    Site,
    assemble,
    file_fields,
    image_fields,
)
from paracount_storage.images.naming.likeness import Thumbnails, has_channels
from paracount_storage.images.naming.parts import Name, Role
from paracount_storage.images.naming.samples import sites_of
from paracount_storage.images.naming.subfolders import Batch
from paracount_storage.images.naming.views import assign_channels_and_depths, false_well_row
from paracount_storage.images.slides import separate_whole_slide
from paracount_storage.images.sources import Image

_UNNAMED, _SAMPLED = "unnamed", 16


def loose_fields(batch: Batch, label: str, prefix: str, named: Collection[str], *, smears: bool) -> Found:
    """`label` and `prefix` are as for `sites_of`. `named` are the channels that the user has named."""
    # The channels that the user names change the reading only if they must, so that it is the one `inspect` showed.
    thumbnails, wanted = Thumbnails(), {channel.casefold() for channel in named}
    try:
        single, names_by_set = _read_names(batch, batch.channels, thumbnails, smears)
        _rename_channels(single, wanted)
        wanted -= {value for name in single for value in name.values(Role.CHANNEL)}
        wanted = {channel for channel in wanted if any(channel in text.casefold() for text in batch.spellings.values())}
    except InputError:
        if not wanted:
            raise
    if wanted:
        single, names_by_set = _read_names(batch, {*named, *batch.channels}, thumbnails, smears)
    set_names = list(dict.fromkeys(name for names in names_by_set.values() for name in names))
    for part in (part for name in set_names for part in name.having(Role.CHANNEL, Role.DEPTH, Role.TIME)):
        part.role = Role.REMARK
    sites = sites_of([*single, *set_names], label, prefix, smears=smears)
    planes, left_out = _without_merged_copies([_plane(name, sites[name]) for name in single])
    fields = assemble(planes, "field")
    for file, names in names_by_set.items():
        fields += _set_fields(file, file.images(), [sites[name] for name in names])
    return Found(
        [separate_whole_slide(field) for field in fields], left_out=left_out, namings=_namings([*single, *set_names])
    )


def _read_names(
    batch: Batch, named: Collection[str], thumbnails: Thumbnails, smears: bool
) -> tuple[list[Name], dict[ImageFile, list[Name]]]:
    """The names of single files, with their channels and depths, and the `_image_names` of each OME-TIFF set."""
    names = [Name.of(spelling, file, named) for file, spelling in batch.spellings.items()]
    if row := false_well_row(names, thumbnails):
        names = [Name.of(name.spelling, name.file, named, row) for name in names]
    sets = _ome_sets(names)
    spread = {path for images in sets.values() for image in images for path in image.source.files()}
    by_path = {name.file.path: name for name in names if name.file and (name.file.path in spread or name.file in sets)}
    if single := [name for name in names if name.file and name.file.path not in by_path]:
        assign_channels_and_depths(single, thumbnails, smears=smears)
    return single, {file: _image_names(file, images, by_path) for file, images in sets.items()}


def _rename_channels(names: Sequence[Name], wanted: Collection[str]) -> None:
    """Where a name gives its channel twice, as in `c1_DAPI`, either will do."""
    for name in names:
        if detail := next((part for part in name.having(Role.DETAIL) if part.value in wanted), None):
            for channel in name.having(Role.CHANNEL):
                channel.role, detail.role = Role.DETAIL, Role.CHANNEL


def _plane(name: Name, site: Site) -> PlaneFile:
    assert name.file
    channel = next((part.text for part in name.having(Role.CHANNEL)), "")
    return PlaneFile(site, channel, next((part.number for part in name.having(Role.DEPTH)), None), name.file)


def _without_merged_copies(planes: Sequence[PlaneFile]) -> tuple[list[PlaneFile], dict[Path, str]]:
    """A file with no channel in its name, beside files of its field that have one, merges them or is one more."""
    channels: dict[Site, set[str]] = defaultdict(set)
    for plane in planes:
        channels[plane.site] |= {plane.channel} - {""}
    kept, left_out = [], {}
    for plane in planes:
        assert isinstance(plane.file, ImageFile)
        if plane.channel or not channels[plane.site]:
            kept.append(plane)
        elif len(channels[plane.site]) > 1 or has_channels(plane.file):
            left_out[plane.file.path] = "a merged copy of other files"
        else:
            kept.append(plane._replace(channel=_UNNAMED))
    return kept, left_out


def _ome_sets(names: Sequence[Name]) -> dict[ImageFile, list[Image]]:
    """OME-TIFF images can be spread over files, each of which describes them all. One file speaks for each set."""
    files = [name.file for name in names if name.file and not (name.parts and name.parts[-1].role is Role.CHANNEL)]
    marked = [file for file in files if ".ome" in file.path.name.lower()]
    # Opening every file of a plate takes seconds, so a few show whether those with no `.ome` need it.
    if not any(_multi_file_images(file) for file in files[:: len(files) // _SAMPLED + 1]):
        files = marked
    sets, claimed = {}, set[Path]()
    for file in sorted(files, key=lambda file: not file.path.name.lower().endswith(COMPANION)):
        if file.path not in claimed and (images := _multi_file_images(file)):
            sets[file] = images
            claimed |= {path for image in images for path in image.source.files()}
    return sets


def _multi_file_images(file: ImageFile) -> list[Image]:
    with suppress(InputError):
        images = file.images()
        if any(path != file.path for image in images for path in image.source.files()):
            return images
    return []


def _image_names(file: ImageFile, images: Sequence[Image], by_path: dict[Path, Name]) -> list[Name]:
    """For each image, the name that places it: that of the file with its pixels, where each image has its own."""
    firsts = [next(iter(image.source.files()), file.path) for image in images]
    if len(set(firsts)) == 1 or any(image.well for image in images):
        return [by_path[file.path]] * len(images)
    for path in firsts:
        if path not in by_path:  # It is absent, and its field will say so.
            by_path[path] = Name.of(ImageFile(path).stem, None, ())
    return [by_path[path] for path in firsts]


def _set_fields(file: ImageFile, images: Sequence[Image], sites: Sequence[Site]) -> Iterator[Field]:
    if len(set(sites)) == 1:
        yield from file_fields(file, sites[0]._replace(time=None))
        return
    by_site = defaultdict(list)
    for image, site in zip(images, sites, strict=True):
        by_site[site].append(image)
    for site, members in by_site.items():
        for image in members:
            yield from image_fields(image if len(members) > 1 else Image(image.source), file, site)


def _namings(names: Sequence[Name]) -> list[Naming]:
    """An example of each way in which the names were read."""
    examples = {tuple(dict.fromkeys(part.role for part in name.parts)): name for name in reversed(names)}
    namings = []
    for name in reversed(examples.values()):
        parts: list[tuple[int, int, Role]] = []
        for part in name.parts:
            start = parts.pop()[0] if parts and parts[-1][2] is part.role else part.start
            parts.append((start, part.stop, part.role))
        namings.append(Naming(name.spelling, "name", [(name.text[a:b], role.value) for a, b, role in parts]))
    return namings
