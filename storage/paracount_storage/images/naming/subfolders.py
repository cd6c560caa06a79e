"""Folders that stand for a well, a position, a plane or a channel, and so are part of their files' names."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.names import valid_text
from paracount_storage.images.naming.likeness import Thumbnails, has_channels
from paracount_storage.images.naming.parts import Name, Role, split_name
from paracount_storage.images.naming.variation import Difference, difference_between

# Olympus keeps the planes of one image in such a folder.
_OF_ONE_IMAGE = re.compile(r"(\.oif\.files|\.tiff?\.frames)$", re.IGNORECASE)
_MOST_CHANNELS = 8


@dataclass
class Batch:
    """The files that are read together, by their paths below one folder. `channels` are subfolders' names."""

    spellings: dict[ImageFile, str]
    channels: set[str] = field(default_factory=set)


def batches(
    images: Mapping[Path, Collection[ImageFile]], roots: Mapping[Path, Path], named: Collection[str], smears: bool
) -> dict[Path, Batch]:
    found = {
        folder: Batch({file: valid_text(file.stem) for file in files}) for folder, files in images.items() if files
    }
    for depth in range(max((len(folder.parts) for folder in found), default=0), 0, -1):
        siblings: dict[Path, dict[str, Batch]] = defaultdict(dict)
        for folder, batch in found.items():
            if len(folder.parts) == depth and roots[folder] != folder:
                siblings[folder.parent][folder.name] = batch
        for parent, members in siblings.items():
            channels = [] if smears else _channel_folders(members, named)
            places = all(_is_place(name, batch, smears) for name, batch in members.items())
            for name in (name for name in members if places or name in channels or _OF_ONE_IMAGE.search(name)):
                inner, outer = found.pop(parent / name), found.setdefault(parent, Batch({}))
                start = valid_text(_OF_ONE_IMAGE.sub("", name))
                outer.channels |= inner.channels | ({start} if name in channels else set())
                for file, text in inner.spellings.items():
                    outer.spellings[file] = text if _holds(text, start) else f"{start}/{text}"
    return found


def _holds(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text, re.IGNORECASE))


def _is_place(folder: str, batch: Batch, smears: bool) -> bool:
    """A folder of smears is a patient, who may well be called B12 or site1."""
    if smears:
        return bool(re.fullmatch(r"(xy|pos(ition)?)[_\- ]?[0-9]+", folder, re.IGNORECASE))
    parts = split_name(folder)
    roles = {part.role for part in parts}
    text = next(iter(batch.spellings.values()))
    return (
        bool(roles - {Role.REMARK})
        and roles <= {Role.WELL, Role.SITE, Role.DEPTH, Role.REMARK}
        and all(re.match(r"\w\D.*\d", part.text) for part in parts if part.role is Role.SITE)
        and not (Role.WELL in roles and any(part.role is Role.WELL for part in split_name(text)))
    )


def _channel_folders(members: Mapping[str, Batch], named: Collection[str]) -> list[str]:
    """Those whose files have the same names, state no other channel, and show the same cells."""
    if not 1 < len(members) <= _MOST_CHANNELS:
        return []
    by_name: dict[tuple[str, ...], dict[str, Name]] = defaultdict(dict)
    for folder, batch in members.items():
        for file, text in list(batch.spellings.items())[:50]:
            name = Name.of(text, file, [valid_text(folder)])
            if not file.is_container and set(name.values(Role.CHANNEL)) <= {folder.casefold()}:
                by_name[name.without(Role.CHANNEL)][folder] = name
    groups = [group for group in by_name.values() if len(group) > 1]
    folders = list(dict.fromkeys(folder for group in groups for folder in group))
    if not folders or any(has_channels(name.file) for name in groups[0].values()):
        return []
    slots = [parts[0].slot if len(parts := split_name(folder, named)) == 1 else "" for folder in folders]
    if any(slot.startswith(("named", "ch")) for slot in slots):
        return folders
    difference = difference_between([list(group.values()) for group in groups], Thumbnails())
    dyes = sum(slot.startswith("dye") for slot in slots)
    is_time = any(slot.startswith(("t ", "time", "date")) for slot in slots)
    return (
        folders
        if (difference is Difference.STAIN and not is_time) or (dyes > 1 and difference is not Difference.CELLS)
        else []
    )
