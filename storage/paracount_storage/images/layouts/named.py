"""The fields of files that an instrument's naming, or the user's pattern, describes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from paracount_storage.errors import InputError
from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.layouts.assembly import Found, Naming, PlaneFile, assemble, channels_by_action
from paracount_storage.images.layouts.folders import Listing
from paracount_storage.images.layouts.schemes import INSTRUMENTS, Scheme, user_scheme
from paracount_storage.images.layouts.stacks import ChannelMetadata
from paracount_storage.images.names import valid_text
from paracount_storage.phrases import some

# EVOS can save each field raw, for display and merged, and the same three stitched. The first here is the truest.
_RENDITIONS = ("R", "D", "TR", "TD", "M", "TM")


def patterned_plates(listing: Listing, labels: dict[Path, str], pattern: str) -> Iterator[tuple[Path, Found]]:
    """Each plate with its folder, which is the one above any that the pattern spans."""
    scheme, unmatched, examples = user_scheme(pattern), [], dict[Path, Naming]()
    planes: dict[Path, list[PlaneFile]] = defaultdict(list)
    samples: dict[str, tuple[str, str]] = {}
    for folder, files in listing.images.items():
        above = [parent for parent in (folder, *folder.parents) if parent in labels]
        top = above[min(pattern.replace("[^/]", "").count("/"), len(above) - 1)]
        for name, file in files.items():
            texts = (valid_text(f"{folder.as_posix()}/{ending}") for ending in (file.stem, name))
            if parts := next(filter(None, map(scheme.parts, texts)), None):
                planes[top].append(scheme.plane(parts, file, labels[top]))
                if any(sample := (parts.get("condition", ""), parts.get("replicate", ""))):
                    samples[planes[top][-1].site.plate] = sample
                examples.setdefault(top, scheme.naming(name, parts, "--pattern"))
            else:
                unmatched.append(name)
                listing.left_out[file.path] = "--pattern does not match it"
    if unmatched and not planes:
        raise InputError(f"--pattern {pattern} matches none of the files, such as {some(unmatched, 2)}")
    gaps = [f"--pattern leaves out {some(map(valid_text, unmatched), 5)}"] if unmatched else []
    for top, found in planes.items():
        yield (
            top,
            Found(
                [replace(field, sample=samples.get(field.physical_plate)) for field in assemble(found, "field")],
                gaps,
                namings=[examples[top]],
            ),
        )


def instrument_fields(files: dict[str, ImageFile], label: str) -> Found:
    """Takes from `files` those that an instrument named."""
    found = Found()
    for instrument, scheme in INSTRUMENTS.items():
        named = {file: parts for file in files.values() if (parts := scheme.parts(valid_text(file.stem)))}
        if not named:
            continue
        for name, file in list(files.items()):
            if name.startswith(scheme.calibration):
                found.left_out[file.path] = "the instrument's calibration"
            if file in named or file.path in found.left_out:
                del files[name]
        found.left_out |= (copies := _renditions(named))
        planes = _planes(scheme, {file: parts for file, parts in named.items() if file.path not in copies}, label)
        metadata = {
            plane.channel: ChannelMetadata(use_file_pixel_size=scheme.use_file_pixel_size)
            for plane in planes
            if plane.channel
        }
        example = next(iter(named))
        found += Found(
            assemble(planes, "plate", metadata), namings=[scheme.naming(example.path.name, named[example], instrument)]
        )
    return found


def _renditions(named: Mapping[ImageFile, Mapping[str, str]]) -> dict[Path, str]:
    ranks = {
        file: _RENDITIONS.index(parts["rendition"].upper()) for file, parts in named.items() if "rendition" in parts
    }
    best: dict[str, int] = {}
    for file, rank in ranks.items():
        best[named[file]["plate"]] = min(rank, best.get(named[file]["plate"], rank))
    return {
        file.path: "a display copy of other files" for file, rank in ranks.items() if rank > best[named[file]["plate"]]
    }


def _planes(scheme: Scheme, named: Mapping[ImageFile, Mapping[str, str]], label: str) -> list[PlaneFile]:
    planes = [scheme.plane(parts, file, label) for file, parts in named.items()]
    reads = [parts.get("read", "") for parts in named.values()]
    # Two reads of a plate may each take some of the channels. If they take the same, they are two measurements.
    if len(set(reads)) > 1 and len({(plane.site, plane.channel, plane.depth) for plane in planes}) < len(planes):
        sites = (plane.site._replace(plate=f"{label}_read{read}") for plane, read in zip(planes, reads, strict=True))
        planes = [plane._replace(site=site) for plane, site in zip(planes, sites, strict=True)]
    return channels_by_action(planes, [int(parts.get("action", 0)) for parts in named.values()])
