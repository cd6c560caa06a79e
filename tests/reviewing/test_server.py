"""The review server, on loopback: who may ask, and that no decision is lost."""

import json
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from reviews import counted_plate, serving

import paracount
from paracount.reviewing import pictures

FIELD = {"plate": "P1", "field": "P1_A01_s1"}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, members=None, **headers):
    body = None if members is None else json.dumps(members).encode()
    try:
        with _DIRECT.open(urllib.request.Request(url, body, headers)) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


def ask(address, request, **members):
    status, body = fetch(address + request, members)
    assert status == 200, body
    return json.loads(body)


def tile(address, *at, gains="1,1,1"):
    status, body = fetch(f"{address}tile?{urlencode(FIELD | {'at': ','.join(map(str, at)), 'gains': gains})}")
    return cv2.imdecode(np.frombuffer(body, np.uint8), cv2.IMREAD_COLOR) if status == 200 else status


def addition(number):
    return FIELD | {"x": 5.0 + 9 * (number % 50), "y": 5.0 + 9 * (number // 50), "kind": "parasite", "action": "add"}


def test_only_its_own_page_is_answered(plate):
    with serving(plate) as address:
        root = address.rsplit("/", 2)[0]
        assert root.startswith("http://127.0.0.1:")
        assert fetch(address)[0] == fetch(address, Host="localhost:9")[0] == 200
        assert fetch(f"{root}/wrong/")[0] == fetch(f"{root}//state", {})[0] == fetch(f"{root}//open")[0] == 403
        assert fetch(address, Host="example.org")[0] == 403
        for origin in ("http://example.org", "null", "http://127.0.0.1:9"):
            assert fetch(f"{address}decide", addition(0), Origin=origin)[0] == 403
        assert {fetch(address + name)[0] for name in ("run.json", "../run.json", "%2e%2e%2frun.json")} == {404}
        assert fetch(f"{address}crop?plate=P1&field=../../x&at=1,1")[0] == 409
        assert tile(address, 0, "x", 0) == 400
    assert not (plate / "corrections.csv").exists()


def test_two_tabs_and_two_servers_lose_no_decision(plate):
    with serving(plate) as first, serving(plate) as second, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda number: ask(first, "decide", **addition(number)), range(12)))
        saved = ask(second, "decide", **addition(12))
        ask(first, "decide", **addition(13))
        ask(first, "undo", **saved)
        assert len(ask(second, "objects", **FIELD)["decisions"]) == 13
    assert len(pd.read_csv(plate / "corrections.csv")) == paracount.load(plate).parasites["confirmed"].sum() == 13


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0.13, 0.42])
def test_a_killed_server_has_saved_all_that_it_confirmed(plate, seconds):
    command, confirmed = [sys.executable, "-m", "paracount", "review", plate, "--no-browser"], []

    def click(address):
        for number in range(1000):
            confirmed.append(ask(address, "decide", **addition(number)))
            ask(address, "save" if number % 3 == 2 else "summary")

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ThreadPoolExecutor(1) as pool:
        ask(address := server.stdout.readline().split()[-1], "decide", **addition(-1 + 1000))
        with pytest.raises(TimeoutError):
            pool.submit(click, address).result(seconds)
        server.kill()
    with serving(plate) as address:
        decisions = ask(address, "objects", **FIELD)["decisions"]
    assert decisions[1 : 1 + len(confirmed)] == confirmed
    assert paracount.load(plate).parasites["confirmed"].sum() == len(decisions)


def test_it_asks_where_moved_images_are_and_remembers(tmp_path):
    out = counted_plate(tmp_path)
    with serving(out) as address:
        expected = tile(address, 0, 0, 0)
    moved = shutil.move(tmp_path / "P1", tmp_path / "elsewhere")
    (tmp_path / "other").mkdir()
    for channel in (1, 2, 3):
        tifffile.imwrite(tmp_path / f"other/P1_A01_s1_ch{channel}.tif", np.eye(50, dtype=np.uint16))
    with serving(out) as address:
        assert json.loads(fetch(f"{address}channels?{urlencode(FIELD)}")[1])["moved"]
        assert ask(address, "objects", **FIELD)["counts"]["cells"] > 10
        assert b"not of the size" in fetch(f"{address}locate", FIELD | {"path": str(tmp_path / "other")})[1]
        ask(address, "locate", **FIELD, path=str(moved))
    with serving(out) as address:
        np.testing.assert_array_equal(tile(address, 0, 0, 0), expected)


def test_a_slide_read_by_window_shows_the_same_pixels(plate, monkeypatch):
    monkeypatch.setattr(pictures, "TILE_PX", 64)
    with serving(plate) as address:
        whole = [tile(address, *at) for at in ((0, 2, 3), (2, 1, 1), (4, 0, 0))]
        assert [part.shape[:2] for part in whole] == [(64, 64), (36, 61), (25, 32)]
        assert tile(address, 0, 2, 3, gains="0,0,0").max() == 0
        assert tile(address, 0, 9, 0) == 409
        monkeypatch.setattr(pictures, "_LARGEST_WHOLE_PX", 0)
        np.testing.assert_array_equal(tile(address, 2, 1, 1), whole[1])
        assert tile(address, 4, 0, 0).shape == whole[2].shape


def test_learning_can_be_previewed_applied_and_undone(plate):
    before = paracount.load(plate)
    with serving(plate) as address:
        assert b"at least 5" in fetch(f"{address}preview", {})[1]
        asked = ask(address, "questions", count=30)
        for question in asked:
            ask(address, "decide", **question, kind="parasite", action="remove")
        assert not [one for one in ask(address, "questions", count=30) if one in asked]
        lesson = ask(address, "preview")
        ask(address, "save")
        by_hand = len(paracount.load(plate).parasites)
        assert lesson["wrong_after"] < lesson["wrong_before"]
        assert lesson["remove"] > lesson["add"]
        ask(address, "apply")
        taught = paracount.load(plate)
        assert len(taught.parasites) < by_hand < len(before.parasites)
        assert len(paracount.report(plate).parasites) == len(taught.parasites)
        ask(address, "unlearn")
        assert len(paracount.load(plate).parasites) == by_hand
