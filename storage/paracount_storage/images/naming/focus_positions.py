"""Planes in depth that are named by the position of the focus, as in `z-1`, `z_0.5` or `2um`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from paracount_storage.images.naming.likeness import Thumbnails
from paracount_storage.images.naming.parts import Name, Part, Role
from paracount_storage.images.naming.variation import Difference, difference_between, sibling_groups

_NUMBER = r"(?P<minus>-)?\+?(?P<number>[0-9]{1,6}(?:[.,p][0-9]{1,6})?)(?![0-9])"
_POSITIONS = (
    re.compile(rf"(?<![^\W\d_])[zZ][_ =]?{_NUMBER}(?: ?[uµμ]m)?"),
    re.compile(rf"(?<![^\W_]){_NUMBER} ?[uµμ]m(?![^\W_])"),
)


def assign_focus_positions(names: Sequence[Name], thumbnails: Thumbnails) -> None:
    """Such a part could also be a compound or a dose, so it is a depth only if the files show the same cells."""
    for pattern in _POSITIONS:
        matches = {
            name: match
            for name in names
            if name.file and not name.file.is_container and (match := pattern.search(name.text))
        }
        if all(_is_counted(name, match) for name, match in matches.items()):
            continue
        originals = {_with_depth(name, match): name for name, match in matches.items()}
        column = {name: name.having(Role.DEPTH)[0] for name in originals}
        # A hyphen that every name has is a separator.
        minus = 1 if all(match["minus"] for match in matches.values()) else -1
        positions = {}
        for name, original in originals.items():
            match = matches[original]
            positions[name] = float(re.sub("[,p]", ".", match["number"])) * (minus if match["minus"] else 1)
        stacks = [sorted(group, key=positions.__getitem__) for group in sibling_groups(column, set())]
        if difference_between(stacks, thumbnails) is not Difference.PLANE:
            continue
        # If the stacks share their positions, a plane that one lacks is missed. The stage's differ in each field.
        levels = sorted(set(positions.values()))
        is_shared = len(levels) == max(map(len, stacks))
        for stack in [list(originals)] if is_shared else stacks:
            for place, name in enumerate(stack):
                column[name].rank = 1 + (levels.index(positions[name]) if is_shared else place)
                originals[name].parts = name.parts


def _is_counted(name: Name, match: re.Match[str]) -> bool:
    """Whether the name gives its plane plainly, as `z03` does, and the match adds nothing to that."""
    return any(part.start != match.start() or part.stop == match.end() for part in name.having(Role.DEPTH))


def _with_depth(name: Name, match: re.Match[str]) -> Name:
    before = [part for part in name.parts if part.stop <= match.start()]
    after = [part for part in name.parts if part.start >= match.end()]
    return replace(name, parts=[*before, Part(match[0], match.start(), Role.DEPTH, "focus"), *after])
