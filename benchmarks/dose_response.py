"""How often the figures of simulated dilution series are right: python benchmarks/dose_response.py [SERIES]."""

import sys
import time

import numpy as np
import pandas as pd

from paracount.readouts.wells.compounds import compound_table
from paracount.readouts.wells.criteria import Criteria

# By kind, the ranges of the slope, of the top plateau, and of the EC50's place among the log doses.
KINDS = {
    "usual": ((0.9, 2), (100, 100), (0.3, 0.7)),
    "steep": ((3, 6), (100, 100), (0.3, 0.7)),
    "shallow": ((0.5, 0.8), (100, 100), (0.3, 0.7)),
    "low top": ((0.9, 2), (60, 85), (0.3, 0.7)),
    "no top": ((0.9, 2), (100, 100), (0.75, 0.95)),
    "toxic top": ((0.9, 2), (100, 100), (0.2, 0.5)),
    "flat": ((1, 1), (0, 0), (0.5, 0.5)),
}
DILUTIONS = {5: 4, 6: 3.5, 8: 3, 10: 2.5, 12: 2}
CONTROLS = 8


def series(name: str, rng: np.random.Generator) -> tuple[dict[str, object], pd.DataFrame]:
    """One compound's truth, and a plate that holds it and its controls."""
    kind, count = rng.choice(list(KINDS)), rng.choice(list(DILUTIONS))
    replicates, sd, faults = rng.choice([1, 2]), rng.choice([4, 8, 15, 25]), rng.choice([0, 0, 1, 2])
    slope, top, place = (rng.uniform(*limits) for limits in KINDS[kind])
    doses = np.r_[np.repeat(30 / float(DILUTIONS[count]) ** np.arange(count), replicates), np.zeros(CONTROLS)]
    dosed, ec50 = doses > 0, 30 / DILUTIONS[count] ** ((1 - place) * (count - 1))
    effect = top * doses**slope / (ec50**slope + doses**slope)
    hosts = 1 / (1 + (doses / (rng.uniform(5, 20) if kind == "toxic top" else np.inf)) ** 2)
    faulty = np.isin(np.arange(len(doses)), rng.choice(dosed.sum(), faults, replace=False))
    effect[faulty] = 100 * (effect[faulty] < 50)
    # In half of the series, the noise shrinks with the parasites, as that of counts does.
    noise = sd * np.sqrt((1.02 - effect / 100 if rng.random() < 0.5 else 1) / hosts)
    left, viability = rng.normal(100 - effect, noise), rng.normal(100 * hosts, sd * np.sqrt(hosts) / 2)
    wells = {
        "plate": name,
        "well": np.arange(len(doses)).astype(str),
        "role": np.where(dosed, "sample", "infected control"),
        "compound": np.where(dosed, name, None),
        "concentration": doses,
        "percent_inhibition": 100 - 100 * left / left[~dosed].mean(),
        "percent_viability": viability,
        "faulty": faulty,
    }
    truth = {"compound": name, "kind": kind, "replicates": replicates, "sd": sd, "faults": faults, "truth": ec50}
    return truth, pd.DataFrame(wells)


def main(count: int = 6000) -> None:
    rng = np.random.default_rng(1)
    truths, plates = zip(*(series(f"C{number}", rng) for number in range(count)), strict=True)
    wells = pd.concat(plates, ignore_index=True).assign(unit="uM", toxic=lambda wells: wells["percent_viability"] < 50)
    started = time.process_time()
    found = compound_table(wells, pd.DataFrame(columns=["plate", "quality"]), Criteria(), timed=False)
    print(f"{1000 * (time.process_time() - started) / count:.1f} s of CPU for 1,000 compounds")
    listed = pd.concat([found["ec50_set_aside"], found["cc50_set_aside"]]).dropna().str.split("; ").explode()
    aside = (wells["plate"] + ":" + wells["well"]).isin(listed)
    found = found.merge(pd.DataFrame(truths)).set_index("compound")
    exact = found["ec50_relation"].isin(["="])
    shares = pd.DataFrame(
        {
            "exact": exact,
            "covered": found["truth"].between(found["ec50_low"], found["ec50_high"]).where(exact),
            "hit": found["call"].isin(["hit"]),
            "inconclusive": found["call"].isin(["inconclusive"]),
            "good wells set aside": aside[~wells["faulty"]].groupby(wells["compound"]).mean(),
            "faulty wells set aside": aside[wells["faulty"]].groupby(wells["compound"]).mean(),
        }
    ).astype(float)
    flat, clean = found["kind"] == "flat", found["faults"] == 0
    for title, chosen, keys in (
        ("Active", ~flat, ["faults"]),
        ("Active", ~flat, ["faults", "replicates"]),
        ("Active, with no faulty well", ~flat & clean, ["kind"]),
        ("Active, with no faulty well", ~flat & clean, ["sd"]),
        ("Inactive", flat, ["faults", "replicates"]),
    ):
        table = 100 * shares.join(found[keys]).loc[found.index[chosen]].groupby(keys).mean()
        print(f"\n{title}, in percent\n{table.round(2).to_string()}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
