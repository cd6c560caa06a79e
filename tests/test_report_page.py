"""Both reports in a real browser. `opened` fails a test on any console error or request."""

import io
import json
import math
import os
import re

import numpy as np
import pandas as pd
import pytest
from browser import chromium, click_point, find_chromium, opened
from helpers import FILE_CHANNELS, run_command, write_plate
from PIL import Image
from playwright.sync_api import expect
from screens import dose_plate, noise_jpeg, save_screen

import paracount

MARKUP = ["<img src=x onerror=alert(1)>", "</script><script>alert(2)</script>", "<b>x</b> &amp; %{x} $a$"]


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        assert not os.environ.get("CI"), "CI needs Chromium"
        pytest.skip("install Chromium, or name it in PARACOUNT_BROWSER")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert run_command("demo", "-o", folder) == 0
    return folder


def column(page, table, number):
    return page.locator(f"{table} tbody td:nth-child({number})").all_text_contents()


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


def test_a_preview_is_the_middle_of_its_overlay(demo):
    preview = paracount.load(demo).previews.iloc[0]
    with (
        Image.open(demo / f"overlays/P1/{preview['field']}.jpg") as whole,
        Image.open(io.BytesIO(preview["jpeg"])) as part,
    ):
        middle = np.array(whole.convert("L"))[80:480, 150:550]
        assert np.corrcoef(middle.ravel(), np.array(part.convert("L")).ravel())[0, 1] > 0.95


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
        assert (demo / page.get_attribute("#well a", "href")).name == "P1_C05_s1.jpg"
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


@pytest.mark.parametrize(("wells", "code"), [(("A01", "AF48"), 0), (("x", "y"), 0), (("A01",), 2)])
def test_a_report_without_a_map(browser, tmp_path, wells, code):
    plate = write_plate(tmp_path / "plate", wells)
    if code:
        (plate / "P1_A01_s1_ch1.tif").write_bytes(b"")
    assert run_command("leishmania", plate, "-o", tmp_path / "out", *FILE_CHANNELS, "--pixel-size", 0.5) == code
    with opened(browser, tmp_path / "out") as page:
        expect(page.locator("#verdict")).to_contain_text("is empty" if code else "host cells infected")
        page.click("#well-table tbody tr >> nth=-1")
        expect(page.locator("#well img")).to_have_count(0 if code else 1)
