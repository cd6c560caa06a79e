"""Join files into fields by what each is said to be, never by their order."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field, Plane, distinct_names, fields_of, time_points
from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.layouts.stacks import ChannelMetadata, FileStack
from paracount_storage.images.names import natural_order
from paracount_storage.images.sources import LONGEST_AXIS, MOST_PLANES, Image, Source

# Which planes a stack should have: those that are listed for it, all that its channel has anywhere on the plate, or
# those down to the deepest of its own field.
Depths = Literal["listed", "plate", "field"]


class Site(NamedTuple):
    plate: str
    well: str | None
    name: str
    time: int | None = None


class PlaneFile(NamedTuple):
    """`file` is text if there is none, and then says why. With no `channel`, the file names its own."""

    site: Site
    channel: str
    depth: int | None
    file: ImageFile | str


class Naming(NamedTuple):
    """How one name, and those like it, were read: by what `rule`, and each part's text with its meaning."""

    example: str
    rule: str
    parts: list[tuple[str, str]]


@dataclass
class Found:
    """`gaps` are what should exist and does not, beyond what any one field reports.

    `left_out` gives the reason for each file that is in no field.
    """

    fields: list[Field] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)
    namings: list[Naming] = field(default_factory=list)

    @property
    def left_out_files(self) -> list[dict[str, str]]:
        return [{"file": path.as_posix(), "reason": reason} for path, reason in self.left_out.items()]

    def __iadd__(self, other: "Found") -> "Found":
        self.fields += other.fields
        self.gaps += other.gaps
        self.left_out |= other.left_out
        self.namings += other.namings
        return self


def channels_by_action(planes: Sequence[PlaneFile], actions: Sequence[int]) -> list[PlaneFile]:
    """A Yokogawa can image a field in one channel twice, in two actions. Each is then a channel."""
    used = defaultdict(set)
    for plane, action in zip(planes, actions, strict=True):
        used[plane.site, plane.channel].add(action)
    twice = {channel for (_, channel), numbers in used.items() if len(numbers) > 1}
    return [
        plane._replace(channel=f"{plane.channel}_A{action:02}") if plane.channel in twice else plane
        for plane, action in zip(planes, actions, strict=True)
    ]


def assemble(
    planes: Iterable[PlaneFile],
    depths: Depths,
    metadata: Mapping[str, ChannelMetadata] | None = None,
    expected: Mapping[Site, str] | None = None,
) -> list[Field]:
    """`metadata` is by channel. `expected` gives sites that should exist, each with what to say if it has no file."""
    sites: dict[Site, dict[str, dict[int | None, ImageFile | str]]] = defaultdict(lambda: defaultdict(dict))
    plate_depths: dict[tuple[str, str], set[int]] = defaultdict(set)
    for site, channel, depth, file in planes:
        stack = sites[site][channel]
        stack[depth] = _clash(stack[depth], file) if depth in stack else file
        if depth is not None:
            plate_depths[site.plate, channel].add(depth)
    wanted = {key: sorted(found) if depths == "plate" else _unbroken(found) for key, found in plate_depths.items()}
    names = distinct_names({key: item.name for key, item in (metadata or {}).items()})
    times: dict[str, set[int | None]] = defaultdict(set)
    for site in (all_sites := [*sites, *(site for site in expected or () if site not in sites)]):
        times[site.plate] |= {site.time} - {None}

    def channel_stack(site: Site, channel: str, deepest: int) -> FileStack:
        files = sites[site][channel]
        # A file with no depth, beside files that have one, is their projection.
        steps: list[int | None] = [*sorted(depth for depth in files if depth is not None)] or [None]
        if depths != "listed" and steps != [None]:
            steps = [depth for depth in wanted[site.plate, channel] if depths == "plate" or depth <= deepest]
        name = f"channel {names.get(channel, channel)}" if channel else site.name
        parts = [files.get(depth, f"depth {depth} of {name} is absent") for depth in steps]
        return FileStack(name, parts, (metadata or {}).get(channel))

    fields = []
    for site in all_sites:
        time = site.time if len(times[site.plate]) > 1 else None
        is_named = time is None or re.search(rf"(?<![a-z])t(ime)?0*{time}(?![0-9])", site.name, re.IGNORECASE)
        name = site.name if is_named else f"{site.name}_t{time}"
        if site not in sites:
            fields.append(Field(site.plate, site.well, name, {}, (expected or {})[site], time))
            continue
        deepest = max(depth or 0 for files in sites[site].values() for depth in files)
        keys = sorted(sites[site], key=natural_order)
        stacks = {names.get(key, key): channel_stack(site, key, deepest) for key in keys}
        for made in _site_fields(site._replace(name=name), stacks):
            fields.append(made if made.time is not None else replace(made, time=time))
    return fields


def _clash(first: ImageFile | str, second: ImageFile | str) -> str:
    if isinstance(first, str) or isinstance(second, str):
        return first if isinstance(first, str) else str(second)
    return f"{first.path.name} and {second.path.name} claim to be the same plane"


def _unbroken(depths: set[int]) -> list[int]:
    """Evenly spaced from the first to the last, so that a depth that every field lacks is still missed."""
    ordered = sorted(depths)
    if not any(after - before == 1 for before, after in pairwise(ordered)) or ordered[-1] - ordered[0] > LONGEST_AXIS:
        return ordered
    return list(range(ordered[0], ordered[-1] + 1))


def _site_fields(site: Site, stacks: Mapping[str, FileStack]) -> list[Field]:
    if "" in stacks and len(stacks) > 1:
        return [Field(site.plate, site.well, site.name, {}, f"several files claim to be field {site.name}")]
    first = next(iter(stacks.values()))
    sizes = {} if first.metadata and first.metadata.shape else _sizes(first)
    # A file that is alone and has channels of its own is not one channel, whatever its name ends in.
    if "" in stacks or (len(stacks) == 1 and sizes.get("C", 1) > 1):
        if len(first.depths) == len(first.present) == 1:
            return file_fields(first.present[0], site)
        return fields_of(first, site.plate, site.well, site.name)
    if len({name.casefold() for name in stacks}) < len(stacks):
        problem = f"{' and '.join(stack.name for stack in stacks.values())} claim the same channel"
        return [Field(site.plate, site.well, site.name, {}, problem)]
    series = Field(site.plate, site.well, site.name, {name: Plane(stack) for name, stack in stacks.items()})
    return time_points(series, sizes.get("T", 1))


def _sizes(source: Source) -> Mapping[str, int]:
    try:
        return source.header.sizes
    except InputError:
        return {}  # The channel reports this itself, if it is used.


def file_fields(file: ImageFile, site: Site) -> list[Field]:
    try:
        images = file.images()
    except InputError as error:
        return [Field(site.plate, site.well, site.name, {}, str(error))]
    if sum(math.prod(_sizes(image.source).values()) for image in images) > MOST_PLANES:
        return [Field(site.plate, site.well, site.name, {}, f"{file.path.name} claims over {MOST_PLANES:,} planes")]
    return [field for image in images for field in image_fields(image, file, site)]


def image_fields(image: Image, file: ImageFile, site: Site) -> list[Field]:
    name = site.name if image.number is None else f"{site.name}_s{image.number}"
    # A file that holds several wells is a plate.
    plate = file.stem if image.well and image.number and not site.well else site.plate
    return fields_of(image.source, plate, image.well or site.well, name)
