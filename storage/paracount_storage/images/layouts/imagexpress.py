"""ImageXpress exports: `name_B02_s1_w1.TIF`, under optional `TimePoint_n` and `ZStep_n` folders."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from paracount_storage.errors import InputError, reading
from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.files.tiff import metaseries_properties
from paracount_storage.images.indexes import open_index
from paracount_storage.images.layouts.assembly import Found, Naming, PlaneFile, Site, assemble
from paracount_storage.images.layouts.folders import Listing
from paracount_storage.images.layouts.stacks import ChannelMetadata
from paracount_storage.images.sources import LONGEST_AXIS, MOST_PLANES
from paracount_storage.phrases import some
from paracount_storage.wells import parse_well, well_name

_NAME = re.compile(
    r"(?P<plate>.+)_(?P<well>(?-i:[A-Z]{1,2})[0-9]{2})(?:_s(?P<site>[0-9]+?))?(?:_w(?P<wave>[0-9]{1,2}?))?"
    r"(?P<guid>[0-9A-F]{8}(?:-[0-9A-F]{4}){3}-[0-9A-F]{12})?\.tiff?",
    re.IGNORECASE,
)
_STEP_FOLDER = re.compile(r"(TimePoint|ZStep)_([0-9]+)", re.IGNORECASE)


@dataclass(frozen=True)
class _Declared:
    """What the .HTD file says was to be acquired."""

    waves: dict[str, str] = field(default_factory=dict)
    wells: tuple[str, ...] = ()
    sites: int = 0
    depths: int = 0
    times: int = 0


def plates(listing: Listing, *, projected: bool) -> Iterator[tuple[Path, Found]]:
    """Each plate, with its top folder. The names are common, so something else must point to this instrument."""
    candidates: dict[tuple[Path, str], list[PlaneFile]] = defaultdict(list)
    marked = set()
    for folder, files in listing.images.items():
        top, steps = _top_and_steps(folder, listing)
        for name, file in files.items():
            if (match := _NAME.fullmatch(name)) and (well := parse_well(match["well"])):
                number = match["site"] and int(match["site"])
                site = _site(match["plate"], well, number or None, steps.get("timepoint"))
                wave, depth = f"w{int(match['wave'] or 1)}", steps.get("zstep") or None
                candidates[top, site.plate].append(PlaneFile(site, wave, depth, file))
                if steps or match["guid"]:
                    marked.add((top, site.plate))
    descriptions = {
        (_top_and_steps(path.parent, listing)[0], path.stem): path for path in listing.named_indexes(r".*\.htd")
    }
    for key, planes in candidates.items():
        paths = {plane.channel: plane.file.path for plane in planes if isinstance(plane.file, ImageFile)}
        if key in marked or key in descriptions or metaseries_properties(next(iter(paths.values()))):
            for plane in planes:
                if isinstance(plane.file, ImageFile):
                    listing.remove(plane.file.path)
            declared = _read_description(descriptions[key]) if key in descriptions else _Declared()
            names = {
                wave: declared.waves.get(wave) or metaseries_properties(path).get("_IllumSetting_", "")
                for wave, path in paths.items()
            }
            found = _plate(planes, declared, names, projected)
            example = next(iter(paths.values())).name
            parts = [(text, part) for part, text in _NAME.match(example).groupdict().items() if text]  # type: ignore[union-attr]
            yield key[0], replace(found, namings=[Naming(example, "ImageXpress", parts)])


def _site(plate: str, well: str, number: int | None, time: int | None) -> Site:
    return Site(plate, well, f"{plate}_{well}" + (f"_s{number}" if number else ""), time)


def _top_and_steps(folder: Path, listing: Listing) -> tuple[Path, dict[str, int]]:
    steps = {}
    while (match := _STEP_FOLDER.fullmatch(folder.name)) and folder.parent in listing.roots:
        steps[match[1].lower()], folder = int(match[2]), folder.parent
    return folder, steps


def _read_description(path: Path) -> _Declared:
    with reading(path.name), open_index(path) as file:
        # It is in the writer's code page, but all that matters here is ASCII.
        rows = csv.reader(file.read().decode("latin-1").split("\n"), skipinitialspace=True)
        values = {row[0]: [value.strip() for value in row[1:]] for row in rows if len(row) > 1}

        def numbered(prefix: str) -> dict[int, list[str]]:
            return {
                int(key.removeprefix(prefix)): row for key, row in values.items() if re.fullmatch(rf"{prefix}\d+", key)
            }

        def count(key: str, switch: str | None = None) -> int:
            return int(values.get(key, ["0"])[0]) if switch is None or values.get(switch) == ["TRUE"] else 0

        chosen = [
            (row, n)
            for row, marks in numbered("WellsSelection").items()
            for n, mark in enumerate(marks, 1)
            if mark == "TRUE"
        ]
        declared = _Declared(
            {f"w{n}": row[0] for n, row in numbered("WaveName").items() if values.get(f"WaveCollect{n}") != ["0"]},
            tuple(filter(None, (well_name(*position) for position in chosen))),
            sum(row.count("TRUE") for row in numbered("SiteSelection").values())
            if values.get("Sites") == ["TRUE"]
            else 0,
            count("ZSteps", "ZSeries"),
            count("TimePoints"),
        )
    planes = len(declared.wells) * max(declared.sites, 1) * max(declared.depths, 1)
    if planes > MOST_PLANES or max(declared.depths, declared.times) > LONGEST_AXIS:
        raise InputError(f"{path.name} claims more than {MOST_PLANES:,} planes, or {LONGEST_AXIS:,} steps")
    return declared


def _plate(planes: list[PlaneFile], declared: _Declared, names: dict[str, str], projected: bool) -> Found:
    plate = planes[0].site.plate
    times, depths = {plane.site.time for plane in planes}, {plane.depth for plane in planes} - {None}
    absent = {
        "channels": [name for wave, name in declared.waves.items() if wave not in names],
        "depths": [f"ZStep_{n}" for n in range(1, declared.depths + 1) if depths and n not in depths],
        "time points": [f"TimePoint_{n}" for n in range(1, declared.times + 1) if times != {None} and n not in times],
    }
    gaps = [
        f"plate {plate} lacks {kind} that its .HTD file declares: {some(lost, 5)}"
        for kind, lost in absent.items()
        if lost
    ]
    # With one site to a well, the names may or may not number it.
    numbers = range(1, declared.sites + 1) if re.search(r"_s[0-9]+$", planes[0].site.name) else [0]
    expected = {
        _site(plate, well, number, time): "its files are absent, though the .HTD file declares it"
        for well, number, time in product(declared.wells, numbers, times)
    }
    metadata = {wave: ChannelMetadata(name, use_file_pixel_size=True) for wave, name in names.items()}
    return Found(assemble(_whole_stacks(planes, declared.depths, projected), "listed", metadata, expected), gaps)


def _whole_stacks(planes: list[PlaneFile], declared_depths: int, projected: bool) -> Iterator[PlaneFile]:
    """Each stack with its absent planes named. The instrument's own maximum stands in for one that has any."""
    stacks: dict[tuple[Site, str], list[PlaneFile]] = defaultdict(list)
    deepest: dict[str, int] = defaultdict(int)
    for plane in planes:
        stacks[plane.site, plane.channel].append(plane)
        deepest[plane.channel] = max(deepest[plane.channel], plane.depth or 0)
    overall = max(deepest.values())
    for (site, wave), stack in stacks.items():
        # A wave that is imaged at one depth is either repeated in every step, or only in the first.
        last = deepest[wave] if deepest[wave] < min(overall, 2) or not overall else max(declared_depths, overall)
        if last > LONGEST_AXIS:
            raise InputError(f"plate {site.plate} has a folder ZStep_{last}; the limit is {LONGEST_AXIS:,}")
        absent = sorted(set(range(1, last + 1)) - {plane.depth for plane in stack})
        projections = [plane for plane in stack if plane.depth is None]
        if absent and projected and projections and all(map(_is_maximum, projections)):
            yield from projections
        else:
            yield from stack
            yield from (PlaneFile(site, wave, depth, f"ZStep_{depth} of wave {wave} is absent") for depth in absent)


def _is_maximum(projection: PlaneFile) -> bool:
    """With no method, it is a copy of the wave's only plane."""
    properties = metaseries_properties(projection.file.path) if isinstance(projection.file, ImageFile) else {}
    return bool(properties) and properties.get("Z Projection Method", "Maximum") == "Maximum"
