"""A model file: named SVMs, any networks that feed them, and a card, as NumPy arrays in a zip. Never a pickle."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import IO, Any, SupportsIndex

import numpy as np

from paracount.learning.network import Network
from paracount.learning.svm import AnySvm, PlainSvm, Svm
from paracount_storage.errors import InputError, reading

FORMAT_VERSION = 2
TRAINING_MARKS = "taught_marks"
_LARGEST_BYTES, _DEEPEST_CARD = 64 * 2**20, 20
_STAGES = {"stage_ring", "stage_trophozoite", "stage_schizont", "stage_gametocyte"}
_USED_TOGETHER = {"nuclei", "parasites_in_dna", "parasites_in_stain"}, {"sieve", "rings", "mature", *_STAGES}


def taught_names(svms: Mapping[str, AnySvm], subject: str) -> list[str]:
    """Of the SVMs whose scores add to those of the `subject`: one for each time that it was taught."""
    return list(takewhile(svms.__contains__, (taught_name(subject, number) for number in count(1))))


def taught_name(subject: str, number: int) -> str:
    return f"taught_{number}_{subject}"


class _SavedSvms(dict[str, AnySvm]):
    """Which SVMs a run needs depends on its method and its stains."""

    def __missing__(self, name: str) -> AnySvm:
        raise InputError(f"the model has no SVM named {name}. Use a model from `paracount train`")


@dataclass(frozen=True, eq=False)
class Model:
    """`card` says what the model was trained on and how well it did."""

    assay: str
    svms: Mapping[str, AnySvm]
    card: Mapping[str, Any]
    networks: Mapping[str, Network] = field(default_factory=dict)

    def _arrays(self) -> dict[str, Any]:
        return {
            f"{name}.{part.name}": getattr(svm, part.name) for name, svm in self.svms.items() for part in fields(svm)
        } | {
            f"network.{name}.{key}": array
            for name, network in self.networks.items()
            for key, array in network.arrays().items()
        }

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, array in sorted(self._arrays().items()):
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()

    def save(self, file: IO[bytes]) -> None:
        about = {"format_version": FORMAT_VERSION, "assay": self.assay, "svms": list(self.svms), "card": self.card}
        about["networks"] = list(self.networks)
        np.savez_compressed(file, about=np.array(json.dumps(about)), **self._arrays())

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A bundled model goes to a worker by name, which spares every task its megabytes."""
        if _bundled.get(self.assay) is self:
            return _workers_model, (self.assay, self.digest)
        return super().__reduce_ex__(protocol)

    @classmethod
    def open(cls, path: Path, assay: str) -> "Model":
        with reading(path), path.open("rb") as file:
            return cls.load(file, path.name, assay)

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
                _check_parts(svms, about["card"])
                networks = {key: Network.from_arrays(arrays, f"network.{key}.") for key in about.get("networks", ())}
                return cls(assay, _SavedSvms(svms), about["card"], networks)
        except (ValueError, KeyError, TypeError, MemoryError, RecursionError, zipfile.BadZipFile) as error:
            raise InputError(f"{name} is not a usable {assay} model: {error}") from error


_bundled: dict[str, Model] = {}


def bundled_model(assay: str) -> Model:
    if assay not in _bundled:
        _bundled[assay] = Model.open(Path(__file__).parents[1] / f"models/{assay}.npz", assay)
    return _bundled[assay]


def _workers_model(assay: str, digest: str) -> Model:
    if (model := bundled_model(assay)).digest != digest:
        raise InputError(f"a worker has another {assay} model. Install one version of paracount everywhere")
    return model


def _check_parts(svms: Mapping[str, AnySvm], card: Any) -> None:
    if not svms:
        raise ValueError("it holds no SVM")
    for names in _USED_TOGETHER:
        if names & set(svms) and (lacking := sorted(names - set(svms))):
            raise ValueError(f"it has no SVM named {lacking[0]}")
    stages, species = ({name for name in svms if name.startswith(prefix)} for prefix in ("stage_", "species_"))
    if stages and (stages != _STAGES or len(species) < 2):
        raise ValueError("it must tell four stages and two or more species")
    if not isinstance(card, dict) or not _is_shallow(card, _DEEPEST_CARD):
        raise ValueError("its card is not a plain table of names and values")
    marks, trainings = card.get(TRAINING_MARKS, []), card.get("retrained", [])
    if not (isinstance(trainings, list) and isinstance(marks, list) and all(isinstance(one, str) for one in marks)):
        raise ValueError("its card does not list its trainings as `paracount train` does")


def _is_shallow(value: object, levels: int) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels > 0 and all(_is_shallow(part, levels - 1) for part in parts)
