"""What passes between the host and a CUDA device, and how the host comes to wait so seldom."""

from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from paracount_kernels.backend import Array, Backend, Column, Image
from paracount_kernels.cuda.tables import DeviceTable

_MOST_CONSTANTS = 1024
# A table gets room for so many times its rows in the last work of its kind, and so many more.
# After a crowded field, the room shrinks by the third figure at a time.
_GROWTH, _MORE_ROWS, _SHRINKAGE = 2, 32, 0.95

OPENED: dict[type, Backend] = {}
"""By the types of its arrays and tables."""

Launch = Callable[[str, int, int, Sequence[Any]], None]
"""Run the named kernel on so many threads for each of so many fields, with arrays and ints as arguments."""
Download = Callable[[Sequence[Image]], list[Array]]
"""Wait once, for all of them."""


@dataclass
class _Lengths:
    """Of the tables that a piece of work has made so far: their room for a field, and their lengths on the device."""

    guesses: Sequence[int]
    rooms: list[int] = field(default_factory=list)
    counts: list[Column] = field(default_factory=list)


_lengths: ContextVar[_Lengths] = ContextVar("lengths")


def _swapped(value: Any, swap: Callable[[Any, Any], Any], copies: dict[int, Any], table: Any = None) -> Any:
    """A copy in which everything but dataclasses and containers has gone through `swap`. What was shared still is.

    `swap` also gets any `table` of the dataclass that holds the value.
    """
    if type(value) in (list, tuple):
        return type(value)(_swapped(part, swap, copies) for part in value)
    if isinstance(value, dict):
        return {key: _swapped(part, swap, copies, table) for key, part in value.items()}
    if not is_dataclass(value):
        return swap(value, table)
    if id(value) not in copies:
        copies[id(value)] = copy(value)
        vars(copies[id(value)]).update(_swapped(vars(value), swap, copies, vars(value).get("table")))
    return copies[id(value)]


class Device:
    def __init__(self, xp: Any, launch: Launch, download: Download) -> None:
        self.xp = xp
        self._launch = launch
        self._download = download
        self._constants: dict[Hashable, Image] = {}
        self._guesses: dict[Hashable, list[int]] = {}
        OPENED.update(dict.fromkeys((xp.ndarray, DeviceTable), cast(Backend, self)))

    @cached_property
    def host(self) -> Backend:
        from paracount_kernels.cpu import CpuBackend  # Numba and OpenCV are slow to import.

        return CpuBackend()

    def upload(self, array: Array) -> Image:
        return self.xp.asarray(np.ascontiguousarray(array))

    def download(self, image: Image) -> Array:
        return self._download([image])[0]

    def constant(self, array: Array) -> Column:
        key = array.dtype.str, array.shape, array.tobytes()
        if (found := self._constants.get(key)) is None:
            if len(self._constants) >= _MOST_CONSTANTS:
                self._constants.clear()
            found = self._constants[key] = self.upload(array)
        return found

    def _downloaded(self, value: Any) -> dict[int, Array]:
        """All of its device arrays, by their `id`."""
        arrays: dict[int, Image] = {}

        def gather(part: Any, table: Any) -> None:
            parts = [part.live, *part.columns.values()] if isinstance(part, DeviceTable) else [part]
            arrays.update((id(array), array) for array in parts if isinstance(array, self.xp.ndarray))

        _swapped(value, gather, {})
        return dict(zip(arrays, self._download([*arrays.values()]) if arrays else [], strict=True))

    def _on_host[Value](self, value: Value, arrays: dict[int, Array], stacked: int | None = None) -> Value:
        """Of stacks, only the field that is numbered `stacked`."""

        def live_rows(column: Column, table: DeviceTable) -> Array:
            values, live = (table.by_field(arrays[id(one)])[stacked or 0] for one in (column, table.live))
            return np.asarray(values[live])

        def swap(part: Any, table: Any) -> Any:
            if isinstance(part, DeviceTable):
                rows = np.zeros(len(live_rows(part.live, part)), part.dtype)
                for name, column in part.columns.items():
                    rows[name] = live_rows(column, part)
                return rows
            if id(part) not in arrays:
                return self.host if part is self else part
            if isinstance(table, DeviceTable):
                return live_rows(part, table)
            return arrays[id(part)] if stacked is None else arrays[id(part)][stacked]

        return cast(Value, _swapped(value, swap, {}))

    def fetch[Value](self, value: Value) -> Value:
        return self._on_host(value, self._downloaded(value))

    def at_once[Value](self, work: Callable[[], Value], kind: Hashable, fields: int = 1) -> list[Value]:
        guesses = self._guesses.get(kind, [])
        while True:
            token = _lengths.set(lengths := _Lengths(guesses))
            try:
                arrays = self._downloaded((value := work(), lengths.counts))
            finally:
                _lengths.reset(token)
            counts = (int(arrays[id(count)].max()) for count in lengths.counts)
            pairs = list(zip(lengths.rooms, counts, strict=True))
            if all(count <= room for room, count in pairs):
                break
            guesses = []
        self._guesses[kind] = [max(_GROWTH * count + _MORE_ROWS, int(_SHRINKAGE * room)) for room, count in pairs]
        return [self._on_host(value, arrays, number if fields > 1 else None) for number in range(fields)]

    def _room_for(self, counts: Column) -> int:
        """How many rows to give each field, whose `counts` are on the device. Too few are noticed only by `at_once`."""
        lengths = _lengths.get(None) or _Lengths([])
        guess = lengths.guesses[len(lengths.rooms) :]
        # Never none, since CuPy and NumPy differ most over empty arrays.
        room = guess[0] if guess else int(self.download(counts).max()) + 1
        lengths.rooms.append(room)
        lengths.counts.append(counts)
        return room

    def _fill(self, name: str, out: Image, *arguments: Any, threads: int | None = None, fields: int = 1) -> Image:
        """`threads` are those of all the fields."""
        threads = out.size if threads is None else threads
        if threads:
            self._launch(name, threads // fields, fields, (*arguments, out))
        return out


def fields_in(image: Image) -> int:
    return len(image) if image.ndim == 3 else 1
