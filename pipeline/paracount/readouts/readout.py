"""What becomes of an assay's counts: their summaries, a verdict, and what is printed and reported."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

import pandas as pd

from paracount.options import ExperimentOptions, Options, ScreenOptions
from paracount.readouts.decisions import Decisions
from paracount.readouts.experiments import tables as experiments
from paracount.readouts.experiments.tables import Measures
from paracount.readouts.experiments.words import conditions_data, conditions_methods, conditions_text, with_conditions
from paracount.readouts.objects import Objects
from paracount.readouts.prism import blocks
from paracount.reporting.notices import Run, Tables, Verdict, by_gravity
from paracount.reporting.page import Section, report_page
from paracount.reporting.review_notes import review_notices, review_sentences
from paracount_storage.errors import InputError
from paracount_storage.phrases import counted, some
from paracount_storage.results.saved_tables import FieldChecks
from paracount_storage.samples import read_sample_sheet

LAYOUT_FILE, SHEET_FILE = "layout.parquet", "samples.parquet"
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
    # What is compared between conditions, if anything.
    measures: ClassVar[Measures | None] = None
    # By flag, what it says of a field.
    flag_words: ClassVar[Mapping[str, str]] = {}

    @property
    def summary_tables(self) -> list[str]:
        return [
            Path(file).stem
            for file in (*self.summary_files, *self.optional_files)
            if file not in (LAYOUT_FILE, SHEET_FILE)
        ]

    @property
    def object_tables(self) -> list[str]:
        return [self.objects.cell_table, "parasites"] if self.objects else []

    @property
    def optional_files(self) -> tuple[str, ...]:
        """Those that only some runs have."""
        return (*self.map_files, *((*experiments.FILES, SHEET_FILE) if self.measures else ()))

    @property
    def field_checks(self) -> FieldChecks:
        return FieldChecks(self.specimen, self.counts)

    def upgraded_fields(self, fields: pd.DataFrame, read: ColumnReader) -> pd.DataFrame:
        """With any columns that an earlier release did not write."""
        return fields

    def comparable_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """In a form that is equal for runs that may be merged."""
        return settings

    def read_decisions(self, options: Options) -> Decisions:
        """All that the options say about summaries. Their files are read and checked."""
        decisions = self.decisions(options)
        if not isinstance(options, ExperimentOptions):
            return decisions
        sheet = read_sample_sheet(Path(options.samples)) if options.samples else None
        return replace(decisions, samples=sheet, reference=options.reference)

    def imported(self, path: Path, meanings: Mapping[str, str] | None) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The fields and the record of a run, from a file of counts that were made elsewhere."""
        raise InputError(f"counts of {self.subject} cannot be imported")

    def with_min_parasites(self, tables: Tables, run: Run, least: int) -> Summaries:
        """The tables that change if a cell needs so many parasites to count as infected, and the new settings."""
        raise InputError(f"--min-parasites does not apply to results of {self.subject}")

    def all_summaries(self, tables: CountedTables, run: Run, decisions: Decisions) -> Summaries:
        made, record = self.summaries(tables, run, decisions)
        if not self.measures:
            return made, record
        compared, more = experiments.experiment_tables(
            made["fields"], tables, {**run, **record}, decisions, self.measures
        )
        return made | compared | (
            self.by_condition(tables, made | compared) if "design" in compared else {}
        ), record | more

    def by_condition(self, counted: CountedTables, summaries: Tables) -> dict[str, pd.DataFrame]:
        """Any further tables of a run that has conditions."""
        return {}

    def pasting_sheets(self, tables: Tables, run: Run) -> dict[str, pd.DataFrame]:
        """For the workbook, in the shapes that Prism takes."""
        if not self.measures or "replicates" not in tables:
            return {}
        replicates = tables["replicates"]
        shape = ("condition", "time", "replicate") if "time" in replicates else ("all", "replicate", "condition")
        return {
            f"Prism {name}"[:31]: blocks(replicates.assign(all="replicates by condition"), *shape, name, caption)
            for name, caption in self.measures.captions.items()
        }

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

    def whole_verdict(self, tables: Tables, run: Run) -> Verdict:
        verdict = self.verdict(tables, run)
        if self.measures and "conditions" in tables:
            lead = "compounds" not in tables or not (tables["compounds"]["doses"] > 2).any()
            verdict = with_conditions(verdict, tables, run, self.measures, lead=lead)
        return replace(verdict, notices=by_gravity([*verdict.notices, *review_notices(run)]))

    def printed_summary(self, tables: Tables, run: Run) -> str:
        verdict = self.whole_verdict(tables, run)
        notices = [f"- {notice.text}" for notice in verdict.notices]
        conditions = [conditions_text(tables, self.measures)] if self.measures and "conditions" in tables else []
        detail = [verdict.detail] if conditions else []
        return "\n".join([self.printed_table(tables), *conditions, verdict.headline, *detail, *notices])

    def page(self, tables: Tables, run: Run) -> str:
        fields, reasons = tables["fields"], self.reasons(tables)
        names = fields[self.specimen].unique()
        noun = "sample" if self.specimen == "plate" and fields["well"].isna().all() else self.specimen
        title = some(names, 3) if len(names) <= 3 else counted(len(names), noun)
        noted = fields[[self.specimen, "well", "field"]].set_axis(["plate", "well", "field"], axis=1)
        noted = noted.assign(counted=fields.get("counted", reasons.isna()), reason=reasons)[reasons.notna()]
        methods, sections = [self.methods(tables, run), *review_sentences(run)], [self.section(tables, run)]
        if self.measures and "conditions" in tables:
            methods.append(conditions_methods(tables, run))
            data = conditions_data(tables, run, self.measures)
            sections.append(Section(f"{__package__}.experiments", ("conditions.js",), data))
        return report_page(title, run, self.whole_verdict(tables, run), sections, " ".join(methods), noted)
