"""From counted fields to the tables that sum them up. Nothing here reads an image."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

import pandas as pd

from paracount.options import Options, ScreenOptions
from paracount.readouts.exclusions import named_fields, rows_among, specimen_column
from paracount.readouts.slides.parasitaemia import counted_smears, pool_slides
from paracount.readouts.wells.criteria import Criteria
from paracount.readouts.wells.infection import counted_fields, pool_wells
from paracount.readouts.wells.map_notices import map_notices
from paracount.run.results import Results, Tables
from paracount.settings import updated
from paracount_storage.errors import InputError
from paracount_storage.plate_maps.columns import meanings_by_heading, other_columns, parse_meanings
from paracount_storage.plate_maps.words import CONDITION, IGNORE, user_meaning
from paracount_storage.results.folder import REPORT, ResultsFolder, table_files

if TYPE_CHECKING:
    from paracount_storage.plate_maps.reader import PlateMap

SCREEN_FILES = ("plates.csv", "compounds.csv", "layout.parquet")
_FILES = {file.partition(".")[0]: file for file in (*SCREEN_FILES, "previews.parquet")}


@dataclass(frozen=True)
class Review:
    """What a user decides about counted fields. Whatever it leaves unsaid stays as the results had it."""

    plate_map: "PlateMap | None" = None
    criteria: Mapping[str, Any] = field(default_factory=dict)
    exclude: Sequence[str] = ()
    include_all: bool = False
    map_columns: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Options) -> "Review":
        """Read and check the map and the criteria."""
        if not isinstance(options, ScreenOptions):
            return cls()
        criteria = {item.name: value for item in fields(Criteria) if (value := getattr(options, item.name)) is not None}
        updated(Criteria(), criteria)
        stated = parse_meanings(options.map_column)
        if options.plate_map is None:
            return cls(None, criteria, map_columns=stated)
        from paracount_storage.plate_maps.reader import read_plate_map

        return cls(read_plate_map(options.plate_map, stated), criteria)

    @property
    def decided(self) -> dict[str, Any]:
        """What run.json keeps of it, for a later review to start from."""
        named = (
            {"plate_map": self.plate_map.name, "map_columns": dict(self.plate_map.meanings)} if self.plate_map else {}
        )
        return named | ({"criteria": dict(self.criteria)} if self.criteria else {})

    def layout_for(
        self, imaged: Iterable[tuple[str, str | None]], physical: Mapping[str, str], *, announce: bool = False
    ) -> dict[str, pd.DataFrame]:
        """The table `layout`, if there is a map. `physical` gives the plate that each time point is of."""
        if self.plate_map is None:
            return {}
        wells = list(dict.fromkeys(imaged))
        layout = self.plate_map.laid_over(wells, physical)
        for notice in map_notices(pd.DataFrame(wells, columns=["plate", "well"]), layout) if announce else []:
            print(notice.text, file=sys.stderr)
        return {"layout": layout}

    def published(self, counted: Results, folder: ResultsFolder | None) -> Results:
        results = self.summarised(counted, folder)
        if folder:
            results.save(folder)
        return results

    def summarised(self, counted: Results, folder: ResultsFolder | None = None) -> Results:
        """Results with every summary. If they are to replace those in `folder`, they keep its map and exclusions."""
        if folder:
            counted = _with_earlier_review(counted, folder)
        tables, run = Tables(counted.tables.data), dict(counted.run)
        excluded = named_fields(tables["fields"], self.exclude)
        if "excluded" in tables["fields"] and not self.include_all:
            excluded |= tables["fields"]["excluded"].astype(bool)
        if excluded.all():
            raise InputError("that would exclude every field")
        tables["fields"] = tables["fields"].assign(excluded=excluded)
        run["excluded_fields"] = int(excluded.sum())
        if specimen_column(tables["fields"]) == "slide":
            tables |= _slide_tables(tables)
        else:
            criteria = updated(Criteria(), {**run.get("criteria", {}), **self.criteria})
            run |= self.decided | {"criteria": asdict(criteria)}
            if self.map_columns:
                run["map_columns"] = run.get("map_columns", {}) | _restated(tables, self.map_columns)
            summaries, conditions = _plate_tables(tables, criteria, run.get("map_columns", {}))
            tables |= summaries
            run |= {"map_conditions": conditions} if "layout" in tables else {}
        unwritten = [file for name, file in _FILES.items() if name not in tables]
        if folder:
            folder.remove([file for file in unwritten if file in run["files"]])  # A stopped run may have left them.
        run["files"] = [
            file for file in dict.fromkeys([*run["files"], *_FILES.values(), REPORT]) if file not in unwritten
        ]
        run["text_columns"] = {
            file: [column for column, kind in tables[name].dtypes.items() if isinstance(kind, pd.StringDtype)]
            for name, file in table_files(run).items()
            if file.endswith(".csv")
        }
        return Results(tables, run)


def _with_earlier_review(counted: Results, folder: ResultsFolder) -> Results:
    """Even from a run that stopped as it replaced the tables, since the old and the new both hold the review."""
    earlier, tables = folder.record(), Tables(counted.tables.data)
    kept = {name: earlier[name] for name in ("criteria", "plate_map", "map_columns") if name in earlier}
    present = [file for file in earlier["files"] if "/" not in file and (folder.path / file).exists()]
    if "layout" not in tables and _FILES["layout"] in present:
        tables["layout"] = folder.read_table(_FILES["layout"], unfinished=True)
    if earlier.get("excluded_fields") and "fields.csv" in present:
        before, now = folder.read_table("fields.csv", unfinished=True), tables["fields"]
        again = rows_among(now, before[before["excluded"]], [specimen_column(now), "field"])
        tables["fields"] = now.assign(excluded=again | now.get("excluded", False))
    run = kept | counted.run
    if "criteria" in kept:
        run["criteria"] = kept["criteria"] | run["criteria"]
    return Results(tables, run)


def _restated(tables: Tables, stated: Mapping[str, str]) -> dict[str, str]:
    """A saved map has been read already, so all that can change is which of its other columns keep wells apart."""
    others = meanings_by_heading(other_columns(tables["layout"]), stated) if "layout" in tables else {}
    for heading, meaning in stated.items():
        if meaning not in (CONDITION, IGNORE) or not user_meaning(heading, others):
            raise InputError(f"the saved map cannot take {heading} as {meaning}. Give the map again with --plate-map")
    return others


def _plate_tables(
    tables: Mapping[str, pd.DataFrame], criteria: Criteria, meanings: Mapping[str, str]
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """The summaries, and the map's columns that kept wells apart."""
    fields = tables["fields"]
    if "layout" not in tables:
        return {"fields": fields.assign(counted=counted_fields(fields)), "wells": pool_wells(fields)}, {}
    from paracount.readouts.wells.screening import screen_tables

    layout = tables["layout"]
    fields = fields.assign(
        excluded=fields["excluded"] | rows_among(fields, layout[layout["exclude"]], ["plate", "well"])
    )
    marked = tables["fields"].assign(counted=counted_fields(fields))
    summaries, conditions = screen_tables(pool_wells(fields), layout, criteria, meanings)
    return {"fields": marked} | summaries, conditions


def _slide_tables(tables: Tables) -> dict[str, pd.DataFrame]:
    fields = tables["fields"].assign(counted=counted_smears(tables["fields"]))
    kept = fields[~fields["excluded"]]
    parasites = tables.columns("parasites", ["slide", "field", "species", "species_evidence"])
    return {"fields": fields, "slides": pool_slides(kept, parasites[rows_among(parasites, kept, ["slide", "field"])])}
