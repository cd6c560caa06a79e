"""Parasitaemia by slide."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pandas as pd

from paracount.readouts.decisions import Decisions
from paracount.readouts.exclusions import rows_among
from paracount.readouts.experiments.tables import Measures
from paracount.readouts.readout import CountedTables, Readout, Summaries
from paracount.readouts.slides.methods import slide_methods
from paracount.readouts.slides.objects import SmearObjects
from paracount.readouts.slides.parasitaemia import COUNTS, FORMULAS, counted_smears, pool_slides, with_parasitaemia
from paracount.readouts.slides.section import slide_section
from paracount.readouts.slides.verdict import FLAG_WORDS, RESEARCH_ONLY, slide_verdict
from paracount.reporting.notices import Run, Tables, Verdict, figure
from paracount.reporting.page import Section
from paracount.reporting.summary import as_text, interval_text
from paracount_storage.results.saved_tables import FieldChecks

_HEADINGS = {"red_cells": "red cells", "infected_red_cells": "infected"}


class SlideReadout(Readout):
    specimen, subject, counts, formulas = "slide", "blood smears", COUNTS, FORMULAS
    objects, flag_words = SmearObjects(), FLAG_WORDS
    measures = Measures(
        COUNTS, {"parasitaemia": "% parasitaemia"}, with_parasitaemia, "parasitaemia", every_folder=False
    )
    summary_files = ("slides.csv",)
    objects_needed = ("parasites", "gallery", "regions")
    tables_by_field = ("parasites",)
    text_columns = ("species", "call")
    required_settings: ClassVar[Mapping[str, Any]] = {"method": str}

    @property
    def field_checks(self) -> FieldChecks:
        return FieldChecks(self.specimen, self.counts, flagged_may_lack_counts=True)

    def summaries(self, tables: CountedTables, run: Run, decisions: Decisions) -> Summaries:
        fields = tables["fields"].assign(counted=counted_smears(tables["fields"]))
        kept = fields[~fields["excluded"]]
        parasites = tables.columns(
            "parasites", ["slide", "field", "species", "species_evidence", "score", "lone_dot", "confirmed"]
        )
        slides = pool_slides(kept, parasites[rows_among(parasites, kept, ["slide", "field"])], run)
        return {"fields": fields, "slides": slides}, {}

    def verdict(self, tables: Tables, run: Run) -> Verdict:
        return slide_verdict(tables, run)

    def methods(self, tables: Tables, run: Run) -> str:
        return slide_methods(tables, run)

    def figures_around(self, tables: Tables, field: "pd.Series[Any]") -> dict[str, str]:
        slides = tables["slides"][tables["slides"]["slide"] == field["slide"]]
        return {
            caption: text
            for slide in slides.itertuples()
            for caption, text in (("% parasitaemia of the slide", figure(slide.parasitaemia)), ("call", slide.call))
        }

    def printed_table(self, tables: Tables) -> str:
        slides = tables["slides"]
        figures = {
            "% parasitaemia": slides["parasitaemia"].map(figure),
            "95% interval": slides["parasitaemia_low"].combine(slides["parasitaemia_high"], interval_text),
            "call": slides["call"],
            "species": slides["species"],
        }
        counts = slides[["fields", "red_cells", "infected_red_cells", "parasites"]].astype("Int64")
        table = slides[["slide"]].assign(**counts, **figures).rename(columns=_HEADINGS)
        return f"{as_text(table)}\n{RESEARCH_ONLY}"

    def section(self, tables: Tables, run: Run) -> Section:
        return slide_section(tables)
