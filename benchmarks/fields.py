"""What one more field costs, through the command line: the difference between a long run and a short one."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import MOST_MEGABYTES, PARACOUNT, STAINS, marginal, measure

from paracount_storage.wells import well_name

DISTINCT_FIELDS, SITES, ROUNDS = 24, 6, 3
LEAST_RATIO, LEAST_UNTUNED_RATIO, LEAST_CROWDED_RATIO, MOST_PUBLISHED_SECONDS = 100, 75, 60, 1.0
# Options, the fields of the short run and of the long one, and the ratio to reach.
SIMULATED = {
    "three channels, one worker": ([*STAINS, "--workers", "1"], 12, 264, LEAST_RATIO),
    "three channels, a full plate": (STAINS, 504, 1512, LEAST_RATIO),
    "three channels, a short run": (STAINS, 12, 264, None),
    "DNA alone, one worker": ([*STAINS[:2], "--workers", "1"], 12, 264, None),
    "published, one worker": ([*STAINS, "--method", "published", "--workers", "1"], 6, 30, None),
}
# Other cameras and cultures, on which nothing was tuned for speed.
UNTUNED = {
    "fine pixels": {"height_px": 1536, "width_px": 2048, "pixel_um": 0.325, "hosts": 150},
    "coarse pixels": {"height_px": 1080, "width_px": 1080, "pixel_um": 0.6, "hosts": 400, "infected_share": 0.7},
}
CROWDED = {
    "crowded, one worker": (["--pixel-size", "0.5", "--workers", "1"], 30, 180, LEAST_CROWDED_RATIO),
    "crowded, a short run": (["--pixel-size", "0.5"], 30, 180, None),
}
# infection-fast on one channel: larger nuclei, cells as a fixed distance around them, and parasites in the DNA.
DNA_ONLY_EDITS = {
    "Assign a name to:Images matching rules": "Assign a name to:All images",
    "Select the input image:Cyto": "Select the input image:DNA",
    "Select the input image:Para": "Select the input image:DNA",
    "(Min,Max):14,45": "(Min,Max):20,70",
    "secondary objects:Watershed - Image": "secondary objects:Distance - N",
    "expand the primary objects:10": "expand the primary objects:40",
}


def plate_of(fields, scratch, count):
    """`count` fields that repeat the given ones, each a list of files."""
    folder = scratch / f"plate{len(fields)}-{count}"
    if not folder.exists():
        folder.mkdir()
        for number in range(count):
            well, site = divmod(number, SITES)
            for channel, file in enumerate(fields[number % len(fields)], 1):
                name = f"P1_{well_name(1 + well // 24, 1 + well % 24)}_s{site + 1}_ch{channel}.tif"
                (folder / name).symlink_to(file.resolve())
    return folder


def simulated_fields(scratch, **scene):
    options = [f"--wells={DISTINCT_FIELDS}", *(f"--set={name}={value}" for name, value in scene.items())]
    measure([*PARACOUNT, "simulate", "leishmania", "-o", scratch / "simulated", *options])
    files = sorted((scratch / "simulated").glob("*.tif"))
    return [files[start : start + 3] for start in range(0, len(files), 3)]


def time_beside_peer(fields, cases, cellprofiler, scratch):
    """The peer and each case take turns, so that a busy spell of the machine slows them alike."""
    runs = {"CellProfiler": ([*cellprofiler, "-o", scratch / "peer", "-i"], 2, 12, None)} if cellprofiler else {}
    for name, (options, *rest) in cases.items():
        runs[name] = [*PARACOUNT, "leishmania", *options, "--device=cpu", "--overwrite", "-o", scratch / "out"], *rest
    costs = {name: [] for name in runs}
    for turn in range(ROUNDS):
        for name, (command, few, many, _) in runs.items():
            commands = [[*command, plate_of(fields, scratch, count)] for count in (few, many)]
            costs[name].append(marginal(commands, many - few, repeats=1, warm=turn > 0))
    missed, peer = [], None
    for name, (*_, least) in runs.items():
        cpu, wall, megabytes = map(statistics.median, zip(*costs[name], strict=True))
        peer = cpu if name == "CellProfiler" else peer
        print(f"{name:30}{cpu * 1e3:9.1f}{wall * 1e3:9.1f}{megabytes:9.0f}{f'{peer / cpu:16.1f}' if peer else ''}")
        if peer and least and peer / cpu < least:
            missed.append(f"{name}: {least} times cheaper than CellProfiler")
        if name != "CellProfiler" and (cpu > MOST_PUBLISHED_SECONDS or megabytes > MOST_MEGABYTES):
            missed.append(f"{name}: under {MOST_PUBLISHED_SECONDS} s a field and {MOST_MEGABYTES} MB")
    return missed


def compare(peers, home, data):
    """Prints a table, and returns the targets that were missed."""
    if peers and not (home / "cellprofiler").exists():
        subprocess.run(["bash", peers / "install-cellprofiler.sh", home], check=True)

    def cellprofiler(scratch, edits):
        pipeline = (peers / "infection-fast.cppipe").read_text()
        for old, new in edits.items():
            pipeline = pipeline.replace(old, new) if old in pipeline else sys.exit(f"the pipeline has no {old!r}")
        (scratch / "peer.cppipe").write_text(pipeline)
        return [home.resolve() / "cellprofiler", "-c", "-r", "-p", scratch / "peer.cppipe"]

    print(f"{'each further field':30}{'CPU ms':>9}{'wall ms':>9}{'peak MB':>9}{'times less CPU':>16}")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        missed = time_beside_peer(simulated_fields(scratch), SIMULATED, peers and cellprofiler(scratch, {}), scratch)
        for name, scene in UNTUNED.items():
            (own := scratch / name).mkdir()
            case = {f"{name}, one worker": ([*STAINS, "--workers", "1"], 12, 108, LEAST_UNTUNED_RATIO)}
            missed += time_beside_peer(simulated_fields(own, **scene), case, peers and cellprofiler(own, {}), own)
        if data:
            real = [[file] for file in sorted((data / "fluorescence/tcruzi-hoechst/images").iterdir())]
            missed += time_beside_peer(real, CROWDED, peers and cellprofiler(scratch, DNA_ONLY_EDITS), scratch)
    return missed
