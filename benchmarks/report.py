"""Time `paracount report` on 100 plates of 384 wells, its page in Chromium, and `paracount demo`.

    python benchmarks/report.py

Exits with 1 if a target is missed.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import PARACOUNT, measure

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from browser import chromium, find_chromium, opened
from screens import noise_jpeg, save_screen

PLATES, MOST_SECONDS, MOST_DEMO_SECONDS, MOST_MEGABYTES, MOST_SECONDS_TO_RESPOND = 100, 15, 60, 50, 1


def screen(doses):
    """Controls in the outer two columns on each side. A third of the compounds are active, and a fifth toxic."""
    rng = np.random.default_rng(0)
    plate, row, column = np.indices((PLATES, 16, 24)).reshape(3, -1)
    sample, uninfected = (column > 1) & (column < 22), column >= 22
    compound, step = np.divmod(np.maximum(np.cumsum(sample) - 1, 0), doses)
    dose, count = 30 / 3.0**step, compound.max() + 1
    ec50, cc50 = (np.where(rng.random(count) < share, rng.lognormal(0, 1.5, count), np.inf) for share in (0.33, 0.2))
    return pd.DataFrame(
        {
            "plate": [f"P{number + 1}" for number in plate],
            "well": [f"{chr(65 + r)}{c + 1:02}" for r, c in zip(row, column, strict=True)],
            "role": np.select([sample, uninfected], ["sample", "uninfected control"], "infected control"),
            "compound": pd.Series([f"CPD-{number:06}" for number in compound]).where(sample),
            "concentration": np.where(sample, dose, np.nan),
            "unit": "uM",
            "parasites_left": np.where(sample, 1 / (1 + dose / ec50[compound]), ~uninfected),
            "hosts_left": np.where(sample, 1 / (1 + dose / cc50[compound]), 1),
        }
    )


def time_page(folder):
    """Seconds to open the page, and for the slowest of its controls to draw its answer."""

    def timed(action):
        start = time.perf_counter()
        action()
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return time.perf_counter() - start

    with chromium() as browser, opened(browser, folder) as page:
        opening = page.evaluate("performance.now() / 1000")
        actions = [
            lambda: page.select_option("#plate", "P77"),
            lambda: page.select_option("#measure", "percent_viability"),
            lambda: page.click("#compound-table th >> nth=0 >> button"),
            lambda: page.fill("#compound-table input", "CPD-001"),
            lambda: page.click("#compound-table tbody tr >> nth=4"),
        ]
        return opening, max(map(timed, actions))


def main():
    missed = []
    print(f"{'':28}{'wall s':>8}{'CPU s':>8}{'page MB':>9}{'opens s':>9}{'responds s':>12}")

    def row(name, command, folder, *, browse):
        cost = measure([*PARACOUNT, *command])
        size = (folder / "report.html").stat().st_size / 1e6
        opening, response = time_page(folder) if browse and find_chromium() else (np.nan, np.nan)
        print(f"{name:28}{cost.wall:8.1f}{cost.cpu:8.1f}{size:9.1f}{opening:9.1f}{response:12.2f}")
        limits = (
            (cost.wall, MOST_SECONDS if browse else MOST_DEMO_SECONDS, "s"),
            (size, MOST_MEGABYTES, "MB"),
            (response, MOST_SECONDS_TO_RESPOND, "s a click"),
        )
        missed.extend(f"{name} under {limit} {unit}" for value, limit, unit in limits if value > limit)

    with tempfile.TemporaryDirectory() as scratch:
        for name, doses in (("32,000 compounds at 1 dose", 1), ("3,200 compounds at 10 doses", 10)):
            folder = Path(scratch) / f"doses{doses}"
            _, plate_map = save_screen(folder, screen(doses), preview=noise_jpeg(144), hosts_per_field=150)
            row(name, ["report", folder, "--plate-map", plate_map], folder, browse=True)
        row("demo", ["demo", "-o", Path(scratch) / "demo"], Path(scratch) / "demo", browse=False)
    for target in missed:
        print(f"MISSED: {target}")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
