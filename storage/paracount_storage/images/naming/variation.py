"""Find the parts in which names differ, and see from the pictures what changes with them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import combinations, islice, pairwise

from paracount_storage.images.names import natural_order
from paracount_storage.images.naming.likeness import SAME_CELLS, Likeness, Thumbnails
from paracount_storage.images.naming.parts import Name, Part, Role

# By name, the part that it has in one slot.
Column = Mapping[Name, Part]
_MOST_CHANNELS, _MOST_GROUPS_COMPARED = 8, 4
_DETAILS = (Role.WORD, Role.NUMBER, Role.CONDITION)


class Difference(Enum):
    """What changes when a part of the name does."""

    STAIN = auto()
    # The focus, the time or the processing.
    PLANE = auto()
    CELLS = auto()
    # Some of the files show the same cells, and others do not.
    UNEVENLY = auto()
    UNKNOWN = auto()


def columns(names: Iterable[Name], *roles: Role) -> dict[str, Column]:
    """The slots that hold different things in different names, the last in the names first."""
    found: dict[str, dict[Name, Part]] = defaultdict(dict)
    for name in names:
        for part in reversed(name.having(*roles)):
            found[part.slot][name] = part
    return {slot: column for slot, column in found.items() if len({part.value for part in column.values()}) > 1}


def details_of(column: Column) -> set[Part]:
    """The parts that come and go with this one's value, as `xUV` does with `c1`."""
    sizes = Counter(part.value for part in column.values())
    others = {name: [other for other in name.having(*_DETAILS) if other is not part] for name, part in column.items()}
    holders: dict[str, Counter[str]] = defaultdict(Counter)
    for name, parts in others.items():
        for value in {part.value for part in parts}:
            holders[value][column[name].value] += 1
    tied = {
        value: len(counts)
        for value, counts in holders.items()
        if len(counts) < len(sizes) and all(count == sizes[key] for key, count in counts.items())
    }
    # Two channels may share an exposure time, but if every value is shared, these are two sets of images.
    return {part for parts in others.values() for part in parts if part.value in tied} if 1 in tied.values() else set()


def sibling_groups(column: Column, ignored: set[Part]) -> list[list[Name]]:
    """Names that differ in this part alone, each group in the order of its values."""
    groups: dict[tuple[str, ...], dict[str, Name]] = defaultdict(dict)
    for name, part in column.items():
        others = (other for other in name.parts if other is not part and other not in ignored)
        groups[tuple(other.value for other in others if other.role is not Role.DETAIL)][part.value] = name
    return [[group[value] for value in sorted(group, key=natural_order)] for group in groups.values() if len(group) > 1]


def difference_between(groups: Sequence[Sequence[Name]], thumbnails: Thumbnails) -> Difference:
    """From a few groups, spread over the listing. One chance pair of overlapping fields decides nothing."""
    verdicts: Counter[Difference] = Counter()
    for group in groups[:: -(-len(groups) // _MOST_GROUPS_COMPARED)] if groups else ():
        verdicts[_within_group(group, thumbnails)] += 1
        if max(verdicts[Difference.STAIN], verdicts[Difference.PLANE], verdicts[Difference.CELLS] - 1) == 2:
            break
    del verdicts[Difference.UNKNOWN]
    # The stains of a nearly uninfected field can have too little in common to be matched.
    if verdicts[Difference.STAIN] and 2 * verdicts[Difference.STAIN] >= verdicts[Difference.CELLS]:
        return Difference.STAIN
    return max(verdicts, key=lambda kind: (verdicts[kind], kind is not Difference.CELLS), default=Difference.UNKNOWN)


def _within_group(group: Sequence[Name], thumbnails: Thumbnails) -> Difference:
    few = len(group) <= _MOST_CHANNELS // 2
    seen: dict[tuple[Name, Name], Likeness] = {}
    for first, second in combinations(group, 2) if few else islice(pairwise(group), _MOST_CHANNELS - 1):
        seen[first, second] = thumbnails.compare(first.file, second.file)
        if not few and list(seen.values()) == [Likeness.DIFFERENT] * 3:
            break
    same = [pair for pair, likeness in seen.items() if likeness in SAME_CELLS]
    different = sum(likeness is Likeness.DIFFERENT for likeness in seen.values())
    stains = Likeness.RELATED in seen.values()
    if not same or (not stains and different > len(same)) or (not few and different > 2 * len(same)):
        return Difference.CELLS if different else Difference.UNKNOWN
    in_two_sets = different > 2 and any(not set(one) & set(other) for one, other in combinations(same, 2))
    if in_two_sets or (different > 1 and not few):
        return Difference.UNEVENLY
    neighbours = [seen[pair] for pair in pairwise(group) if pair in seen]
    is_stack = 2 * neighbours.count(Likeness.ALIKE) > len(neighbours)
    return Difference.PLANE if is_stack else Difference.STAIN if len(group) <= _MOST_CHANNELS else Difference.UNEVENLY
