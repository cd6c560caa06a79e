"""Which of a field's channels the user has given each role."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from paracount.assays.leishmania.setup import Staining
from paracount_storage.errors import InputError
from paracount_storage.images.fields import COLOURS, GREY, Field


@dataclass(frozen=True)
class ChannelChoice:
    nuclei: str | None = None
    parasites: str | None = None
    cytoplasm: str | None = None

    @property
    def named(self) -> list[str]:
        """Each channel once, the DNA first."""
        return list({name.casefold(): name for name in (self.nuclei, self.parasites, self.cytoplasm) if name}.values())

    @property
    def staining(self) -> Staining:
        order = [name.casefold() for name in self.named]
        parasites, cytoplasm = (
            order.index(name.casefold()) if name else None for name in (self.parasites, self.cytoplasm)
        )
        return Staining(parasites or None, cytoplasm)

    def check(self, fields: Sequence[Field]) -> None:
        found = list(dict.fromkeys(name for field in fields for name in field.channels))
        for name in self.named:
            if found and name.casefold() not in map(str.casefold, found):
                raise InputError(f"there is no channel {name}. The channels are {', '.join(found)}")
        by_plate: dict[str, set[str]] = defaultdict(set)
        for field in fields:
            if tuple(field.channels) != COLOURS:
                by_plate[field.plate] |= set(map(str.casefold, field.channels))
        if not self.nuclei and (self.named or any(len(names) > 1 for names in by_plate.values())):
            raise InputError(f"name the DNA channel with --nuclei. The channels are {', '.join(found)}")

    def of(self, field: Field) -> tuple[str, ...]:
        return tuple(self.named or ([GREY] if len(field.channels) != 1 else field.channels))
