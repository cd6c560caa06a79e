"""Infection by well and, with a plate map, the verdict on plates and compounds."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from paracount.options import Options, ScreenOptions
from paracount.readouts.decisions import Decisions
from paracount.readouts.exclusions import rows_among
from paracount.readouts.experiments.tables import Measures
from paracount.readouts.prism import blocks
from paracount.readouts.readout import LAYOUT_FILE, ColumnReader, CountedTables, Readout, Summaries
from paracount.readouts.wells.criteria import Criteria
from paracount.readouts.wells.imported import imported_run
from paracount.readouts.wells.infection import (
    CAPTIONS,
    COUNTS,
    FORMULAS,
    counted_fields,
    load_shares,
    pool_wells,
    squared_loads,
    with_figures,
)
from paracount.readouts.wells.map_notices import map_notices
from paracount.readouts.wells.methods import plate_methods
from paracount.readouts.wells.objects import HostObjects
from paracount.readouts.wells.section import plate_section
from paracount.readouts.wells.summary import compounds_text, well_figures, wells_text
from paracount.readouts.wells.verdict import FLAG_WORDS, plate_verdict
from paracount.reporting.notices import Run, Tables, Verdict
from paracount.reporting.page import Section
from paracount.settings import updated
from paracount_storage.annotations.tallies import read_tally
from paracount_storage.errors import InputError
from paracount_storage.plate_maps.columns import meanings_by_heading, other_columns, parse_meanings
from paracount_storage.plate_maps.words import CONDITION, IGNORE, user_meaning
from paracount_storage.results.saved_tables import FieldChecks


class WellReadout(Readout):
    specimen, subject, counts, formulas = "plate", "infected cultures", COUNTS, FORMULAS
    objects, flag_words = HostObjects(), FLAG_WORDS
    summary_files = ("wells.csv",)
    map_files = ("plates.csv", "compounds.csv", "potency.csv", LAYOUT_FILE)
    measures = Measures(COUNTS, CAPTIONS, with_figures, "infection_index", every_folder=True)
    tables_by_field = ("parasites", "previews")
    required_settings: ClassVar[Mapping[str, Any]] = {
        "method": str,
        "channels": dict.fromkeys(("parasites", "cytoplasm"), (str, type(None))),
        "border": str,
        "min_parasites": int,
    }

    @property
    def field_checks(self) -> FieldChecks:
        return FieldChecks(
            self.specimen,
            self.counts,
            optional_counts=["squared_loads"],
            numbers=["edge_width_um", "blur_um"],
            booleans=["out_of_focus"],
        )

    @property
    def optional_files(self) -> tuple[str, ...]:
        return (*super().optional_files, "cherry_picks.csv", "reference_drug.csv", "loads.csv")

    def imported(self, path: Path, meanings: Mapping[str, str] | None) -> tuple[pd.DataFrame, dict[str, Any]]:
        return imported_run(read_tally(path, meanings), path)

    def with_min_parasites(self, tables: Tables, run: Run, least: int) -> Summaries:
        if least < 1 or "hosts" not in tables:
            raise InputError("--min-parasites must be at least 1, and needs a table of single cells")
        record, fields = {"settings": {**run["settings"], "min_parasites": least}}, tables["fields"]
        recounted = HostObjects().recounted({**tables, "fields": fields[fields["status"] == "ok"]}, record)
        fields = pd.concat([recounted["fields"], fields[fields["status"] != "ok"]]).loc[fields.index]
        return recounted | {"fields": fields}, record

    def by_condition(self, counted: CountedTables, summaries: Tables) -> dict[str, pd.DataFrame]:
        if "hosts" not in counted:
            return {}
        design = summaries["design"][summaries["fields"]["counted"].to_numpy(bool)].dropna(subset="condition")
        return {"loads": load_shares(counted.columns("hosts", ["plate", "field", "parasites"]), design)}

    def pasting_sheets(self, tables: Tables, run: Run) -> dict[str, pd.DataFrame]:
        sheets = super().pasting_sheets(tables, run)
        if "compounds" not in tables or not len(series := tables["compounds"].query("doses > 2")):
            return sheets
        from paracount.readouts.wells.compounds import dosed_wells

        wells = dosed_wells(tables["wells"], tables["plates"])
        wells = wells[wells["used"] & wells["compound"].isin(series["compound"])]
        times = (" at t" + wells["time"].astype("string")) if "time" in series else ""
        wells = wells.assign(
            name=wells["compound"] + times + (" (" + wells["unit"] + ")").fillna(""),
            experiment=wells.get("experiment", pd.Series("1", wells.index)).fillna("1"),
            inhibition=wells["percent_inhibition"].mask(wells["toxic"].isin([True])),
        )
        shown = {
            "inhibition": ("inhibition", "% inhibition, without toxic wells"),
            "viability": ("percent_viability", "% viability"),
        }
        return sheets | {
            f"Prism {name}": blocks(wells, "name", "concentration", "experiment", *value)
            for name, value in shown.items()
        }

    def upgraded_fields(self, fields: pd.DataFrame, read: ColumnReader) -> pd.DataFrame:
        if "squared_loads" in fields:
            return fields
        hosts = read("hosts.parquet", ["plate", "field", "parasites", "infected"])
        return fields.assign(squared_loads=squared_loads(fields, hosts))

    def comparable_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Which stains there were matters, but not what their channels were called."""
        stains = [role for role, name in settings["channels"].items() if name and role != "nuclei"]
        return settings | {"channels": stains}

    def decisions(self, options: Options) -> Decisions:
        if not isinstance(options, ScreenOptions):
            return Decisions()
        criteria = {item.name: value for item in fields(Criteria) if (value := getattr(options, item.name)) is not None}
        updated(Criteria(), criteria)
        stated = parse_meanings(options.map_column)
        if options.plate_map is None:
            return Decisions(criteria=criteria, map_columns=stated)
        from paracount_storage.plate_maps.reader import read_plate_map

        return Decisions(read_plate_map(options.plate_map, stated), criteria)

    def map_tables(
        self,
        decisions: Decisions,
        imaged: Iterable[tuple[str, str | None]],
        physical: Mapping[str, str],
        *,
        announce: bool = False,
    ) -> dict[str, pd.DataFrame]:
        if decisions.plate_map is None:
            return {}
        wells = list(dict.fromkeys(imaged))
        layout = decisions.plate_map.laid_over(wells, physical)
        for notice in map_notices(pd.DataFrame(wells, columns=["plate", "well"]), layout) if announce else []:
            print(notice.text, file=sys.stderr)
        return {"layout": layout}

    def summaries(self, tables: CountedTables, run: Run, decisions: Decisions) -> Summaries:
        criteria = updated(Criteria(), {**run.get("criteria", {}), **decisions.criteria})
        record = decisions.record | {"criteria": asdict(criteria)}
        if decisions.map_columns:
            record["map_columns"] = run.get("map_columns", {}) | _restated(tables, decisions.map_columns)
        fields = tables["fields"]
        if "layout" not in tables:
            return {"fields": fields.assign(counted=counted_fields(fields)), "wells": pool_wells(fields)}, record
        from paracount.readouts.wells.screening import screen_tables

        layout, meanings = tables["layout"], {**run, **record}.get("map_columns", {})
        excluded_by_map = rows_among(fields, layout[layout["exclude"]], ["plate", "well"])
        kept = fields.assign(excluded=fields["excluded"] | excluded_by_map)
        summaries, conditions = screen_tables(
            pool_wells(kept, layout),
            layout,
            criteria,
            meanings,
            run.get("experiments", {}),
            decisions.reference or run.get("reference"),
        )
        return {"fields": fields.assign(counted=counted_fields(kept, layout))} | summaries, record | {
            "map_conditions": conditions
        }

    def verdict(self, tables: Tables, run: Run) -> Verdict:
        return plate_verdict(tables, run)

    def methods(self, tables: Tables, run: Run) -> str:
        return plate_methods(tables, run)

    def reasons(self, tables: Tables) -> "pd.Series[str]":
        fields, reasons = tables["fields"], super().reasons(tables)
        unexplained = ~fields["counted"].isin([True]) & (fields["status"] == "ok") & ~fields["excluded"]
        layout = tables.get("layout")
        by_map = False if layout is None else rows_among(fields, layout[layout["exclude"]], ["plate", "well"])
        softer = unexplained & ~fields.get("out_of_focus", unexplained).isin([True])
        return reasons.mask(softer, "blurred beside the plate's sharp fields").mask(
            unexplained & by_map, "excluded by the plate map"
        )

    def figures_around(self, tables: Tables, field: "pd.Series[Any]") -> dict[str, str]:
        return well_figures(tables, field["plate"], field["well"])

    def printed_table(self, tables: Tables) -> str:
        judged = "compounds" in tables and tables["compounds"]["call"].notna().any()
        return compounds_text(tables["compounds"]) if judged else wells_text(tables["wells"])

    def section(self, tables: Tables, run: Run) -> Section:
        return plate_section(tables, run)


def _restated(tables: CountedTables, stated: Mapping[str, str]) -> dict[str, str]:
    """A saved map has been read already, so all that can change is which of its other columns keep wells apart."""
    others = meanings_by_heading(other_columns(tables["layout"]), stated) if "layout" in tables else {}
    for heading, meaning in stated.items():
        if meaning not in (CONDITION, IGNORE) or not user_meaning(heading, others):
            raise InputError(f"the saved map cannot take {heading} as {meaning}. Give the map again with --plate-map")
    return others
