"""Before any counting: group the fields that share a calibration, and look at a few of each group."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

from paracount.run.graph import Failure, failure_from
from paracount.run.workers import Engine
from paracount.tiling import UnusableFieldError, Window
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field

Group = TypeVar("Group", bound=Hashable)
Planned = TypeVar("Planned")
Seen = TypeVar("Seen")
# Of a larger field, a survey looks at parts of this size.
SURVEY_WINDOW_PX = 1536


def plan_in_groups(
    fields: Sequence[Field],
    group_of: Callable[[Field], Group],
    plan_group: Callable[[Group, list[Field]], list[Planned | Failure]],
) -> list[Planned | Failure]:
    """One entry per field. `group_of` raises `InputError` for a field that cannot be counted."""
    plans: dict[int, Planned | Failure] = {}
    groups: dict[Group, list[int]] = defaultdict(list)
    for number, own in enumerate(fields):
        try:
            groups[group_of(own)].append(number)
        except InputError as error:
            plans[number] = Failure(str(error))
    for group, numbers in groups.items():
        plans |= zip(numbers, plan_group(group, [fields[number] for number in numbers]), strict=True)
    return [plans[number] for number in range(len(fields))]


@dataclass
class Sampling(Generic[Seen]):
    """What `look` has seen in windows of a group's fields."""

    engine: Engine
    look: Callable[[Field, Window], Seen]
    seen: list[Seen] = field(default_factory=list)
    _unread: dict[int, Failure] = field(default_factory=dict)

    def go_on(
        self, windows: Iterable[tuple[Field, Window]], at_once: int, enough: Callable[[list[Seen]], bool]
    ) -> None:
        """`at_once` does not depend on the workers, so neither does the calibration."""
        look, rest = self.look, iter(windows)

        def attempt(place: tuple[Field, Window]) -> Seen | Failure:
            try:
                return look(*place)
            except (InputError, UnusableFieldError) as error:
                return failure_from(error)

        while not enough(self.seen) and (batch := list(islice(rest, at_once))):
            for (own, _), found in zip(batch, self.engine.map(attempt, batch), strict=True):
                if isinstance(found, Failure):
                    self._unread.setdefault(id(own), found)
                else:
                    self.seen.append(found)

    def failure(self, sampled: Field) -> Failure | None:
        """A field that could not be read fails even if it can be later, since the calibration was made without it."""
        return self._unread.get(id(sampled))
