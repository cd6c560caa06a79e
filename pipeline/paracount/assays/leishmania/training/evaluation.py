"""A run of the infection assay against marked points or manual counts."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paracount.assays.leishmania.training.examples import in_subpixels
from paracount.assays.leishmania.training.marks import MarkerTypes, marked_points, marker_types
from paracount.learning.coordinates import MarkedField, check_coordinates
from paracount.learning.metrics import match_points, measures_with_intervals
from paracount.learning.taught import fair_fields
from paracount.options import PathLike
from paracount.run.results import Results
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_storage.annotations.points import COUNT_COLUMNS, Annotation, by_field, read_annotations
from paracount_storage.errors import InputError

Marks = dict[tuple[str, str], list[Annotation]]
# Where border hosts were dropped, objects within this many nucleus diameters of the edge are not judged.
_BORDER_DIAMETERS = 3
_ON_THE_MARK_UM = 2.5


def evaluate(
    results: Results,
    truth: PathLike,
    *,
    host_type: MarkerTypes = None,
    parasite_type: MarkerTypes = None,
    host_radius: float | None = None,
    parasite_radius: float = 2.5,
) -> pd.DataFrame:
    """Compare a run with marked points, or with manual counts, on the fields that `truth` names.

    Points give precision, recall and F-measure in percent, with 95% intervals. Radii are in micrometres.
    """
    annotations = read_annotations(Path(truth))
    fields = results.fields.set_index(["plate", "field"])
    marks = by_field(annotations, fields.index)
    marks = {key: own for key, own in marks.items() if fields.loc[key, "status"] == "ok"}
    if not marks:
        raise InputError("every field that the truth names failed in this run")
    if not 0 < parasite_radius <= 100 or not (host_radius is None or 0 < host_radius <= 100):
        raise InputError("a radius must be above 0 and at most 100 um")
    types = marker_types(annotations, {"hosts": host_type, "parasites": parasite_type})
    if not types:
        return _compare_counts(fields, marks)
    radii = {"hosts": host_radius, "parasites": parasite_radius}
    rows = {
        objects: _compare_points(results, marks, objects, types[objects], radii[objects]) for objects in sorted(types)
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def _compare_points(
    results: Results, marks: Marks, objects: str, kinds: set[str], radius_um: float | None
) -> dict[str, float]:
    table, fields = getattr(results, objects), results.fields.set_index(["plate", "field"])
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
    check_coordinates(beside_finds)
    keys, taught = fair_fields(marked, results.run if objects == "parasites" else {})
    tallies = []
    for key in keys:
        field, diameter_px, shape = fields.loc[key], diameters_px[key[0]], shapes[key]
        found, true = points[rows_of.get(key, [])], marked[key]
        radius_px = radius_um / field["pixel_um"] if radius_um else diameter_px
        found_rows, true_rows = match_points(found, true, round(radius_px * SUBPIXELS))
        margin = _BORDER_DIAMETERS * diameter_px if results.run["settings"]["border"] == "drop" else -np.inf
        judged_found, judged_true = _interior(found, shape, margin), _interior(true, shape, margin)
        judged_found[found_rows] = judged_true[true_rows]
        tallies.append((judged_true[true_rows].sum(), judged_found.sum(), judged_true.sum()))
    return {"fields": len(keys), **measures_with_intervals(np.array(tallies)), **taught}


def _interior(points: Array, shape: tuple[int, int], margin_px: float) -> Array:
    return np.asarray((np.minimum(points / SUBPIXELS, np.array(shape) - points / SUBPIXELS) >= margin_px).all(axis=1))


def _compare_counts(fields: pd.DataFrame, marks: Marks) -> pd.DataFrame:
    for (_, name), own in marks.items():
        if len(own) > 1:
            raise InputError(f"{own[1].place} counts field {name} a second time")
    manual = pd.DataFrame([own[0].values for own in marks.values()], columns=COUNT_COLUMNS, dtype=float)
    manual["percent_infected"] = manual["percent_infected"].fillna(100 * manual["infected_hosts"] / manual["hosts"])
    found = fields.loc[list(marks), [*COUNT_COLUMNS, "border_hosts", "border_parasites"]]
    found = found.astype(float).reset_index(drop=True)
    # Counts do not say what was done at the edge, and in a small field a third of the cells lie there.
    for name in ("hosts", "parasites") if found["border_hosts"].any() else ():
        manual[f"{name}_with_border"] = manual[name]
        found[f"{name}_with_border"] = found[name] + found[f"border_{name}"]
    rows: dict[str, Any] = {}
    for name in manual:
        known = manual[name].notna() & found[name].notna()
        if not known.any():
            continue
        ours, theirs, share = found[name][known], manual[name][known], name == "percent_infected"
        weights = manual["hosts"].fillna(found["hosts"])[known].clip(lower=1) if share else None
        error, bias = np.average((ours - theirs).abs(), weights=weights), np.average(ours - theirs, weights=weights)
        unit = 1 if share else theirs.mean() / 100 or np.nan
        spread = 1.96 * (ours - theirs).std()
        rows[name] = {
            "fields": known.sum(),
            "manual": np.average(theirs, weights=weights) if share else theirs.sum(),
            "found": np.average(ours, weights=weights) if share else ours.sum(),
            "error": error / unit,
            "bias": bias / unit,
            "agreement_low": (ours - theirs).mean() - spread,
            "agreement_high": (ours - theirs).mean() + spread,
            "correlation": ours.corr(theirs) if ours.std() > 0 and theirs.std() > 0 else np.nan,
        }
    if not rows:
        raise InputError(f"the truth has neither points (x, y) nor counts ({', '.join(COUNT_COLUMNS)})")
    return pd.DataFrame.from_dict(rows, orient="index")
