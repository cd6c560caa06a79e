"""`paracount.demo`."""

from pathlib import Path

import pandas as pd

from paracount.dispatch import for_assay
from paracount.run.resources import PathLike
from paracount.run.results import Results
from paracount_storage.errors import InputError
from paracount_storage.results.folder import replacing, write_csv


def demo(output: PathLike = "demo", *, assay: str = "leishmania", seed: int = 0, progress: bool = False) -> Results:
    """Simulate images in `output`/images, and analyse them.

    They are a plate with an active, a toxic and an inactive compound, or three thin smears.
    """
    results: Results = for_assay(assay, "demonstration", "demo", {})(Path(output) / "images", output, seed, progress)
    return results


def begin_images(folder: Path, tables: dict[str, pd.DataFrame]) -> None:
    """Save the tables, by file name. The first also marks the folder as this demo's."""
    if any(folder.glob("*")) and not (folder / next(iter(tables))).exists():
        raise InputError(f"{folder} holds other files than this demo's. Choose another folder, or delete that one")
    for name, table in tables.items():
        with replacing(folder / name) as temporary:
            write_csv(table, temporary)
