"""corrections.csv, as `report`, a recount and `train` apply it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import run_command
from hypothesis import given, settings
from hypothesis import strategies as st
from reviews import PLATE_OPTIONS, write_corrections

import paracount
from paracount.readouts import objects
from paracount.readouts.checks import check_figures
from paracount.readouts.wells.objects import HostObjects
from paracount_storage.results.folder import ResultsFolder

GLASS = {"plate": "P1", "field": "P1_A01_s1", "x": 1.0, "y": 1.0}


def again(out, **options):
    paracount.report(out, **options)
    return paracount.load(out)


def assert_as_counted(results, before, names):
    for name in names:
        expected = before.tables[name]
        pd.testing.assert_frame_equal(results.tables[name][expected.columns], expected, rtol=1e-5)


def lone_parasite(results):
    hosts = results.hosts[results.hosts["parasites"] == 1]
    return results.parasites.merge(hosts[["field", "host"]]).iloc[0]


def test_every_table_follows_and_can_go_back(plate):
    before = paracount.load(plate)
    lone, clean = lone_parasite(before), before.hosts[~before.hosts["infected"]].iloc[:2]
    beside = clean.iloc[0].to_dict() | {"x": clean["x"].iloc[0] + 12}
    rows = (lone, "parasite", "remove"), (beside, "parasite", "add"), (clean.iloc[1], "host", "remove")
    write_corrections(plate, *rows, (GLASS, "host", "add"), (GLASS | {"y": 9.0}, "parasite", "add"))
    for _ in range(2):
        after = again(plate)
        change = after.wells[["hosts", "infected_hosts", "parasites"]].sum() - before.wells.sum(numeric_only=True)
        assert change.dropna().to_dict() == {"hosts": 0, "infected_hosts": 1, "parasites": 1}
        assert after.hosts["parasites"].sum() == after.parasites["host"].count() == after.fields["parasites"].sum()
        assert after.parasites["confirmed"].sum() == after.parasites["score"].isna().sum() == 2
    assert "5 corrections by eye" in (plate / "report.html").read_text()
    (plate / "corrections.csv").unlink()
    assert_as_counted(again(plate), before, ["fields", "wells", "hosts", "parasites"])


@settings(max_examples=6)
@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["add", "remove", "confirm"])), min_size=1, max_size=12))
def test_the_last_word_on_a_parasite_holds(first_runs, tmp_path_factory, words):
    out = shutil.copytree(first_runs[0], tmp_path_factory.mktemp("words") / "out")
    parasites = paracount.load(out).parasites
    write_corrections(out, *((parasites.iloc[row], "parasite", action) for row, action in words))
    removed = [row for row, action in dict(words).items() if action == "remove"]
    pd.testing.assert_frame_equal(
        again(out).parasites.drop(columns="confirmed"), parasites.drop(removed).reset_index(drop=True)
    )


def test_a_parasite_can_be_moved_or_set_free(plate):
    before = paracount.load(plate)
    lone = lone_parasite(before)
    other = before.hosts[(before.hosts["field"] == lone["field"]) & (before.hosts["parasites"] > 1)].iloc[0]
    for (x, y), host in ((other[["x", "y"]], other["host"]), ((0, 0), 0)):
        write_corrections(plate, (lone, "parasite", "confirm", {"host_x": x, "host_y": y}))
        after = again(plate)
        assert after.parasites.loc[after.parasites["confirmed"], "host"].fillna(0).tolist() == [host]
        assert after.fields["infected_hosts"].sum() == before.fields["infected_hosts"].sum() - 1


def test_an_added_host_takes_the_free_parasites_in_its_reach_and_searches_for_no_others(plate, monkeypatch):
    lone = lone_parasite(paracount.load(plate))
    free = {"host_x": -99, "host_y": -99}
    beside = {**GLASS, "x": 6.0, "y": 6.0}
    rows = (lone, "parasite", "confirm", free), (beside, "parasite", "add", free), (GLASS, "host", "add", {})
    write_corrections(plate, *rows)
    cell_at, searched = objects._Editor._cell_at, []

    def noted(editor, field, point, *within):
        searched.extend([] if within else [point.tolist()])
        return cell_at(editor, field, point, *within)

    monkeypatch.setattr(objects._Editor, "_cell_at", noted)
    assert again(plate).hosts.query("x == 1 and y == 1")["parasites"].tolist() == [1]
    assert {tuple(point) for point in searched} == {(6, 6)}


def test_corrections_survive_a_recount_with_other_settings(plate):
    before = paracount.load(plate)
    lone = lone_parasite(before)
    write_corrections(plate, (lone, "parasite", "remove"))
    paracount.report(plate)
    images = before.run["settings"]["inputs"]
    for options in ({}, {"border": "keep", "overwrite": True}):
        plain = paracount.leishmania(images, **PLATE_OPTIONS, **options)
        assert (
            len(paracount.leishmania(images, plate, **PLATE_OPTIONS, **options).parasites) == len(plain.parasites) - 1
        )
        assert len(again(plate).parasites) == len(plain.parasites) - 1


def test_a_merged_run_has_its_parts_corrections(plate, tmp_path):
    before = paracount.load(plate)
    write_corrections(plate, (lone_parasite(before), "parasite", "remove"))
    merged = paracount.report(plate, tmp_path / "merged")
    assert len(merged.parasites) == len(again(tmp_path / "merged").parasites) == len(before.parasites) - 1
    assert "had 1 correction" in (tmp_path / "merged/report.html").read_text()


@pytest.mark.parametrize("stop_at", range(8))
def test_no_stop_between_the_files_loses_an_object(plate, monkeypatch, stop_at):
    before, write, written = paracount.load(plate), ResultsFolder.write_table, []
    write_corrections(plate, (before.parasites.iloc[0], "parasite", "remove"))
    if stop_at % 2:
        paracount.report(plate)
        write_corrections(plate, (before.parasites.iloc[-1], "parasite", "remove"))

    def stopping(folder, name, table):
        if len(written) > stop_at // 2 * 1.5:
            raise KeyboardInterrupt
        written.append(write(folder, name, table))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ResultsFolder, "write_table", stopping)
        paracount.report(plate)
    (plate / "corrections.csv").unlink()
    assert_as_counted(again(plate), before, ["fields", "hosts", "parasites"])


def test_a_stage_changes_the_parasitaemia_and_a_confirmed_parasite_the_call(smears):
    before = paracount.load(smears)
    ring = before.parasites.merge(before.cells.query("parasites == 1")[["slide", "field", "red_cell"]]).query(
        "stage == 'ring'"
    )
    cell = before.cells.query("slide == 'ben' and parasites == 0").iloc[3]
    rows = (ring.iloc[0], "parasite", "confirm", {"stage": "gametocyte"}), (cell, "parasite", "add")
    write_corrections(
        smears, *rows, (before.cells.query("slide == 'ben'").iloc[9], "red cell", "remove"), specimen="slide"
    )
    after = again(smears)
    change = after.slides[["red_cells", "infected_red_cells", "gametocytes"]] - before.slides.select_dtypes("number")
    assert change[["red_cells", "infected_red_cells", "gametocytes"]].to_numpy().tolist() == [[0, -1, 1], [-1, 1, 0]]
    assert (before.slides["call"].tolist(), after.slides["call"].tolist()) == (["positive", "unsure"], ["positive"] * 2)
    (smears / "corrections.csv").write_text("slide,field,x,y,kind,action\n")
    assert_as_counted(again(smears), before, ["fields", "slides", "cells", "parasites", "gallery"])


def test_the_file_as_a_spreadsheet_saves_it(plate):
    before = paracount.load(plate)
    lone = lone_parasite(before)
    x, y = (f"{lone[axis]:.1f}".replace(".", ",") for axis in "xy")
    text = "My list\r\nField;X;Y;Kind;Action;Who\r\n"
    text += f"{lone['field'].lower()}_ch1.TIF;{x};{y}; Parasite ;REMOVE;Zoë\r\n;;;;;\r\n"
    (plate / "corrections.csv").write_bytes(text.encode("cp1252"))
    assert len(again(plate).parasites) == len(before.parasites) - 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("P1_A01_s1,5,5,parasite,delete", "line 2: action is 'delete'"),
        ("P1_A01_s1,5,5,red cell,add", "have no red cell"),
        ("P1_A01_s1,5,,host,add", "both its x and its y"),
        ("P1_A01_s1,5000,5,host,add", "outside field"),
        ("P1_H12_s1,5,5,host,add", "no field 'P1_H12_s1'"),
    ],
)
def test_a_bad_row_is_refused_and_nothing_changes(plate, row, message):
    before = (plate / "fields.csv").read_bytes()
    (plate / "corrections.csv").write_text(f"field,x,y,kind,action\n{row}\n")
    with pytest.raises(paracount.InputError, match=message):
        paracount.report(plate)
    assert (plate / "fields.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "assay", "specimen"), [("plate", "leishmania", "plate"), ("slide", "malaria", "slide")]
)
def test_results_of_version_1_can_be_corrected_but_not_learned_from(tmp_path, name, assay, specimen):
    out = shutil.copytree(Path(__file__).parents[1] / "stored/version1" / name, tmp_path / name)
    before = paracount.load(out)
    write_corrections(out, (before.parasites.iloc[0], "parasite", "remove"), specimen=specimen)
    assert len(again(out).parasites) == len(before.parasites) - 1
    with pytest.raises(paracount.InputError, match="Count the images again"):
        paracount.train(assay, out, tmp_path / "model.npz")


def test_train_learns_from_the_decisions_alone(plate, tmp_path, capsys):
    before = paracount.load(plate)
    weakest = before.parasites.query("score > 0.5").nsmallest(25, "score")
    write_corrections(plate, *((row, "parasite", "remove") for _, row in weakest.iterrows()))
    assert run_command("train", "leishmania", plate, "-o", tmp_path / "model.npz") == 0
    assert "answers_right goes from" in capsys.readouterr().out
    after = paracount.leishmania(before.run["settings"]["inputs"], model=tmp_path / "model.npz", **PLATE_OPTIONS)
    assert len(after.parasites.merge(weakest, on=["field", "x", "y"]).query("score_x > 0.5")) < 8
    with pytest.raises(paracount.InputError, match="not of malaria"):
        paracount.train("malaria", plate, tmp_path / "other.npz")


def test_a_checks_intervals_cover_the_truth():
    rng, covered = np.random.default_rng(0), []
    fields = pd.DataFrame({"counted": [True], "hosts": 10_000, "infected_hosts": 2000})
    for _ in range(150):
        called = np.arange(200) < 100
        checks = pd.DataFrame({"called_infected": called, "infected": rng.random(200) < np.where(called, 0.85, 0.05)})
        figures = check_figures(HostObjects(), checks, fields)
        truth = {"precision": 85, "recall": 100 * 1700 / (1700 + 400)}
        covered.append([figures[f"{name}_low"] <= value <= figures[f"{name}_high"] for name, value in truth.items()])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.04)
