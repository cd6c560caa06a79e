"""`paracount.demo`."""

from pathlib import Path

from paracount.api.infection import leishmania
from paracount.api.resources import PathLike
from paracount.api.results import Results
from paracount.api.simulation import write_plate
from paracount.simulation.scene import Scene

_INFECTED_SHARES = (0.6, 0.3, 0.1, 0.0)


def demo(output: PathLike = "demo", *, progress: bool = False) -> Results:
    """Simulate four wells of falling infection in `output`/images, count them, and save their overlays."""
    images = Path(output) / "images"
    scenes = [
        Scene(height_px=720, width_px=960, hosts=130, infected_share=share, free_parasites=round(15 * share), debris=4)
        for share in _INFECTED_SHARES
    ]
    write_plate(images, scenes, fields=1, seed=0, overwrite=(images / "truth.csv").exists())
    return leishmania(images, output, nuclei="ch1", cytoplasm="ch2", parasites="ch3", overlays=True, progress=progress)
