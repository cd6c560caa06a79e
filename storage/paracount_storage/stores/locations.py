"""A place in a Zarr store, on this machine or behind a URL. Its metadata is read as plain JSON, which is quick."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from paracount_storage.errors import InputError, reading
from paracount_storage.indexes import check_index_size, inner_path, open_index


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

    def document(self, name: str) -> dict[str, Any] | None:
        with reading(self / name):
            try:
                if isinstance(self.root, Path):
                    with open_index(self.root / self.key / name) as file:
                        return dict(json.load(file))
                filesystem, path = self._remote(name)
                check_index_size(name, filesystem.size(path) or 0)
                return dict(json.loads(filesystem.cat_file(path)))
            except FileNotFoundError:
                return None

    def exists(self, name: str) -> bool:
        with reading(self / name):
            if isinstance(self.root, Path):
                return (self.root / self.key / name).exists()
            filesystem, path = self._remote(name)
            return bool(filesystem.exists(path))

    def version(self) -> str:
        """A digest of the size and date of every file below. Where no dates are listed, it never recurs."""
        with reading(self):
            if isinstance(self.root, Path):
                files = ((path, path.stat()) for path in (self.root / self.key).rglob("*") if path.is_file())
                listed = [(str(path), status.st_size, status.st_mtime_ns) for path, status in files]
            else:
                filesystem, path = self._remote("")
                try:
                    found = filesystem.find(path, detail=True)
                except OSError:  # A store can be readable without being listable.
                    found = {}
                listed = [
                    (name, about["size"], about.get("ETag") or about.get("mtime")) for name, about in found.items()
                ]
        if not listed or any(date is None for _, _, date in listed):
            return uuid4().hex
        return hashlib.sha256(repr(sorted(listed)).encode()).hexdigest()

    def attributes(self) -> dict[str, Any]:
        if (node := self.document("zarr.json")) is not None:
            return dict(node.get("attributes", {}))
        if (attributes := self.document(".zattrs")) is None:
            raise InputError(f"{self} is absent, or has no OME-Zarr metadata")
        return attributes

    def ome(self) -> dict[str, Any]:
        attributes = self.attributes()
        return dict(attributes.get("ome", attributes))

    def open_array(self) -> Any:
        import zarr

        with reading(self):
            return zarr.open_array(self.root, path=self.key.as_posix(), mode="r")
