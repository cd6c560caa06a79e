"""The infection assay on drawn and simulated fields whose truth is known, as docs/accuracy.md reports it.

python benchmarks/infection_cases.py [CASE...]
"""

import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from scipy.optimize import curve_fit

import paracount
from paracount.assays.leishmania.simulation.field import simulate_field
from paracount.assays.leishmania.simulation.scene import Scene

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from plain_fields import nest, spotted_cells

SEEDS = range(100, 104)


def count(channels, pixel_um=0.5, **options):
    return paracount.leishmania(channels, nuclei="dna", pixel_size=pixel_um, **{"border": "keep", **options})


def count_plate(wells, **options):
    """`wells` gives each one's images and its row of the map: role, compound, concentration."""
    with tempfile.TemporaryDirectory() as folder:
        for well, (images, _) in wells.items():
            for number, image in enumerate(images, 1):
                tifffile.imwrite(Path(folder, f"P1_{well}_ch{number}.tif"), image)
        plate_map = Path(folder, "map.csv")
        plate_map.write_text(
            "well,role,compound,concentration (uM)\n" + "\n".join(f"{well},{row}" for well, (_, row) in wells.items())
        )
        return paracount.leishmania(folder, nuclei="ch1", pixel_size=0.5, border="keep", plate_map=plate_map, **options)


def spots():
    for dna in (False, True):
        errors = {}
        for spot_um, pixel_um in product((1.5, 2, 2.5, 3.5, 5), (0.33, 0.5, 0.65)):
            drawn = spotted_cells(spot_um, dna, pixel_um, seed=round(100 * spot_um + 100 * pixel_um), infected=0.8)
            found = count(drawn.channels, pixel_um, parasites="stain").fields.loc[0, "parasites"]
            errors[spot_um, pixel_um] = round(100 * (found / drawn.loads.sum() - 1), 1)
        print(
            f"Stained spots {'with' if dna else 'without'} DNA, error in percent by size and pixel:",
            {key: float(error) for key, error in errors.items() if error},
        )


def potency():
    doses = [0, 0, *(0.03 * 2.5**step for step in range(8))]
    for spot_um, dna in product((1.5, 2.2), (False, True)):
        wells, true = {}, []
        for number, dose in enumerate(2 * doses):
            drawn = spotted_cells(spot_um, dna, infected=0.9 / (1 + dose**1.5), seed=number)
            row = f"sample,drug,{dose}" if dose else "infected control,,"
            wells[f"{'AB'[number // 10]}{number % 10 + 1:02}"] = (drawn.channels["dna"], drawn.channels["stain"]), row
            true.append(drawn.loads)
        results = count_plate(wells, parasites="ch2")
        found, right = results.compounds.loc[0, "ec50"], true_ec50(2 * doses, true)
        print(f"EC50 with spots of {spot_um} um, DNA {dna}: {found:.3g}; from the true counts {right:.3g}")


def true_ec50(doses, loads):
    doses, indices = np.array(doses), np.mean(loads, axis=1)
    left = indices[doses > 0] / indices[doses == 0].mean()
    (ec50, *_), _ = curve_fit(
        lambda dose, ec50, slope, top: top / (1 + (dose / ec50) ** slope), doses[doses > 0], left, (1, 1, 1)
    )
    return ec50


def nests():
    for kind in (
        {},
        {"apart_um": 1.9, "dot_um": 1.0},
        {"apart_um": 3, "dot_um": 1.8},
        {"blur_um": 0.6},
        {"pixel_um": 0.3},
    ):
        rows = []
        for size in (10, 25, 50, 100, 200, 400):
            drawn = nest(size, seed=size + 1, **kind)
            loads = count({"dna": drawn.channels["dna"]}, kind.get("pixel_um", 0.5)).hosts["parasites"]
            rows.append(
                f"{loads.max()} of {drawn.loads[0]}" + (f" (+{rest})" if (rest := loads.sum() - loads.max()) else "")
            )
        print("Nests in one host (and in others)", kind, *rows, sep="; ")


def infected_shares(title, stains, **changes):
    found, true, flagged = [], [], 0
    for seed in SEEDS:
        field = simulate_field(Scene(**changes), seed)
        channels = {"dna": field.dna, "stain": field.stain, "cytoplasm": field.cytoplasm}
        row = count(channels, field.scene.pixel_um, **stains).fields.loc[0]
        found.append(row["percent_infected"])
        true.append(100 * len(set(field.parasite_hosts) - {0}) / len(field.hosts))
        flagged += bool(row["free_parasites"])
    print(f"{title}: {np.mean(found):.1f}% infected for {np.mean(true):.1f}%; {flagged} flagged for free parasites")


def faint():
    infected_shares("Usual amastigotes, DNA alone", {})
    infected_shares("Small amastigotes, DNA alone", {}, parasite_um=2.2, pixel_um=0.6)
    infected_shares(
        "The same, half as bright", {}, parasite_um=2.2, pixel_um=0.6, kinetoplast=0.9, parasite_nucleus=0.35
    )
    infected_shares(
        "A reporter with no DNA", {"parasites": "stain"}, parasite_um=2.2, kinetoplast=0, parasite_nucleus=0
    )


def free():
    for parasites in (0, 30, 120):
        infected_shares(f"{parasites} free parasites, DNA alone", {}, infected_share=0, free_parasites=parasites)


def blur():
    """Every well holds the same cells, so any inhibition is false."""
    for name, options in {"DNA alone": {}, "with a parasite stain": {"parasites": "ch2"}}.items():
        wells, blurs = {}, (0, 0, 0.25, 0.4, 0.5, 0.6, 0.75, 1, 1.5, 3)
        for number, blur_um in enumerate(blurs, 1):
            field = simulate_field(Scene(blur_um=float(np.hypot(0.35, blur_um))), 100)
            wells[f"A{number:02}"] = (
                (field.dna, field.stain),
                f"sample,drug{number},1" if blur_um else "infected control,,",
            )
        results = count_plate(wells, **options)
        inhibition = results.wells["percent_inhibition"].round().tolist()
        print(
            f"Inhibition by added blur, {name}:",
            dict(zip(blurs[2:], inhibition[2:], strict=True)),
            f"{results.compounds['hit'].sum()} hits",
        )


def border():
    """In small fields with a few swollen cells, the index of the hosts that are kept, over that of all."""
    totals = np.zeros((2, 2))
    for seed in range(40):
        field = simulate_field(
            Scene(height_px=400, width_px=400, hosts=25, nests=2, parasites_per_nest=100, debris=0), seed
        )
        hosts = count(
            {"dna": field.dna, "stain": field.stain, "cell": field.cytoplasm}, parasites="stain", cytoplasm="cell"
        ).hosts
        kept = hosts[~hosts["at_border"]]
        totals += [(len(part), part["parasites"].sum()) for part in (kept, hosts)]
    print(f"Dropping border hosts multiplies the index by {np.divide(*totals[:, 1] / totals[:, 0]):.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", paracount.ResultWarning)
    cases = {case.__name__: case for case in (spots, potency, nests, faint, free, blur, border)}
    for name in sys.argv[1:] or cases:
        cases[name]()
