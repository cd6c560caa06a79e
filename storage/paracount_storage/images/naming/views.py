"""Which parts of names tell apart pictures of the same cells: channels and planes in depth."""

import re
from collections.abc import Collection, Sequence

from paracount_storage.images.fields import COLOURS
from paracount_storage.images.naming.focus_positions import assign_focus_positions
from paracount_storage.images.naming.likeness import Thumbnails, has_channels
from paracount_storage.images.naming.parts import Name, Part, Role
from paracount_storage.images.naming.refusal import unclear_naming
from paracount_storage.images.naming.variation import (
    Column,
    Difference,
    columns,
    details_of,
    difference_between,
    sibling_groups,
)

WITHIN_FIELD = (Role.CHANNEL, Role.DEPTH, Role.DETAIL)
_SAME_CELLS = (Difference.STAIN, Difference.PLANE)
_PLACE = (Role.WELL, Role.SITE, Role.COUNTER, Role.STAMP)


def false_well_row(names: Sequence[Name], thumbnails: Thumbnails) -> str:
    """The letter that all the wells start with, if it stands for the channel, depth or time."""
    column = {name: part for name in names for part in name.having(Role.WELL)}
    rows = {part.text[0] for part in column.values()}
    if len(rows) != 1 or (row := rows.pop()) not in "cCdDzZtT":
        return ""
    if any(
        part.slot.startswith("named") and part.text[0] == row
        for name in set(names) - set(column)
        for part in name.parts
    ):
        return row
    if row in "cCdD" and any(map(_certain_channel, column)):
        return ""
    if row == "c" and not any(
        re.match("c([0-9]{2}|[0-9].[sf][0-9])", name.text[part.start :]) for name, part in column.items()
    ):
        return row
    return row if difference_between(sibling_groups(column, details_of(column)), thumbnails) in _SAME_CELLS else ""


def assign_channels_and_depths(names: Sequence[Name], thumbnails: Thumbnails, *, smears: bool) -> None:
    """Give each name one channel and one depth at most, and so one field with its siblings."""
    for name in names:
        if name.file is None or name.file.is_container:
            for part in name.having(Role.CHANNEL, Role.DEPTH, Role.TIME):
                part.role = Role.WORD
    assign_focus_positions(names, thumbnails)
    _assign_colours(names) if smears else _assign_channels(names, thumbnails)
    _assign_depths(names)
    _assign_serial_numbers(names, thumbnails)
    for column in columns(names, Role.NUMBER, Role.WORD, Role.COUNTER, Role.STAMP).values():
        _assign_by_pixels(names, column, thumbnails, smears)


def _last(name: Name) -> Part | None:
    return next((part for part in reversed(name.parts) if part.role not in (Role.DEPTH, Role.TIME)), None)


def _assign_colours(names: Sequence[Name]) -> None:
    """A smear has channels only if it was saved as its three colours."""
    column = {name: part for name in names if (part := _last(name)) and part.value in COLOURS}
    kept = {column[name] for group in sibling_groups(column, set()) if len(group) == len(COLOURS) for name in group}
    for part in {part for name in names for part in name.having(Role.CHANNEL)} - kept:
        part.role = Role.WORD


def _certain_channel(name: Name, constant: Collection[str] = ()) -> Part | None:
    """A dye's name can also be a strain's, and `c1` a coverslip's. These are channels whatever the pictures show."""
    parts = name.having(Role.CHANNEL)[::-1]
    varying = [part for part in parts if part.value not in constant]
    named = [part for part in varying if part.slot.startswith("named")]
    numbered = [part for part in varying if part.slot.startswith(("ch", "wave"))]
    trailing = [part for part in parts if part is _last(name) and not part.slot.startswith("c ")]
    return next(iter(named + numbered + trailing), None)


def _assign_channels(names: Sequence[Name], thumbnails: Thumbnails) -> None:
    constant = set.intersection(*(set(name.values(Role.CHANNEL)) for name in names))
    trailing = {part.value for name in names if (part := _last(name)) and part.role is Role.CHANNEL}
    chosen = {}
    for name in names:
        # What ends other names is a strain's name where it stands earlier.
        earlier = {part.value for part in name.having(Role.CHANNEL)[:-1]} & trailing
        if channel := _certain_channel(name, constant | earlier):
            chosen[name] = channel
    ambiguous = {part for name in names for part in name.having(Role.CHANNEL)} - set(chosen.values())
    for part in ambiguous:
        part.role = Role.WORD
    chosen |= _sibling_channels(names, chosen)
    for column in columns([name for name in names if name not in chosen] if ambiguous else [], Role.WORD).values():
        column = {name: part for name, part in column.items() if name not in chosen and part in ambiguous}
        groups = sibling_groups(column, details_of(column))
        if groups and (
            _is_numbered_like_channels(column) or difference_between(groups, thumbnails) is not Difference.CELLS
        ):
            chosen |= column
    for part in chosen.values():
        part.role = Role.CHANNEL
    details = details_of(chosen)
    unplaced = details and not all(name.having(*_PLACE) for name in chosen)
    if not unplaced or difference_between(sibling_groups(chosen, details), thumbnails) is not Difference.CELLS:
        for part in details:
            part.role = Role.DETAIL


def _sibling_channels(names: Sequence[Name], chosen: Column) -> dict[Name, Part]:
    """Once one file of a field has a channel, what its siblings have in the same place is a channel too."""
    frames = {(name.text[: part.start], name.text[part.stop :]) for name, part in chosen.items()}
    siblings = {}
    for name in names:
        if name in chosen or not frames or name.file is None or name.file.is_container:
            continue
        text = name.text
        for first, start in enumerate(name.parts):
            for last, stop in enumerate(name.parts[first : first + 3], first):
                if stop.role not in (Role.WORD, Role.NUMBER) or name in siblings:
                    break
                if (text[: start.start], text[stop.stop :]) in frames and (start.start or stop.stop < len(text)):
                    siblings[name] = Part(text[start.start : stop.stop], start.start, Role.CHANNEL, stop.slot)
                    name.parts = [*name.parts[:first], siblings[name], *name.parts[last + 1 :]]
    return siblings


def _is_numbered_like_channels(column: Column) -> bool:
    """As ZEN, NIS-Elements, Olympus and Fiji write them."""
    return all(
        re.fullmatch(r"c[0-9]{1,2}|C00[0-9]", part.text)
        or (re.fullmatch("C[0-9]", part.text) and re.search(rf"^{part.text}-|[0-9]{part.text}", name.text))
        for name, part in column.items()
    )


def _assign_depths(names: Sequence[Name]) -> None:
    """A number counts as depth only if some file differs from another in it alone, or in it and a running number."""
    column = {name: part for name in names for part in name.having(Role.DEPTH)}
    serials = {
        part for name in column for part in name.having(Role.COUNTER, Role.STAMP) if name.having(Role.WELL, Role.SITE)
    }
    kept = set(column.values()) if sibling_groups(column, serials) else set()
    for part in {part for name in column for part in name.having(Role.DEPTH)} - kept:
        part.role = Role.REMARK


def _assign_serial_numbers(names: Sequence[Name], thumbnails: Thumbnails) -> None:
    """A number or a time stamp that is new in every file would keep the channels and planes of a field apart."""
    viewed = [name for name in names if name.having(Role.CHANNEL, Role.DEPTH)]
    for column in columns(viewed, Role.NUMBER, Role.COUNTER, Role.STAMP).values():
        fields: dict[tuple[str, ...], list[Name]] = {}
        for name, serial in column.items():
            rest = (part.value for part in name.parts if part is not serial and part.role not in WITHIN_FIELD)
            fields.setdefault(tuple(rest), []).append(name)
        if (
            all(len({name.values(*WITHIN_FIELD) for name in group}) == len(group) for group in fields.values())
            and len(fields) < len({name.without(*WITHIN_FIELD) for name in column})
            and (
                all(name.having(Role.WELL, Role.SITE) for name in column)
                or difference_between(list(fields.values()), thumbnails) in _SAME_CELLS
            )
        ):
            for part in column.values():
                part.role = Role.DETAIL


def _assign_by_pixels(names: Sequence[Name], column: Column, thumbnails: Thumbnails, smears: bool) -> None:
    """Files that differ in a part that is not understood, and show the same cells, are channels or are refused."""

    def needs_comparing(name: Name, part: Part) -> bool:
        is_camera_number = part.role in (Role.COUNTER, Role.STAMP)
        if part.role in WITHIN_FIELD or (
            smears and (is_camera_number or len(name.parts) == 1 or name.having(Role.CHANNEL))
        ):
            return False
        return not (name.having(Role.CHANNEL) and (is_camera_number or part in name.plate_parts))

    column = {name: part for name, part in column.items() if needs_comparing(name, part)}
    details = set() if any(name.having(Role.CHANNEL) for name in column) else details_of(column)
    if not (groups := sibling_groups(column, details)):
        return
    if (difference := difference_between(groups, thumbnails)) in (Difference.CELLS, Difference.UNKNOWN):
        return
    first = groups[0][0]
    is_stain = difference is Difference.STAIN or (difference is Difference.PLANE and column[first].role is Role.WORD)
    if smears or not is_stain or first.having(Role.CHANNEL) or has_channels(first.file):
        raise unclear_naming(names, groups[0], column, difference)
    values = {column[name].value for group in groups for name in group}
    for name, part in column.items():
        if part.value in values:
            _make_channel(name, part, details)


def _make_channel(name: Name, channel: Part, details: Collection[Part]) -> None:
    """With the word or number that it is joined to, as in `det1`."""
    for other in [other for other in name.parts if other is not channel]:
        is_label = other.role is Role.WORD and channel.role is Role.NUMBER and other.stop == channel.start
        if is_label or (other in details and other.start == channel.stop):
            start, stop = min(other.start, channel.start), max(other.stop, channel.stop)
            channel.text, channel.start = name.text[start:stop], start
            name.parts.remove(other)
        elif other in details:
            other.role = Role.DETAIL
    channel.role = Role.CHANNEL
