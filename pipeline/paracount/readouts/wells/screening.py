"""Wells and a plate map to the tables of a screen."""

from collections.abc import Mapping, Sequence

import pandas as pd

from paracount.readouts.time_points import TIME
from paracount.readouts.wells.compounds import compound_tables, potency_by
from paracount.readouts.wells.conditions import Condition, compound_names, find_conditions
from paracount.readouts.wells.controls import FAILED, against_controls
from paracount.readouts.wells.criteria import Criteria
from paracount.readouts.wells.experiments import EXPERIMENT, experiment_heading, with_shifts
from paracount.readouts.wells.primary import cherry_picks, with_scores
from paracount_storage.plate_maps.words import DRUG, IGNORE, INFECTED, SAMPLE, UserMeanings

_KEYS = ["plate", "well"]
_ADDED = ("percent_inhibition", "percent_viability", "toxic", "hit", "robust_z", "b_score")


def screen_tables(
    wells: pd.DataFrame,
    layout: pd.DataFrame,
    criteria: Criteria,
    stated: UserMeanings,
    runs: Mapping[str, str],
    reference: str | None,
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """`wells`, now with the map's columns and normalised, `plates` and `compounds`.

    With them come the columns that kept wells apart, each with the reason. `runs` gives each plate's run.
    """
    timed = TIME in wells  # A map may have a column of that name too.
    taken = {*wells.columns, *_ADDED} - set(_KEYS)
    layout = wells[_KEYS].merge(layout.drop(columns="exclude"), how="left", on=_KEYS)
    mapped = layout.rename(columns=lambda name: f"map_{name}" if name in taken else name)
    wells = pd.concat([mapped, wells.drop(columns=_KEYS)], axis=1)

    def normalise(conditions: Sequence[Condition]) -> tuple[pd.DataFrame, pd.DataFrame]:
        labels = [condition.labels for condition in conditions if condition.every]
        return against_controls(wells.assign(compound=compound_names(layout, conditions)), labels, criteria)

    def measure(conditions: Sequence[Condition]) -> pd.DataFrame:
        results, plates = normalise(conditions)
        failed = results["plate"].isin(plates["plate"][plates["quality"] == FAILED])
        return results.assign(failed=failed, time=results[TIME] if timed else 0)

    heading = experiment_heading([name for name in layout if layout[name].notna().any()], stated)
    conditions = find_conditions(layout, {**({heading: IGNORE} if heading else {}), **stated}, measure)
    wells, plates = normalise(conditions)
    # A plate's experiment may be typed in just some of its wells.
    labels = (
        layout[heading].groupby(layout["plate"]).transform(lambda texts: texts.ffill().bfill())
        if heading
        else pd.Series(None, wells.index, "string")
    )
    labels = labels.fillna(wells["plate"].map(runs).astype("string")).fillna("1")
    wells = with_scores(wells, criteria.measure)
    labelled = wells.assign(**{EXPERIMENT: labels if criteria.experiments == "separate" else "all"})
    compounds, potency = compound_tables(labelled, plates, criteria, timed=timed)
    if (split := wells["compound"] != layout["compound"]).any():
        drugs = layout["compound"][split.notna()].groupby(wells["compound"]).first()
        compounds = with_shifts(compounds, potency, drugs, reference)
    tables = {
        "wells": labelled if labelled[EXPERIMENT].nunique() > 1 else wells,
        "plates": plates,
        "compounds": compounds,
        "potency": potency,
    }
    tables |= {"cherry_picks": cherry_picks(wells)} if "robust_z" in wells else {}
    drug = wells[wells["role"].isin([DRUG]) & ~wells["compound"].isin(wells["compound"][wells["role"].isin([SAMPLE])])]
    if (series := drug.groupby(["plate", "compound"])["concentration"].transform("nunique") > 2).any() and drug[
        "plate"
    ][series].nunique() > 1:
        by_plate = potency_by(
            "plate", pd.concat([drug[series], wells[wells["role"].isin([INFECTED])]]), plates, criteria
        )
        tables["reference_drug"] = by_plate[
            ["plate", "compound", "unit", "ec50", "ec50_relation", "ec50_low", "ec50_high"]
        ]
    return tables, {condition.heading: condition.reason for condition in conditions}
