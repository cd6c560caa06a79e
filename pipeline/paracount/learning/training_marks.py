"""Which marked fields a model has learned from, so that it is not tested on them."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from paracount.learning.model import TRAINING_MARKS
from paracount_kernels.backend import Array

Key = tuple[str, str]


def fingerprints(marks: Mapping[Key, Array]) -> dict[Key, str]:
    """Of each field's points or boxes. They outlast a renaming, and put no patient's name in a model that is shared."""

    def one(field: str, rows: Array) -> str:
        content = repr(sorted(np.rint(rows).astype(int).tolist())) if len(rows) else field
        return hashlib.sha256(content.encode()).hexdigest()[:12]

    return {key: one(key[1], rows) for key, rows in marks.items()}


def card_after(card: Mapping[str, Any], entry: Mapping[str, Any], marks: Mapping[Key, Array]) -> dict[str, Any]:
    """A model's card with one more training."""
    learned = sorted({*card.get(TRAINING_MARKS, ()), *fingerprints(marks).values()})
    return {**card, "retrained": [*card.get("retrained", []), entry], TRAINING_MARKS: learned}


def fair_fields(marks: Mapping[Key, Array], run: Mapping[str, Any]) -> tuple[list[Key], dict[str, int]]:
    """The fields that the run's model did not learn from or, failing those, all; and a figure that says which."""
    learned = set(run.get(TRAINING_MARKS, ()))
    new = [key for key, mark in fingerprints(marks).items() if mark not in learned]
    if not new:
        return list(marks), {"taught_fields": len(marks)}
    return new, {"taught_fields_left_out": len(marks) - len(new)} if len(new) < len(marks) else {}
