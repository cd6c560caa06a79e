"""A model file: named SVMs and a card, as NumPy arrays in a zip. Never a pickle."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import IO, Any

import numpy as np

from paracount.learning.svm import AnySvm, PlainSvm, Svm
from paracount_storage.errors import InputError

FORMAT_VERSION = 1
_LARGEST_BYTES = 64 * 2**20


@dataclass(frozen=True, eq=False)
class Model:
    """`card` says what the model was trained on and how well it did."""

    assay: str
    svms: Mapping[str, AnySvm]
    card: Mapping[str, Any]

    def _arrays(self) -> dict[str, Any]:
        return {
            f"{name}.{part.name}": getattr(svm, part.name) for name, svm in self.svms.items() for part in fields(svm)
        }

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, array in sorted(self._arrays().items()):
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()

    def save(self, file: IO[bytes]) -> None:
        about = {"format_version": FORMAT_VERSION, "assay": self.assay, "svms": list(self.svms), "card": self.card}
        np.savez_compressed(file, about=np.array(json.dumps(about)), **self._arrays())

    @classmethod
    def load(cls, file: IO[bytes], name: str, assay: str) -> "Model":
        try:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > _LARGEST_BYTES:
                raise ValueError("it unpacks to more than 64 MiB")
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                about = json.loads(str(arrays["about"]))
                if about["format_version"] > FORMAT_VERSION:
                    raise ValueError("it was written by a later paracount")
                if about["assay"] != assay:
                    raise ValueError(f"it is for {about['assay']}")
                kinds = {key: PlainSvm if f"{key}.gamma" in arrays else Svm for key in about["svms"]}
                svms = {
                    key: kind(*(arrays[f"{key}.{part.name}"] for part in fields(kind))) for key, kind in kinds.items()
                }
                return cls(assay, svms, about["card"])
        except (ValueError, KeyError, TypeError, MemoryError, zipfile.BadZipFile) as error:
            raise InputError(f"{name} is not a usable {assay} model: {error}") from error
