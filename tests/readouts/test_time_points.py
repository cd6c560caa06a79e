"""The time points of a plate share its map, and are never pooled."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers import field, images, run_command

import paracount

MAP = "plate,well,compound\nP1,A01,infected\nP1,A02,AmB\n"


@pytest.fixture
def series(tmp_path):
    """In A02, the parasites are gone by the second time point."""
    (tmp_path / "P1").mkdir()
    for well, scenes in {"A01": (field(0), field(0)), "A02": (field(0), field(0, infected_share=0))}.items():
        planes = np.array([list(images(scene).values()) for scene in scenes])
        tifffile.imwrite(tmp_path / f"P1/P1_{well}_s1.tif", planes, imagej=True, metadata={"axes": "TCYX"})
    (tmp_path / "map.csv").write_text(MAP)
    return tmp_path


def count_series(folder, **options):
    channels = {"nuclei": "ch1", "cytoplasm": "ch2", "parasites": "ch3"}
    return paracount.leishmania(folder / "P1", folder / "out", pixel_size=0.5, **channels, **options)


def test_each_time_point_has_its_own_row(series):
    compounds = count_series(series, plate_map=series / "map.csv").compounds
    assert compounds[["compound", "time", "wells", "call"]].to_numpy().tolist() == [
        ["AmB", 1, 1, "inactive"],
        ["AmB", 2, 1, "hit"],
    ]
    written = (series / "out/compounds.csv").read_bytes()
    count_series(series, overwrite=True)
    assert run_command("report", series / "out", "--plate-map", series / "map.csv") == 0
    assert (series / "out/compounds.csv").read_bytes() == written


def test_a_time_point_can_have_a_map_or_an_exclusion_of_its_own(series):
    (series / "map.csv").write_text(MAP + "P1_t2,A01,infected\nP1_t2,A02,washed\n")
    assert count_series(series, plate_map=series / "map.csv").compounds["compound"].tolist() == ["AmB", "washed"]
    for name, excluded in {"P1:A02": [False, True, False, True], "P1_t2:A02": [False, False, False, True]}.items():
        assert paracount.report(series / "out", exclude=name, include_all=True).fields["excluded"].tolist() == excluded
    assert pd.read_csv(series / "out/wells.csv")["time"].tolist() == [1, 1, 2, 2]
