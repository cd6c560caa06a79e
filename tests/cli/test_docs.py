"""The manual's examples run as written, its links lead somewhere, and it names every option."""

import re
import runpy
import shlex
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import tifffile
import typer
from browser import chromium, watched
from helpers import field, images, run_command
from reviews import serving

import paracount
from paracount.assays.leishmania.training import steps as infection_training
from paracount.assays.malaria.training import classifiers
from paracount.assays.malaria.training import steps as smear_training
from paracount.cli import application
from paracount.learning.fitting import Schedule
from paracount_storage.plate_maps.reader import read_plate_map

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*.md"))]
COMMANDS = typer.main.get_command(application()).commands
# These are only parsed. They need a server or hours, or other tests run them.
ELSEWHERE = re.compile(r"s3://|--scheduler|--cluster|--schedule full|^paracount demo|INPUT\.\.\.|REVIEWED")
TUTORIALS = sorted(ROOT.glob("docs/tutorial-*.md"))
WELLS = ("A01", "B01", "A02", "B03")


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for own, text in found if own == language]


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("paracount ")]


def pages_with(examples):
    return pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)


def assert_only_known_options(name, words):
    known = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
    assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(words))) <= known, words


@pytest.fixture(scope="module")
def laboratory(tmp_path_factory):
    """A folder with the files that the examples name."""
    folder = tmp_path_factory.mktemp("laboratory")
    with chdir(folder):
        for name in ("PLATE", "images/P1/DAPI", "marks"):
            Path(name).mkdir(parents=True)
        for seed, well in enumerate(WELLS):
            simulated = field(seed, **({"infected_share": 0, "free_parasites": 0} if well.endswith("01") else {}))
            tifffile.imwrite(f"PLATE/P1_{well}_s1_DAPI.tif", simulated.dna)
            tifffile.imwrite(f"PLATE/P1_{well}_s1_GFP.tif", simulated.stain)
        tifffile.imwrite("images/P1/DAPI/scan_A.01_1.tif", simulated.dna)
        markers = "".join(
            f"<Marker><MarkerX>{x:.0f}</MarkerX><MarkerY>{y:.0f}</MarkerY></Marker>" for y, x in simulated.parasites
        )
        Path("marks/B03.xml").write_text(
            "<CellCounter_Marker_File><Image_Properties><Image_Filename>P1_B03_s1_DAPI.tif</Image_Filename>"
            "</Image_Properties><Marker_Data><Marker_Type><Type>1</Type><Name>parasites</Name>"
            f"{markers}</Marker_Type></Marker_Data></CellCounter_Marker_File>"
        )
        roles = "uninfected control", "uninfected control", "infected control", "infected control"
        pd.DataFrame({"well": WELLS, "role": roles}).to_excel("map.xlsx", index=False)
        tally = {"well": WELLS, "cells": 100, "infected cells": [0, 1, 40, 45], "amastigotes": [0, 1, 150, 170]}
        pd.DataFrame(tally).to_csv("tally.csv", index=False)
        for name in ("PLATES", "OTHER_PLATE", "export"):
            shutil.copytree("PLATE", name)
        for source, output in (("PLATE", "week1"), ("OTHER_PLATE", "week2")):
            paracount.leishmania(source, output, nuclei="DAPI")
        smear = {"height_px": 400, "width_px": 500, "parasitaemia": 15}
        paracount.simulate("malaria", "SLIDES", slides=2, fields=2, settings=smear)
        shutil.copy("SLIDES/truth.csv", "boxes.csv")
    return folder


@pytest.fixture
def in_laboratory(laboratory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(laboratory, tmp_path / "laboratory"))
    monkeypatch.setattr(infection_training, "_SIMULATED_FIELDS", 4)
    monkeypatch.setattr(smear_training, "_SIMULATED_FIELDS", 12)
    monkeypatch.setattr(smear_training, "_MOST_COPIES", 1)
    for module in (infection_training, smear_training, classifiers):
        for name, schedule in vars(module).items():
            if isinstance(schedule, Schedule):
                monkeypatch.setattr(module, name, replace(schedule, steps=250, vectors=32))


@pytest.mark.slow
@pages_with(lambda page: page not in TUTORIALS and commands(page))
def test_commands(page, in_laboratory):
    for line in commands(page):
        name, *words = shlex.split(line, comments=True)[1:]
        if name == "review" or ELSEWHERE.search(line):
            assert_only_known_options(name, words)
        else:
            assert run_command(name, *words) == 0, line


@pytest.mark.slow
@pages_with(lambda page: page not in TUTORIALS and blocks(page, "python"))
def test_python(page, in_laboratory):
    dna, _, stain = images(field()).values()
    names = {"paracount": paracount, "dna": dna, "gfp": stain}
    names["first"] = names["second"] = dna[None].repeat(2, axis=0)
    for block in blocks(page, "python"):
        exec(block, names)
    assert all(len(value.fields) for value in names.values() if isinstance(value, paracount.Results))


def follow(tutorial):
    """In an empty folder, as a reader would."""
    page = ROOT / f"docs/tutorial-{tutorial}.md"
    for block in blocks(page, "python"):
        exec(block, {})
    for line in commands(page):
        name, *words = shlex.split(line)[1:]
        if name == "review":
            with chromium() as browser, serving(words[0]) as address, watched(browser, address) as tab:
                tab.locator("nav").get_by_role("button", name="Gallery").click()
                tab.locator("#gallery .asked img").evaluate("image => image.decode()")
                tab.keyboard.press("y")
                tab.get_by_text("1 saved").wait_for()
        else:
            assert run_command(name, *words) == 0, line


@pytest.mark.slow
def test_the_plate_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("plate")
    compounds = paracount.load("day1").compounds.set_index("call")
    assert sorted(compounds.index) == ["hit", "inactive", "toxic"]
    assert 0.7 < compounds.loc["hit", "ec50"] < 1.6
    assert len(pd.read_excel("day1/results.xlsx", "Prism inhibition"))


@pytest.mark.slow
def test_the_coverslip_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("coverslips")
    comparison = pd.read_csv("strains/comparisons.csv").set_index("measure").loc["percent_infected"]
    assert (comparison["condition"], comparison["reference"]) == ("KO", "WT")
    assert comparison["ratio_high"] < 1


@pytest.mark.slow
def test_the_smear_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("smears")
    assert len(pd.read_csv("smear-results/corrections.csv")) == 1
    assert paracount.load("smear-results").parasites["confirmed"].sum() == 1


def test_plate_maps(tmp_path):
    maps = blocks(ROOT / "docs/plate-maps.md", "")
    assert maps
    for text in maps:
        (tmp_path / "map.csv").write_text(text)
        layout = read_plate_map(tmp_path / "map.csv").laid_over([("P1", "A01"), ("P1", "A02")], {"P1": "P1"})
        assert layout.set_index("well").loc["A02", "compound"] == "miltefosine"


@pages_with(Path.exists)
def test_links(page):
    for target in re.findall(r"\]\(([^):]+)\)", page.read_text()):
        file, _, anchor = target.partition("#")
        path = page.parent / file if file else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], target


def test_every_option_and_function_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    options = [parameter.opts for command in COMMANDS.values() for parameter in command.params]
    assert [flags for flags in options if flags[0].startswith("-") and not any(flag in manual for flag in flags)] == []
    assert [name for name in paracount.__all__ if name not in (ROOT / "docs/python.md").read_text()] == []


def test_the_version_is_the_same_everywhere():
    for file, pattern in (("CITATION.cff", "version: {}\n"), ("CHANGELOG.md", "## {}\n")):
        assert pattern.format(paracount.__version__) in (ROOT / file).read_text()


def test_the_generated_pages_are_those_of_the_code():
    """`make docs` writes them."""
    generate = runpy.run_path(str(ROOT / "docs/generate.py"))
    assert (ROOT / "docs/options.md").read_text() == generate["options_page"]()
    drawn = re.findall(r">(\w+)</text>", (ROOT / "docs/graph.svg").read_text())
    assert sorted(["plan", *drawn]) == sorted(key[0].partition("-")[0] for key in generate["real_graph"]().tasks)
