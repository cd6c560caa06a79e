"""Which condition, replicate and time each field belongs to."""

import re

import pandas as pd

from paracount.readouts.experiments.names import SampleName, one_spelling, read_names, time_values
from paracount.readouts.time_points import TIME, physical_plates
from paracount.reporting.notices import Run
from paracount_storage.errors import InputError
from paracount_storage.images.names import file_stem, split_last_token
from paracount_storage.phrases import some
from paracount_storage.plate_maps.words import EMPTY, heading_key
from paracount_storage.samples import Sample, SampleSheet, heading_of
from paracount_storage.wells import wells_in

DESIGN = ["condition", "replicate", TIME]
SHEET_TABLE = "samples"


def sheet_design(fields: pd.DataFrame, sheet: SampleSheet) -> pd.DataFrame:
    """A row of texts for each field that the sheet names."""
    specimen = fields.columns[0]
    plates, names = fields[specimen].str.casefold(), fields["field"].str.casefold()
    design = fields[[specimen, "field"]].assign(**dict.fromkeys(DESIGN), place=None)

    def of_plate(text: str) -> pd.Series:
        return (plates == text) | plates.str.endswith(f"/{text}") | plates.str.startswith(f"{text}/")

    def chosen_by(sample: Sample) -> pd.Series:
        chosen = of_plate(sample.plate.casefold().strip("/")) if sample.plate else pd.Series(True, fields.index)
        chosen &= fields["well"].isin(wells_in(sample.well)) if sample.well else True
        if text := sample.name.casefold().replace("\\", "/").strip("/"):
            folder, _, stem = file_stem(text).rpartition("/")
            as_file = names.isin([stem, split_last_token(stem)[0]]) & (
                of_plate(folder) if folder and of_plate(folder).any() else True
            )
            readings = (
                as_file,
                of_plate(text),
                fields["well"].isin(wells_in(text)),
                names.str.match(rf"{re.escape(text)}[ _.-]"),
            )
            chosen &= next((reading for reading in readings if (reading & chosen).any()), False)
        return chosen.fillna(False)

    for sample in sheet.samples:
        if not (chosen := chosen_by(sample)).any():
            name = sample.name or sample.well or sample.plate
            raise InputError(f"{sample.place}: there is no {name}. The folders are {some(fields[specimen], 5)}")
        values = [sample.condition, sample.replicate, sample.time]
        if len(clashes := design[chosen & design["place"].notna() & (design[DESIGN] != values).any(axis=1)]):
            raise InputError(f"{sample.place} and {clashes['place'].iloc[0]} disagree about {clashes['field'].iloc[0]}")
        design.loc[chosen, [*DESIGN, "place"]] = [*values, sample.place]
    return design.dropna(subset="place").drop(columns="place").astype("string")


def design_of(
    fields: pd.DataFrame, run: Run, sheet: pd.DataFrame | None, layout: pd.DataFrame | None, *, every_folder: bool
) -> tuple[pd.DataFrame, str] | None:
    """A row for each field, with an empty condition if it has none; and the unit of time.

    With `every_folder`, folders are conditions even if their names show no replicate and no time.
    """
    specimen = fields.columns[0]
    if sheet is not None:
        design = fields[[specimen, "field"]].merge(sheet, "left", [specimen, "field"]).set_axis(fields.index)[DESIGN]
    elif (
        found := _from_map(fields, run, layout) if layout is not None else _from_names(fields, run, every_folder)
    ) is None:
        return None
    else:
        design = found
    design = design.astype("string").fillna("")
    if TIME in fields:
        design[TIME] = design[TIME].mask(design[TIME] == "", fields[TIME].astype("string").fillna(""))
    # Merged runs are separate experiments, unless a sheet or a map numbers the replicates itself.
    experiments = fields[specimen].map(run.get("experiments", {})).astype("string").fillna("")
    if sheet is None and layout is None:
        runs = experiments.groupby([design[name] for name in DESIGN]).transform("nunique")
        design["replicate"] = (
            experiments.where((design["replicate"] == "") | (runs > 1).any(), "") + " " + design["replicate"]
        ).str.strip()
    design["replicate"] = design["replicate"].mask(design["replicate"] == "", experiments).replace("", "1")
    for name in DESIGN[:2]:
        design[name] = design[name].map(one_spelling(design[name].unique())).astype("string")
    times, unit = time_values(design[TIME].unique())
    if unread := [text for text, number in times.items() if text and pd.isna(number)]:
        raise InputError(f"the time {unread[0]!r} is not a number, or a duration such as 48 h or day 3")
    return design.assign(
        condition=design["condition"].replace("", None), **{TIME: design[TIME].map(times).astype(float)}
    ), unit


def _from_names(fields: pd.DataFrame, run: Run, every_folder: bool) -> pd.DataFrame | None:
    specimen, experiments = fields.columns[0], run.get("experiments", {})
    physical, stated = physical_plates(fields, specimen), {one["plate"]: one for one in run.get("samples", ())}
    own = {
        name: physical.get(name, name).removeprefix(f"{experiments.get(name)}/") for name in fields[specimen].unique()
    }
    read = read_names(list(dict.fromkeys(own.values())))
    names = {
        name: SampleName(stated[name]["condition"] or "all", stated[name]["replicate"])
        if name in stated
        else read[text]
        for name, text in own.items()
    }
    shown = any(one.replicate or one.time for one in names.values()) or every_folder
    # The wells of a plate with no map may each have been treated differently.
    if len(names) < 2 or not (stated or (shown and fields["well"].isna().all())):
        return None
    return pd.DataFrame([names[name] for name in fields[specimen]], fields.index, DESIGN)


def _from_map(fields: pd.DataFrame, run: Run, layout: pd.DataFrame) -> pd.DataFrame | None:
    """A dose series is a matter for curves, but in a time course each treatment is a condition."""
    ignored = {heading_key(name) for name, meaning in run.get("map_columns", {}).items() if meaning == "ignore"}
    others = [name for name in layout if heading_key(name) not in ignored]
    condition, replicate, time = (heading_of(others, meaning) for meaning in DESIGN)
    wells = fields[["plate", "well"]].merge(layout, "left", ["plate", "well"]).set_axis(fields.index)
    times = wells[time] if time else pd.Series("", wells.index)
    if time and any(text and pd.isna(number) for text, number in time_values(times.dropna().unique())[0].items()):
        times, time = pd.Series("", wells.index), None
    timed, doses = TIME in fields or times.nunique() > 1, wells["concentration"].map("{:g}".format, na_action="ignore")
    if not (timed or (condition and wells.groupby("compound")["concentration"].nunique().le(2).all())):
        return None
    parts = [wells[condition]] if condition else []
    parts += [
        wells["compound"],
        doses,
        wells["unit"].where(doses.notna()),
        wells["role"].where(wells["role"] != "sample"),
    ]
    if condition and wells.groupby(condition)[["compound", "concentration", "role"]].nunique(dropna=False).le(1).all(
        axis=None
    ):
        parts = parts[:1]
    labels = pd.concat([part.astype("string") for part in parts], axis=1).apply(
        lambda row: " ".join(row.dropna()), axis=1
    )
    design = {
        "condition": labels.where(wells["role"].notna() & (wells["role"] != EMPTY)),
        "replicate": wells[replicate] if replicate else "",
    }
    return pd.DataFrame(design | {TIME: times})
