"""The results folder. docs/outputs.md describes what it holds."""

import csv
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from paracount_storage.errors import InputError, reading, writing
from paracount_storage.phrases import some
from paracount_storage.results.records import RECORD_KEYS, missing_key, record_fault

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
_RECORD = "run.json"
OVERLAYS, LABELS, GEOJSON, REPORT = "overlays", "labels", "geojson", "report.html"
WORKBOOK, CSV_COPIES = "results.xlsx", "csv"
# In run.json, how many shards `paracount report` has yet to merge.
SHARDS = "unmerged_shards"
# In an unfinished run.json, that the counts are whole and only their summaries are being replaced.
COUNTED = "counts_complete"
PICTURE_SUFFIXES = {OVERLAYS: ".jpg", LABELS: ".ome.zarr", GEOJSON: ".geojson"}
# File systems allow a name 255 bytes and a path 4,096, of which the results folder needs some.
_LONGEST_NAME_BYTES, _LONGEST_FOLDERS_BYTES, _SHORTENED_BYTES = 255, 2048, 200
_TEXT_COLUMNS = ("well", "field", "status", "error", "flags")
# Spreadsheets run a cell that starts with one of these; a leading apostrophe keeps it text.
# A lone = is no formula, and is a value of `ec50_relation`.
_NEEDS_GUARD = r"^(?!=\Z)(?='*[=+\-@\t\r])"
_GUARD = r"^'(?='*[=+\-@\t\r])"


def is_results_folder(folder: Path) -> bool:
    try:
        return set(json.loads((folder / _RECORD).read_bytes())) >= RECORD_KEYS
    except (OSError, ValueError, TypeError, RecursionError):
        return False


def table_files(record: Mapping[str, Any]) -> dict[str, str]:
    """By table, its file."""
    files = (Path(file) for file in record["files"] if "/" not in file)
    return {file.stem: file.name for file in files if file.suffix in (".csv", ".parquet")}


def picture_name(kind: str, plate: str, field: str) -> str:
    """Where in the folder a field's overlay, label images or outlines go."""
    folders = "/".join(map(_file_name, plate.split("/")))
    folders = folders if len(folders.encode()) <= _LONGEST_FOLDERS_BYTES else _file_name(plate)
    return f"{kind}/{folders}/{_file_name(field, PICTURE_SUFFIXES[kind])}"


def _file_name(name: str, suffix: str = "") -> str:
    """A name that is too long once it is escaped keeps its first letters, and a digest tells it from others."""
    encoded = name.encode(errors="backslashreplace")
    escaped = quote(encoded, safe=" ()[]+,").replace("..", "%2E%2E") + suffix
    if len(escaped) <= _LONGEST_NAME_BYTES:
        return escaped
    start = re.sub(r"[^\w ()+,-]", "_", name).encode()[:_SHORTENED_BYTES].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(encoded).hexdigest()[:16]}{suffix}"


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """A temporary path that takes `path`'s place once it is whole. A `durable` file is on the disk by then."""
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            if durable:
                with temporary.open("r+b") as file:
                    os.fsync(file.fileno())
            temporary.replace(path)
    finally:
        if os.path.lexists(temporary):
            _delete(temporary)


def _delete(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


class ResultsFolder:
    """Whoever writes to one holds its `claims.Workspace`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def changed_settings(self, record: Mapping[str, Any]) -> list[str]:
        """`record["settings"]` holds everything that decides the results."""
        if not is_results_folder(self.path):
            return []
        earlier, settings = self.record()["settings"], json.loads(json.dumps(record["settings"]))
        return [key for key in settings if earlier.get(key) != settings[key]]

    def check_room_for(self, files: list[str]) -> None:
        if is_results_folder(self.path):
            claimed = set(self.record()["files"])
            self.refuse_unclaimed(file for file in files if file not in claimed)
        else:
            self.refuse_unclaimed([_RECORD, OVERLAYS, LABELS, *(file.partition("/")[0] for file in files)])

    def begin(self, record: Mapping[str, Any], *, afresh: bool) -> list[str]:
        """Record a run, and return the files that are then paracount's.

        Unless it starts `afresh`, earlier results stay until new ones replace them.
        """
        files = list(record["files"])
        if is_results_folder(self.path):
            earlier = self.record()
            if not afresh:
                # Tables are listed only once they exist, so that the earlier results still load if this run stops.
                listed = [file for file in files if "/" in file or not earlier["complete"]]
                pending = {"files": list(dict.fromkeys(earlier["files"] + listed)), SHARDS: record.get(SHARDS)}
                if any(earlier.get(key) != value for key, value in pending.items()):
                    self.write_record(earlier | pending)
                return list(dict.fromkeys(files + earlier["files"]))
            self.write_record({**earlier, "complete": False, COUNTED: False})
            self.remove(earlier["files"])
        self.write_record({**record, "complete": False})
        return files

    def refuse_unclaimed(self, names: Iterable[str]) -> None:
        """Check that writing these names, which no run has claimed, would replace nothing."""
        if clashes := [name for name in dict.fromkeys(names) if (self.path / name).exists()]:
            raise InputError(
                f"{self.path} holds {some(clashes, 5)}, which paracount did not write. Choose another folder"
            )

    def remove(self, names: list[str]) -> None:
        for path in (self.path / name for name in names):
            if self.path.resolve() in path.resolve().parents:
                _delete(path)

    def without_removed_pictures(self, files: Iterable[str]) -> list[str]:
        return [file for file in files if "/" not in file or (self.path / file).exists()]

    def remove_leftovers(self, files: Iterable[str]) -> None:
        """What `replacing` leaves beside these files when its process is killed."""
        for place in {(self.path / file).parent for file in [_RECORD, *files]}:
            self.remove([os.path.relpath(path, self.path) for path in place.glob("." + "[0-9a-f]" * 32 + ".*")])

    def write_record(self, record: Mapping[str, Any]) -> None:
        with replacing(self.path / _RECORD, durable=True) as temporary:
            temporary.write_text(json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1) + "\n")

    def withdraw_record(self) -> None:
        (self.path / _RECORD).unlink(missing_ok=True)

    def record(self) -> dict[str, Any]:
        if not is_results_folder(self.path):
            raise InputError(f"{self.path} is not a folder of paracount results: its {_RECORD} is absent or damaged")
        record: dict[str, Any] = json.loads((self.path / _RECORD).read_bytes())
        version = record["format_version"] if isinstance(record, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by paracount {record['paracount_version']}; upgrade to use it")
        self._refuse(record_fault(record))
        return record

    def check_settings(self, record: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
        """`expected` gives the type of each setting that must be there."""
        self._refuse(missing_key(record, {"settings": dict(expected)}))

    def _refuse(self, fault: str | None) -> None:
        if fault:
            raise InputError(
                f"{self.path / _RECORD} is damaged: {fault}. Put the original back, or count again into a new folder"
            )

    def finished_record(self) -> dict[str, Any]:
        record = self.record()
        if record["complete"]:
            return record
        if record.get(COUNTED):
            raise InputError(f"the summaries in {self.path} are half written. Run `paracount report` on it again")
        if record.get(SHARDS):
            raise InputError(f"the shards in {self.path} have not been merged. Run `paracount report` on it")
        raise InputError(f"the run in {self.path} did not finish. Run the same command again")

    def write_table(self, name: str, table: "pd.DataFrame") -> None:
        with replacing(self.path / name, durable=True) as temporary:
            if name.endswith(".parquet"):
                temporary.write_bytes(table.to_parquet(index=False))  # Arrow refuses a path that is not UTF-8.
            else:
                write_csv(table, temporary)

    def claim(self, name: str) -> bool:
        """List a further file as paracount's, unless the user has one of that name."""
        if name not in (record := self.record())["files"] and not (self.path / name).exists():
            record["files"].append(name)
            self.write_record(record)
        return name in record["files"]

    def write_page(self, name: str, page: str) -> None:
        with replacing(self.path / name) as temporary:
            temporary.write_bytes(page.encode(errors="replace"))

    def read_table(
        self, name: str, columns: list[str] | None = None, *, text_columns: Iterable[str] = ()
    ) -> "pd.DataFrame":
        """Whether or not the run has finished. Of a CSV, `text_columns` are text whatever run.json says."""
        from paracount_storage.results.saved_tables import read_csv, read_parquet

        record, path = self.record(), self.path / name
        if name.endswith(".parquet"):
            return read_parquet(path, columns)
        with reading(path):
            text = [*_TEXT_COLUMNS, *text_columns, *record.get("text_columns", {}).get(name, [])]
            table = read_csv(path, list(map(_guarded, text)))
        for column in table.select_dtypes("string"):
            table[column] = table[column].str.replace(re.compile(_GUARD), "", regex=True)
        table = table.rename(columns=unguarded)
        return table[columns] if columns else table


def _guarded(text: str) -> str:
    return re.sub(_NEEDS_GUARD, "'", text)


def unguarded(text: str) -> str:
    return re.sub(_GUARD, "", text)


def write_csv(table: "pd.DataFrame", path: Path, float_format: str = "%.6g") -> None:
    text = table.select_dtypes(["string", "object"]).astype("string[python]")
    guarded = table.copy(deep=False)
    for column in text:
        guarded[column] = text[column].str.replace(_NEEDS_GUARD, "'", regex=True)
    # Python leaves a lone carriage return unquoted, and readers would end the row there.
    returns = any(text[column].str.contains("\r", regex=False).any() for column in text)
    quoting = csv.QUOTE_ALL if returns else csv.QUOTE_MINIMAL
    guarded.rename(columns=_guarded).to_csv(
        path, index=False, float_format=float_format, lineterminator="\n", quoting=quoting
    )
