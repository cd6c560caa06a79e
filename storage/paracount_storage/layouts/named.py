"""The fields of files that no index describes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from paracount_storage.errors import InputError, some_of
from paracount_storage.fields import COLOURS, Field
from paracount_storage.files.opening import ImageFile
from paracount_storage.formats import COMPANION
from paracount_storage.layouts.assembly import Found, PlaneFile, Site, assemble, file_fields
from paracount_storage.layouts.folders import Listing
from paracount_storage.layouts.schemes import INSTRUMENTS, user_scheme
from paracount_storage.layouts.stacks import Stated
from paracount_storage.names import is_channel, plate_and_well, split_last_token, split_step
from paracount_storage.slides import apart_if_slide


def patterned_plates(listing: Listing, labels: dict[Path, str], pattern: str) -> Iterator[tuple[Path, Found]]:
    """Each plate with its folder, which is the one above any that the pattern spans."""
    scheme, unmatched = user_scheme(pattern), []
    planes: dict[Path, list[PlaneFile]] = defaultdict(list)
    for folder, files in listing.images.items():
        above = [parent for parent in (folder, *folder.parents) if parent in labels]
        top = above[min(pattern.replace("[^/]", "").count("/"), len(above) - 1)]
        for name, file in files.items():
            texts = (f"{folder.as_posix()}/{ending}" for ending in (file.stem, name))
            if plane := next(filter(None, (scheme.plane(text, file, labels[top]) for text in texts)), None):
                planes[top].append(plane)
            else:
                unmatched.append(name)
    if unmatched and not planes:
        raise InputError(f"--pattern {pattern} matches none of the files, such as {some_of(unmatched, 2)}")
    gaps = [f"--pattern leaves out {some_of(unmatched)}"] if unmatched else []
    for top, found in planes.items():
        yield top, Found(assemble(found, "field"), gaps)


def instrument_fields(files: dict[str, ImageFile], label: str) -> list[Field]:
    """Takes from `files` those that an instrument named."""
    fields = []
    for scheme in INSTRUMENTS.values():
        planes = {name: plane for name, file in files.items() if (plane := scheme.plane(file.stem, file, label))}
        stated = {plane.channel: Stated(trusts_files=scheme.trusts_files) for plane in planes.values() if plane.channel}
        fields += assemble(planes.values(), "plate", stated)
        for name in [name for name in files if name in planes or (planes and name.startswith(scheme.calibration))]:
            del files[name]
    return fields


def loose_fields(files: Collection[ImageFile], label: str, channels: Collection[str] | None) -> list[Field]:
    """`channels` are further names that a file name may end in. With None, only the three colours are channels."""
    fields, claimed, planes = [], set(), []
    companions = [file for file in files if file.path.name.lower().endswith(COMPANION)]
    for plane in _loose_planes([*companions, *(file for file in files if file not in companions)], label, channels):
        assert isinstance(plane.file, ImageFile)
        if plane.file.path in claimed:
            continue
        # An OME-TIFF image can be spread over files, each of which describes it all.
        if not plane.channel and (members := _members(plane.file)) - {plane.file.path}:
            claimed |= members
            fields += file_fields(plane.file, plane.site._replace(time=None))
        else:
            planes.append(plane)
    fields += assemble((plane for plane in planes if _path(plane) not in claimed), "field")
    return [apart_if_slide(field) for field in fields]


def _path(plane: PlaneFile) -> Path | None:
    return plane.file.path if isinstance(plane.file, ImageFile) else None


def _members(file: ImageFile) -> set[Path]:
    with suppress(InputError):
        return {path for image in file.images() for path in image.source.files()}
    return set()


def _loose_planes(files: list[ImageFile], label: str, channels: Collection[str] | None) -> Iterator[PlaneFile]:
    plain = [file for file in files if not file.is_container]
    depths = {file: split_step(file.stem, "z") for file in plain}
    # A number counts as depth only if some file differs from another in nothing else.
    if max(Counter(rest for rest, depth in set(depths.values()) if depth is not None).values(), default=0) < 2:
        depths = {file: (file.stem, None) for file in plain}
    tokens = {file: _channel_token(rest) for file, (rest, _) in depths.items()}
    # Once one file of a field has a known token, its sisters' tokens are channels too.
    split = {name for name, token in tokens.values() if is_channel(token, channels or ())}
    if channels is None:
        named = {(name, token.casefold()) for name, token in tokens.values()}
        split = {name for name in split if all((name, colour) in named for colour in COLOURS)}
    for file in files:
        stem, depth = depths.get(file, (file.stem, None))
        name, token = tokens.get(file, ("", ""))
        name, token = (name, token) if token and name in split else (stem, "")
        plate, well = plate_and_well(name)
        time = None if file.is_container else split_step(name, "t")[1]
        yield PlaneFile(Site(plate or label, well, name, time), token, depth, file)


def _channel_token(stem: str) -> tuple[str, str]:
    """The last token, unless that is the time, which stays with the field's name."""
    rest, time = split_step(stem, "t")
    if time is None or not stem.startswith(rest):
        return split_last_token(stem)
    name, token = split_last_token(rest)
    return name + stem.removeprefix(rest), token
