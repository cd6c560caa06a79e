"""The reports in a real browser. `opened` fails a test on any console error or request."""

import io
import json
import math
import re
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from browser import click_point, opened
from helpers import FILE_CHANNELS, run_command, write_plate
from PIL import Image
from playwright.sync_api import expect
from screens import dose_plate, noise_jpeg, save_run, save_screen
from spots import Spots

import paracount
from paracount.assays import ASSAYS
from paracount.readouts.slides.readout import SlideReadout
from paracount.readouts.slides.verdict import slide_verdict
from paracount_storage.results.folder import ResultsFolder

MARKUP = ["<img src=x onerror=alert(1)>", "</script><script>alert(2)</script>", "<b>x</b> &amp; %{x} $a$"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert run_command("demo", "-o", folder) == 0
    return folder


def column(page, table, number):
    return page.locator(f"{table} tbody td:nth-child({number})").all_text_contents()


@pytest.mark.slow
def test_the_demo_recovers_its_compounds_from_images(demo):
    active, toxic, inactive = paracount.load(demo).compounds.itertuples()
    truth = pd.read_csv(demo / "images/potencies.csv", index_col="name")
    assert (active.hit, active.ec50_relation) == (True, "=")
    assert active.ec50 == pytest.approx(truth.loc["Active", "ec50_um"], rel=0.2)
    assert (toxic.hit, toxic.call, toxic.cc50) == (
        False,
        "toxic",
        pytest.approx(truth.loc["Toxic", "cc50_um"], rel=0.2),
    )
    assert (inactive.hit, inactive.ec50_relation, inactive.ec50) == (False, ">", 30)
    assert paracount.evaluate(demo, demo / "images/truth.csv").loc["hosts", "fields"] == 60


@pytest.mark.slow
def test_a_preview_is_the_middle_of_its_overlay(demo):
    preview = paracount.load(demo).previews.iloc[0]
    with (
        Image.open(demo / f"overlays/P1/{preview['field']}.jpg") as whole,
        Image.open(io.BytesIO(preview["jpeg"])) as part,
    ):
        middle = np.array(whole.convert("L"))[80:480, 150:550]
        assert np.corrcoef(middle.ravel(), np.array(part.convert("L")).ravel())[0, 1] > 0.95


@pytest.mark.slow
def test_clicking_through_the_plate_report(browser, demo):
    wells = paracount.load(demo).wells.set_index("well")
    with opened(browser, demo) as page:
        expect(page.locator("#verdict h2")).to_have_text("1 hit among 3 compounds. The plate's controls separate well.")
        page.click("#compound-table th:has-text('Lowest viability') button")
        assert column(page, "#compound-table", 1)[0] == "Toxic"
        page.click("#compound-table tbody tr >> nth=0")
        expect(page.locator("#curve-0 .gtitle")).to_have_text("Toxic")
        page.select_option("#measure", "hosts")
        assert page.evaluate("byId('heat-map').data[1].z[2][4]") == wells.loc["C05", "hosts"]
        before = page.get_attribute("#well img", "src")
        click_point(page, "#heat-map", 4, 2)
        expect(page.locator("#well h3")).to_have_text("C05: Active, 4.8 µM hit")
        assert page.get_attribute("#well img", "src") != before
        page.locator("#well img").evaluate("image => image.decode()")
        click_point(page, "#curve-0", 4.8, wells.loc["D05", "percent_inhibition"])
        expect(page.locator("#well h3")).to_contain_text("05: Toxic")
        click_point(page, "#separation", wells.loc["B02", "infection_index"], 0)
        expect(page.locator("#well h3")).to_contain_text("B02: infected control")
        for name, start in (("SVG", b"<svg"), ("PNG", b"\x89PNG")):
            with page.expect_download() as download:
                page.click(f"#curve-0 ~ .toolbar >> text={name}")
            assert download.value.suggested_filename == f"Toxic.{name.lower()}"
            assert download.value.path().read_bytes().startswith(start)
        expect(page.locator("#methods-text")).to_contain_text("Four-parameter logistic")


@pytest.mark.slow
def test_firefox_saves_a_figure(demo, tmp_path):
    """Playwright cannot drive a stock Firefox, so a script at the end of the page presses the buttons."""
    preferences = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
        "network.dns.disabled": True,
        "network.connectivity-service.enabled": False,
        "network.captive-portal-service.enabled": False,
    }
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in preferences.items()))
    press = "document.querySelectorAll('#curve-0 ~ .toolbar button').forEach(button => button.click())"
    page = (demo / "report.html").read_text(
        "utf-8"
    ) + f"<script>onload = () => setTimeout(() => {press}, 2000)</script>"
    (tmp_path / "page.html").write_text(page, "utf-8")
    files, deadline = [tmp_path / "Active.svg", tmp_path / "Active.png"], time.monotonic() + 90
    with subprocess.Popen(["firefox-esr", "--headless", "--profile", profile, tmp_path / "page.html"]) as firefox:
        while time.monotonic() < deadline and not all(file.exists() and file.stat().st_size for file in files):
            time.sleep(0.2)
        firefox.terminate()
    assert "Host viability" in files[0].read_text("utf-8")
    assert Image.open(io.BytesIO(files[1].read_bytes())).width > 1000


@pytest.mark.slow
def test_names_stay_text_in_the_page(browser, tmp_path):
    names = [*MARKUP, "1E5", "007", "NA", "__proto__", "constructor"]
    plates = [dose_plate(MARKUP[n], dict.fromkeys(names[4 * n :][:4], (1, math.inf))) for n in range(2)]
    wells = pd.concat(plates, ignore_index=True).assign(unit="<i>u", **{MARKUP[0]: MARKUP[1]})
    folder, plate_map = save_screen(tmp_path / "out", wells, preview=noise_jpeg(16))
    paracount.report(folder, plate_map=plate_map)
    with opened(browser, folder) as page:
        assert sorted(column(page, "#compound-table", 1)) == sorted(names)
        for name in MARKUP:
            page.locator("#compound-table td:first-child").get_by_text(name, exact=True).click()
            assert name in page.locator(".panels .gtitle").all_text_contents()
        page.click("#plate-table tbody tr >> nth=1")
        expect(page.locator("#heat-map .gtitle")).to_have_text(f"{MARKUP[1]}: Inhibition (%)")
        click_point(page, "#heat-map", 1, 0)
        expect(page.locator("#well h3")).to_contain_text("A02: 007, 30 <i>u")
        expect(page.locator("#well dd").last).to_have_text(MARKUP[1])
        assert page.locator("img").count() == 1


@pytest.mark.slow
def test_odd_curves_in_the_page(browser, tmp_path):
    missed, step = (f"N-(4-chlorophenyl)-2-[(5-methyl-1,3,4-thiadiazol-2-yl)sulfanyl]acetamide {end}" for end in "ab")
    wells = dose_plate(potencies={missed: (0.3, math.inf), step: (0.6, math.inf), "toxic": (2, 1.5)})
    wells.loc[wells["well"] == "A02", "parasites_left"] = 1
    folder, plate_map = save_screen(tmp_path / "out", wells)
    first = paracount.report(folder, plate_map=plate_map, exclude="C04:D07").compounds.iloc[0]
    with opened(browser, folder) as page:
        assert page.locator(".panels .gtitle").all_text_contents() == [missed, step, "toxic"]
        assert page.evaluate("document.querySelector('#curve-0 .gtitle').getBBox().width < byId('curve-0').clientWidth")
        assert column(page, "#compound-table", 3) == ["complete", "undefined", "undefined"]
        assert column(page, "#compound-table", 4)[1] == "0.0412 to 10"
        assert "(" in column(page, "#compound-table", 5)[0]
        assert "(" in column(page, "#compound-table", 6)[2]
        traces = {trace.get("name"): trace for trace in page.evaluate("byId('curve-0').data")}
        for name, point, well in (("Set aside", 0, "A02"), ("Inhibition", 0, "A03"), ("Inhibition", 8, "B03")):
            click_point(page, "#curve-0", traces[name]["x"][point], traces[name]["y"][point])
            expect(page.locator("#well h3")).to_contain_text(well)
        with page.expect_download() as download:
            page.click("#curve-0 ~ .toolbar >> text=SVG")
        for text in (f"EC50 {first.ec50:.3g} µM", "Host viability", "Set aside"):
            assert text in download.value.path().read_text("utf-8")


@pytest.mark.slow
def test_a_large_screen_keeps_to_its_size_and_to_the_pictures_that_matter(browser, tmp_path, monkeypatch):
    monkeypatch.setattr("paracount.reporting.page.LARGEST_PAGE_BYTES", 6_000_000)
    wells = dose_plate(potencies={"x": (math.inf, math.inf)}, rows_each=8)
    wells = wells.assign(compound=("C-" + wells["well"]).where(wells["role"] == "sample"))
    wells.loc[wells["well"] == "H09", "parasites_left"] = 0
    folder, plate_map = save_screen(tmp_path / "out", wells, preview=noise_jpeg(400))
    paracount.report(folder, plate_map=plate_map)
    assert (folder / "report.html").stat().st_size < 6_100_000
    shown = json.loads(re.search('id="pictures".*?>(.*?)</script>', (folder / "report.html").read_text("utf-8"))[1])[
        "well"
    ]
    assert shown[:5] == ["A01", "A12", "B01", "B12", "H09"]
    with opened(browser, folder) as page:
        expect(page.locator("#wells")).to_contain_text(f"{80 - len(shown)} wells have no picture here")
        assert column(page, "#compound-table", 1)[0] == "C-H09"
        expect(page.locator("#among-others .gtitle")).to_have_text("C-H09 among the samples of P1")
        page.click("#compound-table >> text=Next")
        expect(page.locator("#compound-table .toolbar span")).to_have_text(re.compile("^10.18 of 64$"))
        page.fill("#compound-table input", "c-g0")
        assert len(column(page, "#compound-table", 1)) == 8
        expect(page.locator("#among-others .gtitle")).to_contain_text("C-G0")


@pytest.mark.parametrize(("wells", "code"), [(("A01", "AF48"), 0), (("x", "y"), 0), (("A01",), 2)])
@pytest.mark.slow
def test_a_report_without_a_map(browser, tmp_path, wells, code):
    plate = write_plate(tmp_path / "plate", wells)
    if code:
        (plate / "P1_A01_s1_ch1.tif").write_bytes(b"")
    assert run_command("leishmania", plate, "-o", tmp_path / "out", *FILE_CHANNELS, "--pixel-size", 0.5) == code
    with opened(browser, tmp_path / "out") as page:
        verdict = {"A01": "is empty", "AF48": "% infected in 2 ", "y": "times the infection index of P1_x"}[wells[-1]]
        expect(page.locator("#verdict")).to_contain_text(verdict)
        page.click("#well-table tbody tr >> nth=-1")
        expect(page.locator("#well img")).to_have_count(0 if code else 1)


@pytest.mark.slow
def test_the_plain_report_shows_its_sums(browser, tmp_path, monkeypatch):
    monkeypatch.setitem(ASSAYS, "spots", Spots())
    image = np.zeros((50, 50), np.uint8)
    image[10, 10:40:10] = 200
    paracount.spots({"ch1": image}, tmp_path)
    with opened(browser, tmp_path) as page:
        assert page.locator("#well-table th").last.text_content() == "Spots"
        assert column(page, "#well-table", 6) == ["3"]


@pytest.fixture
def smears(tmp_path):
    """Results of three slides of one field each: infected, clear and unreadable."""
    names, counts = [MARKUP[0], "007", "broken"], {"red_cells": 2000, "infected_red_cells": 40, "parasites": 45}
    counts |= {"rings": 30, "trophozoites": 10, "schizonts": 3, "gametocytes": 2}
    counts = pd.DataFrame([counts, dict.fromkeys(counts, 0) | {"red_cells": 300}, {}]).astype("Int64")
    text = {"status": ["ok", "ok", "failed"], "error": [None, None, "f.jpg is empty"], "flags": [None, "blurred", None]}
    fields = pd.DataFrame({"slide": names, "well": None, "field": MARKUP[1], **text}, dtype="string")
    slides = pd.DataFrame({"slide": names, "species": ["falciparum", None, None]}, dtype="string").assign(
        **counts,
        fields=[1, 1, 0],
        flagged_fields=0,
        uncounted_parasites=0,
        parasitaemia=[2, 0, None],
        parasitaemia_low=[1.47, 0, None],
        parasitaemia_high=[2.71, 1.26, None],
        parasites_per_ul=[100_000, 0, None],
        too_few_cells=[False, True, True],
        call=["positive", "unsure", "unsure"],
        parasitaemia_ruled_out=[None, 2.1, None],
    )
    gallery = pd.DataFrame({"score": np.linspace(-1, 2, 12), "stage": ["ring", "schizont"] * 6, "x": 5.0, "y": 9.0})
    gallery = gallery.assign(slide=names[0], field=MARKUP[1], doubtful=gallery["score"] < 0, jpeg=noise_jpeg(48))
    tables = {"fields": fields.assign(**counts, counted=[True, True, False], excluded=False), "slides": slides}
    results = paracount.load(save_run(tmp_path, tables | {"gallery": gallery}))
    results.save(ResultsFolder(tmp_path), SlideReadout())
    return results


@pytest.mark.slow
def test_clicking_through_the_slide_report(browser, smears, tmp_path):
    with opened(browser, tmp_path) as page:
        expect(page.locator("#research-only")).to_contain_text("not for diagnosis")
        expect(page.locator("#verdict")).to_contain_text("no result, for broken")
        assert [cell.split()[0] for cell in column(page, "#slide-table", 2)] == ["2", "0", "\N{EN DASH}"]
        assert (page.locator("#found img").count(), page.locator("#doubtful img").count()) == (8, 4)
        page.locator("#found img").first.evaluate("image => image.decode()")
        page.select_option("#stage", "schizont")
        expect(page.locator("#found img")).to_have_count(4)
        click_point(page, "#parasitaemia", 0.001, 1)
        expect(page.locator("#slide option:checked")).to_have_text("007")
        expect(page.locator("#gallery img")).to_have_count(0)
        page.click("#slide-table th:has-text('Red cells') button")
        assert column(page, "#slide-table", 1) == ["007", MARKUP[0], "broken"]
        page.click("#slide-table tbody tr >> nth=1")
        expect(page.locator("#doubtful img")).to_have_count(2)
        with page.expect_download() as download:
            page.click("#stages ~ .toolbar >> text=SVG")
        assert b"gametocyte" in download.value.path().read_bytes()


@pytest.mark.parametrize(("infected", "uneven"), [([9, 14, 6, 11], False), ([0, 1, 40, 9], True), ([0] * 4, False)])
def test_a_folder_of_several_patients_is_noticed(smears, infected, uneven):
    fields = smears.fields.iloc[[0] * 4].assign(red_cells=250, infected_red_cells=infected).reset_index(drop=True)
    assert (
        "several patients" in SlideReadout().printed_summary({"fields": fields, "slides": smears.slides}, smears.run)
    ) == uneven


def test_finds_that_debris_can_give_are_not_stated_as_an_infection(smears):
    def said(call):
        slides = smears.slides.head(1).assign(parasitaemia=3.125, call=call, parasitaemia_ruled_out=7)
        verdict = slide_verdict({"fields": smears.fields.head(1), "slides": slides}, smears.run)
        return verdict.headline, " ".join(notice.text for notice in verdict.notices)

    headline, notices = said("unsure")
    assert "which could be false" in headline
    assert "confirm one" in notices
    assert said("positive") == ("Positive: parasitaemia 3.13%, and 2 gametocytes.", "")


def test_the_summary_of_slides(smears):
    summary = SlideReadout().printed_summary(smears.tables, smears.run)
    assert "not for diagnosis" in summary
    assert re.search(r"007 +1 +300 +0 +0 +0 +0 to 1.26", summary)
    for slide, headline in (
        ("007", "Unsure: no parasite found in 300 red cells."),
        (MARKUP[0], "2%, and 2 gametocytes."),
    ):
        alone = {name: table[table["slide"] == slide] for name, table in smears.tables.items()}
        assert headline in SlideReadout().printed_summary(alone, smears.run)
