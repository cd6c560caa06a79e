"""Who may write in a results folder: one run, or the shards of one array job. Each has a workspace there."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from paracount_storage.errors import InputError, writing
from paracount_storage.results.folder import COUNTED, ResultsFolder

MOST_SHARDS = 10_000
_WORK, _WHOLE, _JOURNAL, _GATE = ".paracount", "all", "journal.sqlite", "gate"
_WORKSPACES = re.compile(rf"{_WHOLE}|[0-9]+-of-[0-9]+")


@dataclass(frozen=True)
class Shard:
    """`number` counts from 1."""

    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", str(text))
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
            raise InputError(
                f"--shard takes I/N, where I runs from 1 to N and N is at most {MOST_SHARDS:,}, not {text}"
            )
        return cls(int(match[1]), int(match[2]))

    def share(self, total: int) -> range:
        return range(total * (self.number - 1) // self.count, total * self.number // self.count)


@dataclass(frozen=True)
class Workspace:
    """The hidden subfolder where a run, or one shard of it, keeps its journal and its unpublished tables."""

    folder: ResultsFolder
    shard: Shard | None = None

    @property
    def path(self) -> Path:
        return self.folder.path / _WORK / (f"{self.shard.number}-of-{self.shard.count}" if self.shard else _WHOLE)

    @property
    def journal(self) -> Path:
        return self.path / _JOURNAL

    def of_shards(self, count: int | None) -> "list[Workspace]":
        """Those in which a run of so many shards, or of none, did its work."""
        return [Workspace(self.folder, Shard(number + 1, count)) for number in range(count)] if count else [self]

    @contextmanager
    def held(self, record: Mapping[str, Any] | None = None, *, overwrite: bool = False) -> Iterator[list[str]]:
        """Keep other writers out. With a `record`, also begin that run, and yield the files that are paracount's.

        The locks are the system's, so they end with the process, however it dies.
        """
        with ExitStack() as stack:
            with writing(self.folder.path):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(self.path.parent / _GATE):
                    stack.enter_context(self._locked(self.path.with_suffix(".lock")))
                    self._refuse_rivals(tolerated=f"-of-{self.shard.count}" if self.shard else None)
                    files = self._begin(record, overwrite) if record else []
                    self.path.mkdir(exist_ok=True)
                ResultsFolder(self.path).remove_leftovers([])
                if not self.shard:  # Other shards may be writing pictures, so their merging clears up after them.
                    self.folder.remove_leftovers(files)
            yield files

    def remove(self, files: list[str]) -> None:
        """From the results folder, one shard at a time, since they may name the same files."""
        with writing(self.folder.path), FileLock(self.path.parent / _GATE):
            self.folder.remove(files)

    def _begin(self, record: Mapping[str, Any], overwrite: bool) -> list[str]:
        changed = self.folder.changed_settings(record)
        # Every shard of an array is given --overwrite, and the later ones must spare the work of the first.
        afresh = bool(changed) or (overwrite and not self.shard)
        if changed and not overwrite and self._holds_work():
            raise InputError(
                f"{self.folder.path} holds results made with other settings ({', '.join(changed)}). "
                "Choose another folder, or pass --overwrite"
            )
        if afresh:
            self._refuse_rivals(tolerated=None)
        self.folder.check_room_for(record["files"])
        for workspace in (path for path in self.path.parent.iterdir() if _WORKSPACES.fullmatch(path.name)):
            if afresh or (overwrite and workspace == self.path):
                shutil.rmtree(workspace)
            elif workspace == self.path or not self.shard:  # This run supersedes that shard's tables.
                ResultsFolder(workspace).withdraw_record()
        return self.folder.begin(record, afresh=afresh)

    def _holds_work(self) -> bool:
        record = self.folder.record()
        return bool(record["complete"] or record.get(COUNTED) or any(self.path.parent.glob(f"*/{_JOURNAL}")))

    def _refuse_rivals(self, tolerated: str | None) -> None:
        for lock in self.path.parent.glob("*.lock"):
            if lock.stem != self.path.name and not (tolerated and lock.stem.endswith(tolerated)):
                with self._locked(lock):
                    pass

    @contextmanager
    def _locked(self, path: Path) -> Iterator[None]:
        try:
            held = FileLock(path).acquire(blocking=False)
        except Timeout:
            rival = "another run" if path.stem == _WHOLE else f"shard {path.stem.replace('-of-', '/')}"
            raise InputError(f"{rival} is still writing to {self.folder.path}. Let it end, or stop it") from None
        with held:
            yield
