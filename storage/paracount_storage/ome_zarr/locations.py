"""A place in a Zarr store, on this machine or behind a URL. Its metadata is read as plain JSON, which is quick."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from paracount_storage.errors import InputError, reading
from paracount_storage.images.indexes import check_index_size, inner_path, open_index
from paracount_storage.images.versions import file_status, file_version

_CHUNKS_SAMPLED = 8


def is_url(item: object) -> bool:
    return isinstance(item, str) and bool(re.match(r"[A-Za-z][A-Za-z0-9+]+://", item))


@dataclass(frozen=True)
class Location:
    """`root` is the store: a path, or a URL as text."""

    root: Path | str
    key: PurePosixPath = PurePosixPath()  # noqa: RUF009

    @classmethod
    def of(cls, store: str | os.PathLike[str]) -> "Location":
        if not is_url(store):
            return cls(Path(store))
        # Inputs are recorded in run.json and shown in messages. fsspec chains URLs with two colons.
        url, *chained = map(urlsplit, re.split(r"::(?=[A-Za-z][A-Za-z0-9+]+://)", str(store)))
        if any(part.password or part.query or (part.username and "http" in part.scheme) for part in (url, *chained)):
            raise InputError("a URL cannot hold a password, token or query. Give credentials through the environment")
        location = cls(str(store).rstrip("/"))
        try:
            location._remote("")
        except (ImportError, ValueError) as error:
            remedy = "pip install s3fs" if url.scheme == "s3" else error
            raise InputError(f"{url.scheme}:// needs a further package: {remedy}") from error
        return location

    @property
    def name(self) -> str:
        return Path(self.root).name

    @property
    def parent_name(self) -> str:
        return Path(self.root).parent.name

    def __str__(self) -> str:
        return str(self.name / self.key)

    def __truediv__(self, path: str) -> "Location":
        return Location(self.root, self.key / inner_path(path, str(self)))

    def _remote(self, name: str) -> tuple[Any, str]:
        import fsspec  # type: ignore[import-untyped]

        filesystem, path = fsspec.url_to_fs(self.root)
        return filesystem, f"{path}/{self.key / name}"

    @property
    def _absence(self) -> tuple[type[OSError], ...]:
        """A bucket that may be read but not listed answers "forbidden" for a key that it lacks."""
        return (FileNotFoundError,) if isinstance(self.root, Path) else (FileNotFoundError, PermissionError)

    @property
    def _absent(self) -> str:
        return f"{self} is absent" + ("" if isinstance(self.root, Path) else " or forbidden to your credentials")

    def document(self, name: str) -> dict[str, Any] | None:
        with reading(self / name), suppress(*self._absence):
            if isinstance(self.root, Path):
                with open_index(self.root / self.key / name) as file:
                    return dict(json.load(file))
            filesystem, path = self._remote(name)
            check_index_size(name, filesystem.size(path) or 0)
            return dict(json.loads(filesystem.cat_file(path)))
        return None

    def exists(self, name: str) -> bool:
        with reading(self / name), suppress(*self._absence):
            if isinstance(self.root, Path):
                return (self.root / self.key / name).exists()
            filesystem, path = self._remote(name)
            return bool(filesystem.exists(path))
        return False

    def version(self) -> str:
        """A digest of the size and dates of every file below. Where no dates are listed, it never recurs."""
        with reading(self):
            if isinstance(self.root, Path):
                folder = self.root / self.key
                files = sorted(path for path in folder.rglob("*") if path.is_file())
                step = len(files) // _CHUNKS_SAMPLED + 1
                listed: list[tuple[Any, ...]] = [
                    (path.relative_to(folder).as_posix(), *(file_status if number % step else file_version)(path))
                    for number, path in enumerate(files)
                ]
            else:
                filesystem, path = self._remote("")
                found = {}
                with suppress(Exception):  # A store can be readable but not listable. Each client has its own error.
                    found = filesystem.find(path, detail=True)
                listed = [
                    (name, about["size"], about.get("ETag") or about.get("mtime")) for name, about in found.items()
                ]
        if not listed or any(None in entry for entry in listed):
            return uuid4().hex
        return hashlib.sha256(repr(sorted(listed)).encode()).hexdigest()

    def attributes(self) -> dict[str, Any]:
        if (node := self.document("zarr.json")) is not None:
            return dict(node.get("attributes", {}))
        if (attributes := self.document(".zattrs")) is None:
            raise InputError(f"{self._absent}, or has no OME-Zarr metadata")
        return attributes

    def ome(self) -> dict[str, Any]:
        attributes = self.attributes()
        return dict(attributes.get("ome", attributes))

    def array_metadata(self) -> dict[str, Any]:
        if (metadata := self.document("zarr.json") or self.document(".zarray")) is None:
            raise InputError(f"{self._absent}, though its image lists it")
        return metadata

    def open_array(self) -> Any:
        """`zarr.open_array` would ask for the metadata of both of Zarr's versions, and stop at a forbidden one."""
        from zarr import Array
        from zarr.storage import FsspecStore, LocalStore, StorePath

        with reading(self):
            store = (LocalStore if isinstance(self.root, Path) else FsspecStore.from_url)(self.root, read_only=True)
            return Array.from_dict(StorePath(store, "/".join(self.key.parts)), self.array_metadata())
