"""False finds and slide calls on real smears, each counted by a model that left its laboratory out.

    python benchmarks/slide_calls.py DATA FOLDS

FOLDS comes from models/build_malaria.py. A slide is made of fields drawn at random until it has 2,000 red cells.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import paracount
from paracount.readouts.slides.parasitaemia import pool_slides

# By the fold that left them out: an uninfected source, and the set and group of each of its parts.
UNINFECTED = {
    "iml": ("raabin", [("leukocytes", "raabin")]),
    "md2019": ("pbc", [("leukocytes", "pbc")]),
    "mpidb": ("chula", [("uninfected", "chula_rbc"), ("anaemias", None)]),
    "phone": ("bccd", [("uninfected", "bccd")]),
}
CELLS, SLIDES, PARASITAEMIA = 2000, 1000, 0.003


def counted(data, name, group, model):
    """The fields that could be read, with the number of parasites marked in each, and their finds."""
    folder = data / "smears" / name
    listed = pd.read_csv(folder / "images.csv", dtype=str)
    runs = [
        paracount.malaria([folder / "images" / image for image in rows["image"]], model=model)
        for label, rows in listed.groupby("group")
        if group in (None, label)
    ]
    fields, finds = (pd.concat([run.tables[table] for run in runs]) for table in ("fields", "parasites"))
    marks = (
        pd.read_csv(folder / "annotations.csv").query("label == 'parasite'")["image"].map(lambda file: Path(file).stem)
    )
    fields = fields.assign(marked=fields["field"].map(marks.value_counts()).fillna(0))
    return fields[fields["counted"]], finds, runs[0].run


def made_slides(clean, infected, rng):
    """A source with fewer cells than a slide lends its fields more than once."""
    (fields, finds, run), parts = clean, []
    for slide in range(SLIDES):
        chosen = fields[:0]
        if infected:
            light = infected[0].query("0 < marked <= 12").sample(frac=1, random_state=rng)
            chosen = light[: np.searchsorted(light["marked"].cumsum(), PARASITAEMIA * CELLS) + 1]
        wanted = max(CELLS, chosen["marked"].sum() / PARASITAEMIA) - chosen["red_cells"].sum()
        drawn = pd.concat(
            [fields.sample(frac=1, random_state=rng) for _ in range(1 + 5000 // fields["red_cells"].sum())]
        )
        drawn = drawn[: np.searchsorted(drawn["red_cells"].cumsum(), wanted) + 1]
        parts.append(pd.concat([chosen, drawn]).assign(slide=str(slide)))
    fields, finds = pd.concat(parts, ignore_index=True), pd.concat([finds, *(infected[1:2] if infected else ())])
    calls = pool_slides(fields, fields[["slide", "field"]].merge(finds.drop(columns="slide")), run)["call"]
    return calls.value_counts().reindex(["positive", "unsure", "negative"], fill_value=0).to_dict()


def sources(data, folds):
    infected = {fold: counted(data, fold, None, folds / f"{fold}.npz") for fold in UNINFECTED}
    clean = {}
    for fold, (source, sets) in UNINFECTED.items():
        fields, finds, runs = zip(*(counted(data, *one, folds / f"{fold}.npz") for one in sets), strict=True)
        clean[source] = pd.concat(fields), pd.concat(finds), runs[0]
    return clean, infected


def report(clean, infected):
    rng = np.random.default_rng(0)
    for source, one in clean.items():
        cells, finds = one[0][["red_cells", "parasites"]].sum()
        print(
            f"{source}: {1000 * finds / cells:.2f} false finds per 1,000 of {cells:,} cells;",
            made_slides(one, None, rng),
        )
    for laboratory, one in infected.items():
        print(f"{laboratory} in chula at 0.3%:", made_slides(clean["chula"], one, rng))


if __name__ == "__main__":
    report(*sources(*map(Path, sys.argv[1:])))
