"""Each count, summed over a well's fields."""

from collections.abc import Iterable

from paracount.readouts.decisions import Decisions
from paracount.readouts.readout import CountedTables, Readout, Summaries
from paracount.reporting.methods import opening
from paracount.reporting.notices import Notice, Run, Tables, Verdict, by_gravity, field_notices, places
from paracount.reporting.page import Section
from paracount.reporting.page_data import columns
from paracount.reporting.summary import as_text
from paracount_storage.phrases import counted


class PlainReadout(Readout):
    specimen, subject = "plate", "plain counts"
    summary_files = ("wells.csv",)

    def __init__(self, counts: Iterable[str]) -> None:
        self.counts = tuple(counts)

    def summaries(self, tables: CountedTables, run: Run, decisions: Decisions) -> Summaries:
        """A well with no counted field has empty counts. A plate's fields without a well make one row."""
        fields, keys = tables["fields"], [self.specimen, "well"]
        kept, done = ~fields["excluded"], fields["status"].isin(["ok"])
        tallies = fields[keys].assign(fields=kept & done, failed_fields=kept & ~done, excluded_fields=~kept)
        parts = tallies.join(fields.loc[kept & done, list(self.counts)].astype("Int64"))
        wells = parts.groupby(keys, sort=False, dropna=False).sum(min_count=1).reset_index()
        return {"fields": fields.assign(counted=kept & done), "wells": wells}, {}

    def verdict(self, tables: Tables, run: Run) -> Verdict:
        fields, wells = tables["fields"], tables["wells"]
        notices = field_notices(fields, run, self.specimen, {})
        if len(excluded := fields[fields["excluded"]]):
            where = places(excluded, self.specimen, "field")
            notices.append(Notice("note", f"{counted(len(excluded), 'field')} excluded ({where})."))
        if not (total := wells["fields"].sum()):
            return Verdict("problem", "No field was counted.", "", {}, by_gravity(notices))
        figures = {name.replace("_", " "): f"{wells[name].sum():,}" for name in self.counts}
        return Verdict("note", f"{counted(total, 'field')} counted.", "", figures, by_gravity(notices))

    def methods(self, tables: Tables, run: Run) -> str:
        return f"{opening(run)} Counts from {counted(tables['wells']['fields'].sum(), 'field')} were summed by well."

    def printed_table(self, tables: Tables) -> str:
        return as_text(tables["wells"][[self.specimen, "well", "fields", *self.counts]])

    def section(self, tables: Tables, run: Run) -> Section:
        return Section(__package__, ("wells.js",), {"wells": columns(tables["wells"])})
