"""Learn from a run's corrections, and score its stored candidates again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from paracount import __version__
from paracount.learning.candidates import Candidates
from paracount.learning.model import Model
from paracount.learning.svm import Svm
from paracount.learning.teaching import Answers, earned_trust, held_out_scores, pool_of, taught_svm, with_taught
from paracount.learning.trainer import evenly_spread
from paracount.learning.training_marks import Key, card_after
from paracount.reviewing.ledger import Ledger
from paracount.run.candidates import RECOUNT, model_of, stored_candidates
from paracount_kernels.backend import Array
from paracount_kernels.devices import select_backend
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.errors import InputError
from paracount_storage.results.corrections import ADD, PARASITE, REMOVE, Correction

FEWEST_ANSWERS = 5
_FIELDS_SAMPLED = 120
_LEARNED = {"plate": "string", "field": "string", "x": float, "y": float, "action": "string", "stage": "string"}
_LEARNED |= dict.fromkeys(("score", "host_x", "host_y"), float)


@dataclass(frozen=True)
class Taught:
    """`wrong_before` and `wrong_after` count the answers that each model gets wrong without having seen them."""

    svm: Svm
    model: Model
    answers: int
    accepted: int
    wrong_before: int
    wrong_after: int


def places(table: Array) -> Array:
    """Rows of x and y, as in the tables."""
    return np.asarray(np.round(table["centre"][:, ::-1] / SUBPIXELS, 2))


class Learner:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.backend = ledger, select_backend("cpu")
        self.steps = ledger.assay.review_steps(ledger.run)
        self._loaded: dict[Key, Candidates | None] = {}

    @cached_property
    def start(self) -> Model:
        return model_of(self.ledger.assay, self.ledger.folder, self.ledger.run)

    def _stored(self, keys: Sequence[Key]) -> Iterator[tuple[Key, Candidates]]:
        return stored_candidates(self.ledger.folder, self.ledger.run, keys)

    def candidates(self, keys: Sequence[Key]) -> dict[Key, Candidates]:
        if missing := [key for key in keys if key not in self._loaded]:
            self._loaded |= dict.fromkeys(missing) | dict(self._stored(missing))
        return {key: found for key in keys if (found := self._loaded[key]) is not None}

    @cached_property
    def sample(self) -> dict[Key, Candidates]:
        """The candidates of fields that are spread over the run."""
        counted = self.ledger.results.fields["counted"].isin([True])
        keys = [key for key, used in zip(self.ledger.keys, counted, strict=True) if used or not counted.any()]
        return self.candidates(evenly_spread(keys, _FIELDS_SAMPLED))

    @cached_property
    def _pool(self) -> Array:
        return pool_of(self.sample.values())

    def same_px(self, key: Key, stage: str = "") -> float:
        return float(self.ledger.objects.same_parasite_um(stage) / self.ledger.row(key)["pixel_um"])

    def decided(self) -> dict[Key, list[Correction]]:
        by_field = defaultdict(list)
        for correction in self.ledger.edits.corrections:
            if correction.kind == PARASITE:
                by_field[correction.key].append(correction)
        return by_field

    def answers(self) -> Answers | None:
        """Only what a person decided. A yes is for the likeliest candidate there, and a no for all of them."""
        decided, parts, largest = self.decided(), [], ["", *self.ledger.objects.stages][-1]
        for number, (key, candidates) in enumerate(self.candidates(list(decided)).items()):
            points, scores, labels = places(candidates.table), candidates.table["score"], dict[int, bool]()
            for correction in decided[key]:
                distances = np.hypot(*(points - (correction.x, correction.y)).T)
                near = np.flatnonzero(distances <= self.same_px(key))
                if correction.action == REMOVE:
                    labels |= dict.fromkeys(near.tolist(), False)
                elif len(near := near if len(near) else np.flatnonzero(distances <= self.same_px(key, largest))):
                    labels = {row: label for row, label in labels.items() if row not in near}
                    labels[int(near[scores[near].argmax()])] = True
            rows, accept = np.array(list(labels), int), np.array(list(labels.values()), bool)
            parts.append(Answers(candidates[rows].matrix, scores[rows], accept, np.full(len(rows), number)))
        return Answers.joined(parts) if parts else None

    @property
    def _names(self) -> list[str]:
        return next(iter(self.sample.values())).feature_names

    def interim_svm(self) -> Svm | None:
        answers = self.answers() if self.sample else None
        return taught_svm(self._names, answers, self._pool) if answers and len(answers) >= FEWEST_ANSWERS else None

    def taught(self) -> Taught:
        if not self.sample:
            raise InputError(f"{self.ledger.folder.path} keeps no candidates to learn from. {RECOUNT}")
        if not (answers := self.answers()) or len(answers) < FEWEST_ANSWERS:
            raise InputError(
                f"learning needs at least {FEWEST_ANSWERS} decisions on parasites that the model considered, and there "
                f"are {len(answers or ())}. Answer some in the gallery of `paracount review`"
            )
        held_out = held_out_scores(self._names, answers, self._pool, self.backend)
        trust = earned_trust(answers, held_out)
        svm, held_out = (
            taught_svm(self._names, answers, self._pool, trust),
            answers.scores + trust * (held_out - answers.scores),
        )
        wrong = [answers.wrong(answers.scores), answers.wrong(held_out)]
        entry = {
            "taught": self.steps.subject,
            "paracount_version": __version__,
            "answers": len(answers),
            "wrong": wrong,
        }
        model = replace(
            self.start,
            svms=with_taught(self.start.svms, self.steps.subject, svm),
            card=card_after(self.start.card, entry, {}),
        )
        return Taught(svm, model, len(answers), int(answers.accept.sum()), *wrong)

    def changes(self, taught: Taught) -> pd.DataFrame:
        """A row for each parasite that the taught model adds or removes, in any field."""
        ledger, rows = self.ledger, []
        for key, candidates in self._stored(ledger.keys):
            row, scores = ledger.row(key), candidates.table["score"] + candidates.scores(taught.svm, self.backend)
            old, new = (
                self.steps.finds(one, row, self.start, self.backend)
                for one in (candidates, candidates.with_scores(scores))
            )
            for action, finds, others in ((REMOVE, old, new), (ADD, new, old)):
                # The best candidate on a parasite can change while the parasite stays.
                same_px = (
                    np.array([ledger.objects.same_parasite_um(stage) for stage in finds["stage"].tolist()])
                    / row["pixel_um"]
                )
                finds = finds[KDTree(places(others)).query(places(finds))[0] > same_px]
                columns = (
                    places(finds).tolist(),
                    finds["stage"].tolist(),
                    finds["score"].round(3).tolist(),
                    finds["host"].tolist(),
                )
                rows += [
                    (*key, x, y, action, stage, score, host)
                    for (x, y), stage, score, host in zip(*columns, strict=True)
                ]
        return self._with_host_places(pd.DataFrame(rows, columns=[*list(_LEARNED)[:-2], "host"])).astype(_LEARNED)

    def _with_host_places(self, changes: pd.DataFrame) -> pd.DataFrame:
        """No cell lies at a place outside the field, so a parasite that is given that one is free."""
        objects, specimen = self.ledger.objects, self.ledger.readout.specimen
        cells = self.ledger.uncorrected_cells([specimen, "field", objects.cell_number, "x", "y"])
        cells = cells.set_axis(["plate", "field", "host", "host_x", "host_y"], axis=1)
        placed = changes.astype({"plate": "string", "field": "string", "host": int}).merge(
            cells, "left", ["plate", "field", "host"]
        )
        placed.loc[placed["host"] == 0, ["host_x", "host_y"]] = -1e6
        return placed.drop(columns="host")


def training_figures(taught: Taught) -> "pd.DataFrame":
    def column(wrong: int) -> dict[str, Any]:
        return {"answers": taught.answers, "answers_right": 100 * (1 - wrong / taught.answers)}

    return pd.DataFrame(
        {"starting model": column(taught.wrong_before), "new model, cross-validated": column(taught.wrong_after)},
        dtype=float,
    )
