"""What the page can ask for and do. Each public method takes the members of a JSON request, and returns JSON."""

import io
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from paracount.readouts.checks import FEWEST_OF_EACH, check_figures
from paracount.readouts.decisions import Decisions
from paracount.readouts.objects import field_rows
from paracount.reporting.page_data import columns
from paracount.reviewing.learner import Learner, Taught
from paracount.reviewing.ledger import Ledger
from paracount.reviewing.pictures import TILE_PX, ImagesMissingError, Pictures
from paracount.reviewing.questions import next_finds, random_cells
from paracount.run.corrections import count_stamp, learned_file
from paracount_storage.errors import InputError
from paracount_storage.results.checks import read_checks, write_checks
from paracount_storage.results.claims import Workspace
from paracount_storage.results.corrections import ADD, REMOVE, Correction
from paracount_storage.results.folder import ResultsFolder, replacing

Json = dict[str, Any]
# The viewer draws no more, and says so.
_MOST_MARKS, _MOST_QUESTIONS = 12_000, 50


class Session:
    REQUESTS = (
        *("state", "summary", "objects", "decide", "undo", "choose", "save", "locate"),
        *("questions", "preview", "apply", "unlearn", "cells_to_check", "check"),
    )

    def __init__(self, folder: ResultsFolder, images: Sequence[str] = (), seed: int | None = None) -> None:
        self.ledger, self._rng = Ledger(folder), np.random.default_rng(seed)
        self._located = Workspace(folder).path.with_name("images.json")
        self._counted = None
        self._previewed: tuple[Taught, pd.DataFrame] | None = None
        self._follow_count(images)

    def _follow_count(self, images: Sequence[str] = ()) -> None:
        """A recount while the page is open brings other candidates, and perhaps other images."""
        run = self.ledger.run
        if self._counted != run["started"]:
            self._counted, self.learner, self._previewed = run["started"], Learner(self.ledger), None
            moved = json.loads(self._located.read_bytes()) if self._located.exists() else {}
            sources = images or (moved["now"] if moved.get("counted") == run["started"] else run["settings"]["inputs"])
            self.pictures = Pictures(self.learner.steps, run, sources)

    def answer(self, request: str, members: Json) -> Any:
        self.ledger.refresh()
        self._follow_count()
        return getattr(self, request)(**members)

    def report_page(self) -> str:
        results = self.ledger.results
        return self.ledger.readout.page(results.tables, results.run)

    def taught_model(self) -> bytes:
        self.learner.taught().model.save(file := io.BytesIO())
        return file.getvalue()

    def state(self) -> Json:
        ledger, objects, results = self.ledger, self.ledger.objects, self.ledger.results
        fields = results.fields[[ledger.readout.specimen, "well", "field", "status", "counted", "excluded", "included"]]
        fields = fields.rename(columns={ledger.readout.specimen: "plate"})
        return {
            "name": ledger.folder.path.resolve().name,
            "cell_kind": objects.cell_kind,
            "stages": objects.stages,
            "tile_px": TILE_PX,
            "context_um": self.learner.steps.context_um,
            "fields": columns(fields.assign(reason=ledger.readout.reasons(results.tables))),
        }

    def summary(self, plate: str = "", field: str = "") -> Json:
        """The run's figures, and those that the field goes into."""
        ledger, results = self.ledger, self.ledger.results
        return {
            "headline": ledger.readout.whole_verdict(results.tables, results.run).headline,
            "figures": ledger.readout.figures_around(results.tables, ledger.row((plate, field))) if field else {},
            "decisions": len(ledger.edits.corrections),
            "learned": ledger.edits.learned is not None,
        }

    def objects(self, plate: str, field: str, window: Sequence[float] | None = None) -> Json:
        """`window` is the left, top, right and bottom of what is in view, on a field with too many marks to draw."""
        ledger, key = self.ledger, (plate, field)
        row, kinds = ledger.counted_row(key), ledger.objects
        tables = ledger.corrected(key)
        cells, parasites = tables[kinds.cell_table], tables["parasites"]
        cells = cells.assign(infected=kinds.infected(cells, parasites, ledger.run)).rename(
            columns={kinds.cell_number: "number"}
        )
        places = cells.set_index("number")[["x", "y"]].reindex(parasites[kinds.cell_number].fillna(0)).to_numpy()
        parasites = parasites.assign(host_x=places[:, 0], host_y=places[:, 1])
        crowded = len(cells) + len(parasites) > _MOST_MARKS

        def shown(table: pd.DataFrame, *names: str) -> Json:
            if crowded:
                left, top, right, bottom = window or (0, 0, -1, -1)
                table = table[table["x"].between(left, right) & table["y"].between(top, bottom)]
            part = table[table.columns.intersection(["x", "y", *names])][: _MOST_MARKS * (len(table) <= _MOST_MARKS)]
            return {name: column.to_numpy(object, na_value=None).tolist() for name, column in part.items()}

        return {
            "height": int(row["height_px"]),
            "width": int(row["width_px"]),
            "pixel_um": None if pd.isna(row["pixel_um"]) else float(row["pixel_um"]),
            "frame_px": self.learner.steps.frame_px(row),
            "same_um": {
                "cell": kinds.same_cell_um,
                **{stage: kinds.same_parasite_um(stage) for stage in ("", *kinds.stages)},
            },
            "crowded": crowded,
            "cells": shown(cells, "infected", "diameter_um"),
            "parasites": shown(parasites, "host_x", "host_y", "stage", "confirmed"),
            "counts": {"cells": len(cells), "infected": int(cells["infected"].sum()), "parasites": len(parasites)},
            "decisions": [_as_json(one) for one in ledger.edits.within([key]).corrections],
        }

    def decide(self, **decision: Any) -> Json:
        """Returns it as it was saved, which is what `undo` takes."""
        rounded: Json = {
            name: round(value, 2) if isinstance(value, float) else value for name, value in decision.items()
        }
        if rounded.get("action") == "yes":
            rounded["action"] = self._yes(Correction(**dict[str, Any](rounded, action=ADD)))
        self.ledger.decide(correction := Correction(**rounded))
        return _as_json(correction)

    def _yes(self, correction: Correction) -> str:
        """The gallery does not say whether a find was counted, since that would sway the answer."""
        parasites = self.ledger.corrected(correction.key)["parasites"]
        distances = np.hypot(parasites["x"] - correction.x, parasites["y"] - correction.y)
        return "confirm" if (distances <= self.learner.same_px(correction.key)).any() else ADD

    def undo(self, **decision: Any) -> Json:
        self.ledger.undo(Correction(**decision))
        return {}

    def choose(self, choices: list[tuple[str, str, bool, bool]]) -> Json:
        """Rows of a plate, a field, whether it is excluded, and whether included. Returns the rows that undo it."""
        before = self.ledger.choose({(plate, field): (bool(out), bool(back)) for plate, field, out, back in choices})
        return {"choices": [[*key, *values] for key, values in before.items()]}

    def save(self) -> Json:
        self.ledger.save(Decisions())
        return {}

    def locate(self, path: str, plate: str, field: str) -> Json:
        """The images have moved. The place is taken only if it has this field, at its size."""
        if "://" in path:
            raise InputError("give a folder on this machine here. For a URL, start `paracount review` with --images")
        pictures = Pictures(self.learner.steps, self.ledger.run, [path])
        try:
            pictures.field(self.ledger.row((plate, field)))
        except ImagesMissingError as error:
            raise InputError(str(error)) from error
        with replacing(self._located) as temporary:
            temporary.write_text(json.dumps({"counted": self._counted, "now": [path]}))
        self.pictures = pictures
        return {}

    def questions(self, count: int, passed: Sequence[Sequence[Any]] = ()) -> list[Json]:
        skipped = [(plate, field, x, y) for plate, field, x, y in passed]
        return next_finds(self.learner, min(count, _MOST_QUESTIONS), skipped, self._rng)

    def preview(self) -> Json:
        """What learning from the decisions so far would change. Nothing is changed yet."""
        ledger, taught = self.ledger, self.learner.taught()
        changes = self.learner.changes(taught)
        self._previewed, counted = (taught, changes), ledger.results.fields["counted"].isin([True]).to_numpy()
        changes = changes[
            counted[field_rows(changes.rename(columns={"plate": ledger.readout.specimen}), ledger.fields)]
        ]
        examples = {action: changes[changes["action"] == action] for action in (ADD, REMOVE)}
        return {
            **{name: getattr(taught, name) for name in ("answers", "accepted", "wrong_before", "wrong_after")},
            **{action: len(part) for action, part in examples.items()},
            "fields": len(changes.drop_duplicates(["plate", "field"])),
            "examples": {
                action: part.sample(min(len(part), 8), random_state=0)[["plate", "field", "x", "y"]].to_dict("records")
                for action, part in examples.items()
            },
        }

    def apply(self) -> Json:
        if not self._previewed:
            raise InputError("press Learn first, to see what would change")
        with replacing(learned_file(self.ledger.folder), durable=True) as temporary:
            temporary.write_bytes(self._previewed[1].to_parquet(index=False))
        return self.save()

    def unlearn(self) -> Json:
        learned_file(self.ledger.folder).unlink(missing_ok=True)
        return self.save()

    def _checks(self) -> tuple[pd.DataFrame, "pd.Series[bool]"]:
        """All, and which are of today's counts."""
        checks = read_checks(self.ledger.folder.path, self.ledger.readout.specimen)
        return checks, checks["count"] == count_stamp(self.ledger.run, self.ledger.edits)

    def cells_to_check(self, count: int, passed: Sequence[Sequence[Any]] = ()) -> list[Json]:
        checks, current = self._checks()
        asked = pd.concat([checks[current].iloc[:, :4], pd.DataFrame(passed, columns=checks.columns[:4])])
        return random_cells(self.ledger, min(count, _MOST_QUESTIONS), asked, self._rng)

    def check(self, cell: Json | None = None, infected: bool | None = None) -> Json:
        """Save what a person said of a cell, or with no answer forget it. Returns the figures so far."""
        ledger = self.ledger
        if cell:
            with ledger.deciding():
                ledger.row((cell["plate"], cell["field"]))
                (checks, current), place = self._checks(), [cell[name] for name in ("plate", "field", "x", "y")]
                checks = checks[~(current & (checks.iloc[:, :4] == place).all(axis=1))].reset_index(drop=True)
                if infected is not None:
                    checks.loc[len(checks)] = (
                        *place,
                        cell["called_infected"],
                        infected,
                        count_stamp(ledger.run, ledger.edits),
                    )
                write_checks(ledger.folder.path, checks)
        checks, current = self._checks()
        figures = check_figures(ledger.objects, checks[current], ledger.results.fields)
        return {"judged": int(current.sum()), "needed": 2 * FEWEST_OF_EACH, "figures": figures}


def _as_json(correction: Correction) -> Json:
    return {name: value for name, value in asdict(correction).items() if name not in ("note", "place")}
