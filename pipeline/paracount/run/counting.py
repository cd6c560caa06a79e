"""Count the fields that the journal lacks, a plate at a time, and read the results back in batches."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.counter import Counter, Failure, FieldTables, Plan, Planner, WrongImage
from paracount.readouts.time_points import with_times
from paracount.run.exports import Saver
from paracount.run.graph import FieldRun
from paracount.run.packing import pack, unpack
from paracount.run.previews import preview_side_px, preview_table, preview_windows, previewing_job
from paracount.run.progress import Advance
from paracount.run.tables import data_frames
from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field
from paracount_storage.images.sources import Window
from paracount_storage.ome_zarr.manifest import digest
from paracount_storage.results.folder import PICTURE_SUFFIXES, picture_name
from paracount_storage.results.journal import Journal, SavedTiles, field_key

# Of packed results. Tables take about twenty times as much.
_BATCH_BYTES, _BATCH_FIELDS = 1_000_000, 500
_MOST_FIELDS = 2 / 3


@dataclass
class Counting:
    """Of all the fields `found`, those numbered in `share`. `method` is a digest of the settings and the version.

    Fields of up to `whole_px` pixels are one tile, whatever their shape.
    """

    counter: Counter
    specimen: str
    found: Sequence[Field]
    share: range
    method: str
    journal: Journal
    output: Path | None
    savers: Mapping[str, Saver]
    tile_px: int
    whole_px: int
    _failures: dict[int, Failure] = field(default_factory=dict)
    _calibrations: list[dict[str, Any]] = field(default_factory=list)
    _plate_stamps: dict[str, str] = field(default_factory=dict)
    _pictures: dict[int, set[str]] = field(default_factory=dict)
    _tiles: int = 0
    _reused: int = 0

    @property
    def facts(self) -> dict[str, Any]:
        """For run.json, once every field is counted."""
        reused = {"fields_reused": self._reused, "tile_passes_reused": self.journal.tiles_reused}
        return {"calibration": self._calibrations, "tiles": self._tiles, **reused}

    @property
    def agreement(self) -> dict[str, Any]:
        """What must be equal in shards that are to be merged."""
        return {"fields": digest([self.method, *map(_key, self.found)]), "plates": self._plate_stamps}

    def unfinished(self, calibrate: Planner, advance: Advance) -> Iterator[FieldRun]:
        """A plate is calibrated whole even if it is shared, so that every shard calibrates it alike."""
        side_px = preview_side_px(self.found) if self.output and self.counter.previews else None
        for plate, group in groupby(range(len(self.found)), lambda number: self.found[number].plate):
            numbers = list(group)
            if not any(number in self.share for number in numbers):
                continue
            plans = calibrate([self.found[number] for number in numbers])
            windows = preview_windows(plans, side_px)
            calibrations = dict.fromkeys(plan.calibration for plan in plans if not isinstance(plan, Failure))
            self._calibrations += [{"plate": plate, **asdict(calibration)} for calibration in calibrations]
            self._plate_stamps[plate] = digest([list(map(_decisive, calibrations)), repr(windows)])
            for number, plan, window in zip(numbers, plans, windows, strict=True):
                if number in self.share:
                    yield from self._run(number, plan, window, advance)

    def _run(self, number: int, plan: Plan | Failure, window: Window | None, advance: Advance) -> Iterator[FieldRun]:
        stamp = plan if isinstance(plan, Failure) else self._stamp(plan, window)
        if isinstance(stamp, Failure):
            self._failures[number] = stamp
            advance(1)
            return
        assert not isinstance(plan, Failure)
        key, output = _key(plan.field), self.output or Path()
        pictures = {kind: output / picture_name(kind, plan.field.plate, plan.field.name) for kind in self.savers}
        savers = [partial(save, pictures[kind]) for kind, save in self.savers.items()]
        job = previewing_job(plan, window, partial(_tabulate, plan, savers, bool(self.output)))
        tile_px = max(job.shape) if math.prod(job.shape) <= self.whole_px else self.tile_px
        self._tiles += len(job.tiles(tile_px))
        drawn = self.journal.pictures_of(key, stamp)
        self._pictures[number] = {*pictures, *(drawn or ())}
        if drawn is not None and all(kind in drawn and path.exists() for kind, path in pictures.items()):
            self._reused += 1
            advance(1, reused=True)
            return

        def done(result: tuple[bytes, bytes | None] | Failure) -> None:
            if isinstance(result, Failure):
                self._failures[number] = result
            else:
                self.journal.add(key, stamp, self._pictures[number], *result)

        saved = SavedTiles(self.journal, key, stamp) if self.output else None
        yield FieldRun(job, tile_px, done, advance, saved, plan.fields_a_batch, plan.calibration)

    def _stamp(self, plan: Plan, window: Window | None) -> str | Failure:
        try:
            pixels = plan.field.version(plan.channels)
        except InputError as error:
            return Failure(str(error))
        return digest([self.method, _decisive(plan.calibration), repr(window), pixels])

    def refuse_wrong_images(self) -> None:
        """If most fields are no images of this assay, the few that pass for them are not either."""
        causes = [failure.cause for failure in self._failures.values() if isinstance(failure, WrongImage)]
        if causes and len(causes) > _MOST_FIELDS * (len(causes) + len(self.share) - len(self._failures)):
            raise InputError(causes[0])

    def stale_pictures(self, files: Sequence[str]) -> list[str]:
        """Those of the files that show a field as it was before, or one that has failed or gone."""
        stale = {file for file in files if file.partition("/")[0] in PICTURE_SUFFIXES}
        for kind in {file.partition("/")[0] for file in stale}:
            for number, each in enumerate(self.found):
                current = number not in self._failures and kind in self._pictures.get(number, ())
                if current or number not in self.share:
                    stale.discard(picture_name(kind, each.plate, each.name))
        return sorted(stale)

    def batches(self) -> Iterator[dict[str, pd.DataFrame]]:
        """The tables of the share, in order, a few fields at a time."""
        results: dict[int, tuple[FieldTables | Failure, bytes | None]] = {}
        size_bytes, timed = 0, any(each.time is not None for each in self.found)
        for number in self.share:
            if size_bytes > _BATCH_BYTES or len(results) == _BATCH_FIELDS:
                yield self._tables(results, timed)
                results, size_bytes = {}, 0
            if number in self._failures:
                results[number] = self._failures[number], None
            else:
                packed = self.journal.result(_key(self.found[number]))
                results[number], size_bytes = unpack(packed), size_bytes + len(packed)
        yield self._tables(results, timed)

    def _tables(
        self, results: Mapping[int, tuple[FieldTables | Failure, bytes | None]], timed: bool
    ) -> dict[str, pd.DataFrame]:
        found = [self.found[number] for number in results]
        tables = data_frames(self.counter, self.specimen, found, [result for result, _ in results.values()])
        if timed:
            tables["fields"] = with_times(tables["fields"], [each.time for each in found])
        return tables | preview_table(found, [jpeg for _, jpeg in results.values()])


def _key(counted: Field) -> str:
    return field_key(counted.plate, counted.name)


def _decisive(calibration: Any) -> str:
    """Without the members that only say how it was reached."""
    return repr([getattr(calibration, item.name) for item in fields(calibration) if item.compare])


def _tabulate(
    plan: Plan, savers: Sequence[Callable[[Plan, Any], None]], saved: bool, findings: Any, preview: bytes | None
) -> tuple[bytes, bytes | None]:
    """The field's checkpoint: its tables with its preview and, if the run is `saved`, its candidates."""
    findings = plan.counted(findings)
    for save in savers:
        save(plan, findings)
    return pack((plan.tabulate(findings), preview)), pack(plan.candidates(findings)) if saved else None
