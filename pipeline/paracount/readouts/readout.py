"""What becomes of an assay's counts: their summaries, a verdict, and what is printed and reported."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

import pandas as pd

from paracount.options import Options, ScreenOptions
from paracount.readouts.decisions import Decisions
from paracount.readouts.objects import Objects
from paracount.reporting.notices import Run, Tables, Verdict, by_gravity
from paracount.reporting.page import Section, report_page
from paracount.reporting.review_notes import review_notices, review_sentences
from paracount_storage.errors import InputError
from paracount_storage.phrases import counted, some
from paracount_storage.results.saved_tables import FieldChecks

LAYOUT_FILE = "layout.parquet"
# New tables by name, and what to add to run.json.
Summaries = tuple[dict[str, pd.DataFrame], dict[str, Any]]
# Reads the named columns of a file among the results.
ColumnReader = Callable[[str, list[str]], pd.DataFrame]


class CountedTables(Protocol):
    """A run's tables. Those of objects may still be on the disk, so ask only for the `columns` that are needed."""

    def __contains__(self, name: object, /) -> bool: ...
    def __getitem__(self, name: str, /) -> pd.DataFrame: ...
    def columns(self, name: str, columns: list[str], /) -> pd.DataFrame: ...


class Readout(ABC):
    # What a folder of fields is called: the first column of the tables.
    specimen: str
    # What was imaged, as in "results of blood smears".
    subject: str
    # The columns of fields.csv that the summaries add up.
    counts: tuple[str, ...]
    formulas: ClassVar[Mapping[str, str]] = {}
    summary_files: tuple[str, ...]
    # What a plate map adds: the layout, and further summaries.
    map_files: tuple[str, ...] = ()
    # The tables of objects that the summaries and the report are made from.
    objects_needed: tuple[str, ...] = ()
    # The tables whose fields must all be in fields.csv.
    tables_by_field: tuple[str, ...] = ()
    # The columns, beyond a field's names, that are text even in results whose run.json does not say so.
    text_columns: tuple[str, ...] = ()
    # The settings that it reads from run.json, with their types.
    required_settings: ClassVar[Mapping[str, Any]] = {}

    # What `review` and corrections.csv can change, if anything.
    objects: ClassVar[Objects | None] = None
    # By flag, what it says of a field.
    flag_words: ClassVar[Mapping[str, str]] = {}

    @property
    def summary_tables(self) -> list[str]:
        return [Path(file).stem for file in (*self.summary_files, *self.map_files) if file != LAYOUT_FILE]

    @property
    def field_checks(self) -> FieldChecks:
        return FieldChecks(self.specimen, self.counts)

    def upgraded_fields(self, fields: pd.DataFrame, read: ColumnReader) -> pd.DataFrame:
        """With any columns that an earlier release did not write."""
        return fields

    def comparable_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """In a form that is equal for runs that may be merged."""
        return settings

    def decisions(self, options: Options) -> Decisions:
        """Read and check the plate map and the criteria."""
        if any(getattr(options, item.name, None) not in (None, [], (), {}) for item in fields(ScreenOptions)):
            raise InputError(f"these are results of {self.subject}, which have no plate map and no criteria for hits")
        return Decisions()

    def map_tables(
        self,
        decisions: Decisions,
        imaged: Iterable[tuple[str, str | None]],
        physical: Mapping[str, str],
        *,
        announce: bool = False,
    ) -> dict[str, pd.DataFrame]:
        """The table `layout` of the `imaged` wells, if there is a map. `physical` gives each time point's plate."""
        return {}

    @abstractmethod
    def summaries(self, tables: CountedTables, run: Run, decisions: Decisions) -> Summaries:
        """The table `fields` already says which are `excluded`."""

    @abstractmethod
    def verdict(self, tables: Tables, run: Run) -> Verdict: ...

    @abstractmethod
    def methods(self, tables: Tables, run: Run) -> str:
        """A paragraph for a paper."""

    @abstractmethod
    def printed_table(self, tables: Tables) -> str: ...

    @abstractmethod
    def section(self, tables: Tables, run: Run) -> Section: ...

    def reasons(self, tables: Tables) -> "pd.Series[str]":
        """For each field, why it was left out or flagged, or else nothing."""
        fields = tables["fields"]
        flags = fields["flags"].map(
            lambda flags: ", ".join(self.flag_words.get(flag, flag) for flag in flags.split()), na_action="ignore"
        )
        reasons = fields["error"].astype("string").mask(fields["excluded"], "excluded by the user")
        return reasons.fillna(flags.astype("string"))

    def figures_around(self, tables: Tables, field: "pd.Series[Any]") -> dict[str, str]:
        """By caption, the figures that a field's counts go into."""
        return {}

    def _whole_verdict(self, tables: Tables, run: Run) -> Verdict:
        verdict = self.verdict(tables, run)
        return replace(verdict, notices=by_gravity([*verdict.notices, *review_notices(run)]))

    def printed_summary(self, tables: Tables, run: Run) -> str:
        verdict = self._whole_verdict(tables, run)
        notices = [f"- {notice.text}" for notice in verdict.notices]
        return "\n".join([self.printed_table(tables), verdict.headline, *notices])

    def page(self, tables: Tables, run: Run) -> str:
        fields, reasons = tables["fields"], self.reasons(tables)
        names = fields[self.specimen].unique()
        title = some(names, 3) if len(names) <= 3 else counted(len(names), self.specimen)
        noted = fields[[self.specimen, "well", "field"]].set_axis(["plate", "well", "field"], axis=1)
        noted = noted.assign(counted=fields.get("counted", reasons.isna()), reason=reasons)[reasons.notna()]
        methods = " ".join([self.methods(tables, run), *review_sentences(run)])
        return report_page(title, run, self._whole_verdict(tables, run), self.section(tables, run), methods, noted)
