"""What scripted answers in the gallery teach, and how long the review page takes.

    python benchmarks/review.py smears DATA FOLDS    each laboratory, with the model that left it out
    python benchmarks/review.py cultures             simulated dim amastigotes, and bright debris
    python benchmarks/review.py speed

The answers come from half of the fields, and the other half is scored.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

import paracount
from paracount.assays.leishmania.simulation.field import simulate_field
from paracount.assays.leishmania.simulation.scene import Scene
from paracount.learning.metrics import match_boxes, within_boxes
from paracount.reviewing.session import Session
from paracount_storage.results.folder import ResultsFolder

ANSWERS, SEEDS = (20, 150), range(3)
CORNERS = ["y_min", "x_min", "y_max", "x_max"]
CULTURES = {
    "dim": ({"parasite_um": 2.2, "pixel_um": 0.6, "kinetoplast": 0.7, "parasite_nucleus": 0.3, "dna_photons": 200}, 1),
    "debris": ({"kinetoplast": 0, "parasite_nucleus": 0, "stain_aggregates": 150, "debris": 12}, 2),
}


def f1(parasites, truth, names):
    """`truth` gives a field's boxes, the boxes in which a further find is no error, and the margin in px."""
    matched = wrong = true = 0
    for name in names:
        points, (boxes, excused, margin) = parasites.loc[parasites["field"] == name, ["y", "x"]].to_numpy(), truth[name]
        found, _ = match_boxes(points, boxes, margin)
        false = ~within_boxes(points, excused, margin).any(axis=1)
        false[found] = False
        matched, wrong, true = matched + len(found), wrong + false.sum(), true + len(boxes)
    return 2 * matched / (matched + wrong + true)


def taught(first, truth, seed):
    """F1 on the other fields at first, and after each number of answers."""
    with tempfile.TemporaryDirectory() as scratch:
        out, names = shutil.copytree(first, Path(scratch) / "out"), np.random.default_rng(seed).permutation(list(truth))
        others = set(names[::2])
        scores, session = [f1(paracount.load(out).parasites, truth, others)], Session(ResultsFolder(out), seed=seed)
        session.choose([[*key, key[1] in others, False] for key in session.ledger.keys])
        passed, answered = [], 0
        for wanted in ANSWERS:
            while answered < wanted and (questions := session.questions(min(20, wanted - answered), passed)):
                for question in questions:
                    boxes, excused, margin = truth[question["field"]]
                    point = np.array([[question["y"], question["x"]]])
                    passed.append(list(question.values()))
                    if (yes := within_boxes(point, boxes, margin).any()) or not within_boxes(point, excused).any():
                        session.decide(**question, kind="parasite", action="yes" if yes else "remove")
                        answered += 1
            session.preview()
            session.apply()
            scores.append(f1(paracount.load(out).parasites, truth, others))
        return scores


def show(name, first, truth):
    scores = np.array([taught(first, truth, seed) for seed in SEEDS])
    start, *later = scores.mean(axis=0)
    figures = (
        f"{count} answers {score:.3f} ({100 * (score - start) / (1 - start):+.0f}% of the error)"
        for count, score in zip(ANSWERS, later, strict=True)
    )
    print(
        f"{name}: F1 {start:.3f}",
        *figures,
        f"worst change after 20: {(scores[:, 1] - scores[:, 0]).min():+.3f}",
        sep="; ",
        flush=True,
    )


def counted_smears(scratch, data, folds, name):
    folder, truth = data / "smears" / name, {}
    marks = pd.read_csv(folder / "annotations.csv")
    for row in pd.read_csv(folder / "images.csv", dtype={"group": str}).itertuples():
        (scratch / name / row.group).mkdir(parents=True, exist_ok=True)
        (scratch / name / row.group / row.image).symlink_to((folder / "images" / row.image).resolve())
        own = marks[marks["image"] == row.image]
        excused = own[own["label"].isin(["ignore", *(["parasite"] if name in ("iml", "phone") else [])])]
        boxes = own.loc[own["label"] == "parasite", CORNERS].to_numpy(float)
        truth[Path(row.image).stem] = boxes, excused[CORNERS].to_numpy(float), 1 / row.pixel_um
    paracount.malaria(scratch / name, scratch / f"{name}-out", model=folds / f"{name}.npz")
    return scratch / f"{name}-out", truth


def counted_cultures(scratch, name):
    (changes, channels), truth = CULTURES[name], {}
    scene = Scene(**{"height_px": 640, "width_px": 640, "hosts": 90, **changes})
    (scratch / name).mkdir()
    for seed in range(16):
        field = simulate_field(scene, 100 + seed)
        for number, image in enumerate([field.dna, field.stain][:channels], 1):
            tifffile.imwrite(scratch / name / f"field{seed}_ch{number}.tif", image)
        truth[f"field{seed}"] = np.hstack([field.parasites] * 2), np.empty((0, 4)), 1.6 / scene.pixel_um
    options = {"nuclei": "ch1", "parasites": "ch2" if channels > 1 else None, "pixel_size": scene.pixel_um}
    paracount.leishmania(scratch / name, scratch / f"{name}-out", border="keep", **options)
    return scratch / f"{name}-out", truth


def speed(scratch):
    """Of 384 wells of three fields each, through the functions that the server calls."""
    (scratch / "P1").mkdir()
    fields = [simulate_field(Scene(), seed) for seed in range(4)]
    for number, field in enumerate(fields):
        for channel, image in enumerate((field.dna, field.cytoplasm, field.stain), 1):
            tifffile.imwrite(scratch / f"{number}_{channel}.tif", image)
    for number, (row, column, site, channel) in enumerate(np.ndindex(16, 24, 3, 3)):
        name = f"P1_{'ABCDEFGHIJKLMNOP'[row]}{column + 1:02}_s{site + 1}_ch{channel + 1}.tif"
        (scratch / "P1" / name).symlink_to(scratch / f"{number // 3 % 4}_{channel + 1}.tif")
    paracount.leishmania(
        scratch / "P1", scratch / "out", nuclei="ch1", cytoplasm="ch2", parasites="ch3", pixel_size=0.5
    )
    print(f"journal: {(scratch / 'out/.paracount/all/journal.sqlite').stat().st_size / 1152e3:.0f} kB a field")

    def timed(name, action):
        start, result = time.perf_counter(), action()
        print(f"{name}: {time.perf_counter() - start:.3f} s", flush=True)
        return result

    session, place = (
        timed("load", lambda: Session(ResultsFolder(scratch / "out"))),
        {"plate": "P1", "field": "P1_H12_s2"},
    )
    timed("first page", lambda: (session.state(), session.report_page()))
    timed("find the images, in the background", session.pictures.find)
    row = session.ledger.row(tuple(place.values()))
    timed(
        "open a field",
        lambda: (session.objects(**place), [session.pictures.tile(row, 0, *at, ()) for at in np.ndindex(2, 2)]),
    )
    timed(
        "a click", lambda: (session.decide(**place, x=9.0, y=9.0, kind="host", action="add"), session.objects(**place))
    )
    timed("the run's figures after it", lambda: session.summary(**place))
    for number, question in enumerate(timed("first questions", lambda: session.questions(50))):
        session.decide(**question, kind="parasite", action="yes" if number % 3 else "remove")
    timed("learn, and score 1,152 fields again", session.preview)
    timed("apply, and write the tables", session.apply)


def main(what, *paths):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in {"smears": ("iml", "md2019", "mpidb", "phone"), "cultures": CULTURES}.get(what, ()):
            show(
                name, *(counted_smears(scratch, *map(Path, paths), name) if paths else counted_cultures(scratch, name))
            )
        if what == "speed":
            speed(scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])
