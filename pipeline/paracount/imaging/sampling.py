"""Before any counting: group the fields that share a calibration, and measure a few windows of each group."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import TypeVar

from paracount.counter import Failure, Mapper
from paracount.tiling import UnusableFieldError
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field
from paracount_storage.images.sources import Window

Group = TypeVar("Group", bound=Hashable)
Planned = TypeVar("Planned")
Measured = TypeVar("Measured")
# Of a larger field, parts of this size are sampled.
SAMPLE_WINDOW_PX = 1536


def plan_in_groups[Group: Hashable, Planned](
    fields: Sequence[Field],
    group_of: Callable[[Field], Group],
    plan_group: Callable[[Group, list[Field]], list[Planned | Failure]],
) -> list[Planned | Failure]:
    """One entry per field. `group_of` raises `InputError` for a field that cannot be counted."""
    plans: dict[int, Planned | Failure] = {}
    groups: dict[Group, list[int]] = defaultdict(list)
    for number, member in enumerate(fields):
        try:
            groups[group_of(member)].append(number)
        except InputError as error:
            plans[number] = Failure(str(error))
    for group, numbers in groups.items():
        plans |= zip(numbers, plan_group(group, [fields[number] for number in numbers]), strict=True)
    return [plans[number] for number in range(len(fields))]


@dataclass
class Sample[Measured]:
    measurements: list[Measured] = field(default_factory=list)
    unread: dict[int, Failure] = field(default_factory=dict)

    def failure(self, sampled: Field) -> Failure | None:
        """A field that could not be read fails even if it can be later, since the calibration was made without it."""
        return self.unread.get(id(sampled))


def sample_windows[Measured](
    measure: Callable[[Field, Window], Measured],
    windows: Iterable[tuple[Field, Window]],
    enough: Callable[[list[Measured]], bool],
    at_once: int,
    mapper: Mapper,
) -> Sample[Measured]:
    """`at_once` does not depend on the workers, so neither does the calibration."""
    sample, rest = Sample[Measured](), iter(windows)
    while not enough(sample.measurements) and (batch := list(islice(rest, at_once))):
        for (sampled, _), measured in zip(batch, mapper(partial(_attempt, measure), batch), strict=True):
            if isinstance(measured, Failure):
                sample.unread.setdefault(id(sampled), measured)
            else:
                sample.measurements.append(measured)
    return sample


def _attempt[Measured](measure: Callable[[Field, Window], Measured], place: tuple[Field, Window]) -> Measured | Failure:
    try:
        return measure(*place)
    except (InputError, UnusableFieldError) as error:
        return Failure.of(error)
