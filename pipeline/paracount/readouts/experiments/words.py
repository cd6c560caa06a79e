"""What the report and the command line say of conditions."""

from dataclasses import replace
from typing import Any

import pandas as pd

from paracount.readouts.experiments.tables import Measures
from paracount.readouts.time_points import TIME
from paracount.reporting.notices import Notice, Run, Tables, Verdict, by_gravity, figure
from paracount.reporting.page_data import columns
from paracount.reporting.summary import as_text, interval_text
from paracount_storage.phrases import counted, some


def _name(row: Any, run: Run) -> str:
    time = getattr(row, TIME, None)
    return str(row.condition) if pd.isna(time) else f"{row.condition} at {time:g} {run['time_unit']}".strip()


def with_conditions(verdict: Verdict, tables: Tables, run: Run, measures: Measures, *, lead: bool) -> Verdict:
    """If it is to `lead`, the comparison is the headline."""
    conditions, comparisons, design = tables["conditions"], tables["comparisons"], tables["design"]
    reference, notices = run["compared_with"], list(verdict.notices)
    if len(comparisons) and "reference" not in run:
        notices.append(Notice("note", f"Conditions are compared with {reference}. --reference chooses another."))
    if len(comparisons) and len(lone := conditions[conditions["replicates"] < 2]):
        text = f"There is only one replicate of {some(lone['condition'])}, and so no interval or p value."
        notices.append(Notice("warning", f"{text} Fields and wells of one experiment are not replicates."))
    if "samples" in tables and len(unnamed := design[design["condition"].isna()]):
        text = f"The sample sheet gives no condition to {counted(len(unnamed), 'field')} ({some(unnamed['field'], 4)})."
        notices.append(Notice("warning", text))
    main = comparisons[comparisons["measure"] == measures.growth].dropna(subset="ratio")
    if not lead or main.empty:
        return replace(verdict, notices=by_gravity(notices))
    main, sentences = main[main[TIME] == main[TIME].max()] if TIME in main else main, []
    caption = measures.captions[measures.growth]
    for row in main.head(3).itertuples():
        test = (
            ""
            if pd.isna(row.p)
            else f" (95% interval {interval_text(row.ratio_low, row.ratio_high)}, p = {figure(row.p_adjusted, 2)})"
        )
        sentences.append(f"{_name(row, run)} has {figure(row.ratio)} times the {caption} of {reference}{test}.")
    fewest, most = conditions["replicates"].agg(["min", "max"])
    each = f"{fewest} to " * bool(fewest < most) + counted(most, "replicate")
    sizes = f"{counted(conditions['condition'].nunique(), 'condition')}, with {each} each."
    headline, detail = (sentences[0], sizes) if len(main) == 1 else (sizes, " ".join(sentences))
    return replace(verdict, headline=headline, detail=detail, notices=by_gravity(notices))


def conditions_text(tables: Tables, measures: Measures) -> str:
    conditions = tables["conditions"]
    shown = conditions[conditions.columns.intersection(["condition", TIME, "replicates", "course"])]
    for name, caption in measures.captions.items():
        spreads = conditions[f"{name}_sd"].map(lambda sd: "" if pd.isna(sd) else f" (SD {figure(sd, 2)})")
        shown = shown.assign(**{caption: conditions[f"{name}_mean"].map(figure) + spreads})
    return as_text(shown)


def conditions_methods(tables: Tables, run: Run) -> str:
    tests = " or ".join(
        f"a {test}" if test.startswith("paired") else test for test in tables["comparisons"]["test"].dropna().unique()
    )
    text = "Counts were pooled within each biological replicate, and conditions are given as the mean and SD of those."
    return text + (
        tests
        and f" Conditions were compared with {run['compared_with']} by {tests}, two-sided, with Holm's adjustment "
        "over the comparisons of each measure. Ratios are of geometric means, or of means where a value was 0."
    )


def conditions_data(tables: Tables, run: Run, measures: Measures) -> dict[str, Any]:
    """For conditions.js."""
    fields = tables["fields"].drop(columns=TIME, errors="ignore").join(tables["design"].iloc[:, 2:])
    fields = fields[fields["counted"].isin([True]) & fields["condition"].notna()]
    data: dict[str, Any] = {
        name: columns(tables[name]) for name in ("replicates", "conditions", "comparisons", "loads") if name in tables
    }
    return data | {
        "field_measures": columns(
            fields.rename(columns={fields.columns[0]: "plate"})[
                ["plate", "field", "condition", "replicate", TIME, *measures.captions]
            ]
        ),
        "measures": dict(measures.captions),
        "main_measure": measures.growth,
        "time_unit": run["time_unit"],
    }
