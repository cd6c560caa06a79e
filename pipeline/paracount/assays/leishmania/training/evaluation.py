"""The infection assay's part in evaluation: a run against marked points or manual counts."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from paracount.assays.leishmania.options import InfectionEvaluation
from paracount.assays.leishmania.training.examples import in_subpixels
from paracount.assays.leishmania.training.marks import marked_points, marker_types
from paracount.learning.coordinates import MarkedField
from paracount.learning.evaluator import Comparison, EvaluationSteps, Figures
from paracount.learning.metrics import match_points, measures_with_intervals
from paracount.learning.training_marks import Key
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.annotations.points import COUNT_COLUMNS, Annotation, by_field, has_positions, read_annotations
from paracount_storage.annotations.tallies import read_tally
from paracount_storage.errors import InputError
from paracount_storage.images.names import file_stem

if TYPE_CHECKING:
    from paracount.run.results import Results

Marks = Mapping[Key, list[Annotation]]
# Where border hosts were dropped, objects within this many nucleus diameters of the edge are not compared.
_BORDER_DIAMETERS = 3
_ON_THE_MARK_UM = 2.5


class InfectionEvaluationSteps(EvaluationSteps[list[Annotation]]):
    """Points give precision, recall and F-measure in percent, with 95% intervals."""

    specimen = "plate"

    def __init__(self, options: InfectionEvaluation) -> None:
        self._named_types = {"hosts": options.host_type, "parasites": options.parasite_type}
        self._count_columns = options.count_column
        self._radii_um = {"hosts": options.host_radius, "parasites": options.parasite_radius}
        if not 0 < options.parasite_radius <= 100 or not (
            options.host_radius is None or 0 < options.host_radius <= 100
        ):
            raise InputError("a radius must be above 0 and at most 100 um")

    def read_marks(self, truth: Path, fields: pd.DataFrame) -> Marks:
        # A type of marker counts even if it occurs only in fields that failed.
        self._annotations = read_annotations(truth)
        return by_field(self._annotations, fields.index)

    def comparisons(self, results: "Results", fields: pd.DataFrame, marks: Marks) -> Iterator[Comparison]:
        for objects, kinds in sorted(marker_types(self._annotations, self._named_types).items()):
            yield _compare_points(results, fields, marks, objects, kinds, self._radii_um[objects])

    def compare_counts(self, results: "Results", truth: Path) -> tuple[Figures, pd.DataFrame] | None:
        if has_positions(truth):
            return None
        manual, fields = read_tally(truth, self._count_columns), results.fields.set_index(["plate", "field"])
        # Where a well's images are counted apart, their names need not be the run's.
        if (manual["well"] != "").all() and not manual["field"].map(file_stem).isin(results.fields["field"]).all():
            return _compare_counts(*_by_well(manual, results.wells))
        rows = [Annotation(row.plate, row.field, "", {"row": row.Index}, row.place) for row in manual.itertuples()]
        named = {key: found for key, found in by_field(rows, fields.index).items() if fields.loc[key, "status"] == "ok"}
        for (_, name), found in named.items():
            if len(found) > 1:
                raise InputError(f"{found[1].place} counts field {name} a second time")
        if not named:
            raise InputError("every field that the truth names failed in this run")
        return _compare_counts(
            manual.loc[[found[0].values["row"] for found in named.values()]], fields.loc[list(named)]
        )


def _by_well(manual: pd.DataFrame, wells: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A plate that the run does not have by that name is taken for its only one."""
    if wells["plate"].nunique() == 1 and manual["plate"].nunique() == 1:
        manual = manual.assign(plate=wells["plate"].iloc[0])
    grouped = manual.groupby(["plate", "well"], sort=False)
    manual = (
        grouped[list(COUNT_COLUMNS)]
        .sum(min_count=1)
        .assign(percent_infected=grouped["percent_infected"].first().where(grouped.size() == 1))
    )
    wells = wells.set_index(["plate", "well"])
    if not len(both := manual.index.intersection(wells.index)):
        raise InputError(
            f"the counts are of {' '.join(manual.index[0]).strip()} and other wells that this run does not have"
        )
    return manual.loc[both], wells.loc[both]


def _compare_points(
    results: "Results", fields: pd.DataFrame, marks: Marks, objects: str, kinds: set[str], radius_um: float | None
) -> Comparison:
    table = getattr(results, objects)
    rows_of, points = table.groupby(["plate", "field"]).indices, in_subpixels(table[["y", "x"]].to_numpy())
    diameters_px = {entry["plate"]: entry["nucleus_diameter_px"] for entry in results.run["calibration"]}
    shapes = {key: (int(fields.loc[key, "height_px"]), int(fields.loc[key, "width_px"])) for key in marks}
    estimated = {entry["plate"] for entry in results.run["calibration"] if entry["pixel_size_from"] == "estimate"}
    marked, beside_finds = {}, []
    for key, annotations in marks.items():
        pixel_um = fields.loc[key, "pixel_um"]
        marked[key] = marked_points(annotations, kinds, shapes[key], None if key[0] in estimated else pixel_um)
        true, found = marked[key] / SUBPIXELS, points[rows_of.get(key, [])] / SUBPIXELS
        beside_finds.append(MarkedField(key[1], shapes[key], pixel_um, true, _ON_THE_MARK_UM / pixel_um, found))

    def match(key: Key) -> Array:
        field, diameter_px, shape = fields.loc[key], diameters_px[key[0]], shapes[key]
        found, true = points[rows_of.get(key, [])], marked[key]
        radius_px = radius_um / field["pixel_um"] if radius_um else diameter_px
        found_rows, true_rows = match_points(found, true, round(radius_px * SUBPIXELS))
        margin = _BORDER_DIAMETERS * diameter_px if results.run["settings"]["border"] == "drop" else -np.inf
        compared_found, compared_true = _interior(found, shape, margin), _interior(true, shape, margin)
        compared_found[found_rows] = compared_true[true_rows]
        return np.array([compared_true[true_rows].sum(), compared_found.sum(), compared_true.sum()])

    def figures(tallies: Array) -> dict[str, float]:
        return {"fields": len(tallies), **measures_with_intervals(tallies)}

    return Comparison(objects, marked, beside_finds, match, figures, trainable=objects == "parasites")


def _interior(points: Array, shape: tuple[int, int], margin_px: float) -> Array:
    return np.asarray((np.minimum(points / SUBPIXELS, np.array(shape) - points / SUBPIXELS) >= margin_px).all(axis=1))


def _compare_counts(manual: pd.DataFrame, found: pd.DataFrame) -> tuple[Figures, pd.DataFrame]:
    """The two have the same rows, and those of `found` are named by its index."""
    places, manual = pd.Series(map(" ".join, found.index)), manual[list(COUNT_COLUMNS)].reset_index(drop=True)
    manual["percent_infected"] = manual["percent_infected"].fillna(100 * manual["infected_hosts"] / manual["hosts"])
    found = found[[*COUNT_COLUMNS, "border_hosts", "border_parasites"]]
    found = found.astype(float).reset_index(drop=True)
    # Counts do not say what was done at the edge, and in a small field a third of the cells lie there.
    for name in ("hosts", "parasites") if found["border_hosts"].any() else ():
        manual[f"{name}_with_border"] = manual[name]
        found[f"{name}_with_border"] = found[name] + found[f"border_{name}"]
    rows: dict[str, Any] = {}
    pairs: list[pd.DataFrame] = []
    for name in manual:
        in_both = manual[name].notna() & found[name].notna()
        if not in_both.any():
            continue
        automatic, by_hand, share = found[name][in_both], manual[name][in_both], name == "percent_infected"
        weights = manual["hosts"].fillna(found["hosts"])[in_both].clip(lower=1) if share else None
        error, bias = (
            np.average((automatic - by_hand).abs(), weights=weights),
            np.average(automatic - by_hand, weights=weights),
        )
        unit = 1 if share else by_hand.mean() / 100 or np.nan
        if name in COUNT_COLUMNS:
            pairs.append(pd.DataFrame({"place": places[in_both], "count": name, "true": by_hand, "found": automatic}))
        spread = 1.96 * (automatic - by_hand).std()
        rows[name] = {
            "fields": in_both.sum(),
            "manual": np.average(by_hand, weights=weights) if share else by_hand.sum(),
            "found": np.average(automatic, weights=weights) if share else automatic.sum(),
            "error": error / unit,
            "bias": bias / unit,
            "agreement_low": (automatic - by_hand).mean() - spread,
            "agreement_high": (automatic - by_hand).mean() + spread,
            "correlation": automatic.corr(by_hand) if automatic.std() > 0 and by_hand.std() > 0 else np.nan,
        }
    if not rows:
        raise InputError(f"the truth has neither points (x, y) nor counts ({', '.join(COUNT_COLUMNS)})")
    return rows, pd.concat(pairs, ignore_index=True)
