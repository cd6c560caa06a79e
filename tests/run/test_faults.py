"""Whatever stops a run, the same command ends with the tables of a clean one. PARACOUNT_TRIALS raises the trials."""

import io
import itertools
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cache

import pytest
from campaigns import TRIALS, tables
from helpers import run_command

import paracount
from paracount_storage.images.fields import Field

pytestmark = pytest.mark.slow
WRITERS = ("journal.py", "claims.py", "results.py", "table_streams.py", "shards.py")


def in_a_process(function, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["paracount.run.driver", "paracount.reporting.page", "paracount.cli", "pytest"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def run_until(words, last_line):
    """SIGKILL at that line of the code that writes, while the workers count. Otherwise, the lines that were run."""
    lines = []

    def on_line(frame, event, argument):
        lines.append((frame.f_code.co_filename, frame.f_lineno))
        if last_line == (lines[-1], lines.count(lines[-1])):
            os.kill(os.getpid(), signal.SIGKILL)
        return on_line

    def on_call(frame, event, argument):
        file = frame.f_code.co_filename
        return on_line if file.endswith(WRITERS) and "paracount" in frame.f_globals["__name__"] else None

    sys.settrace(on_call)
    assert run_command(*words) == 0
    sys.settrace(None)
    return lines


def run_within(words, size_bytes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, size_bytes))
    with redirect_stderr(io.StringIO()) as messages, redirect_stdout(io.StringIO()):
        return run_command(*words), messages.getvalue()


def assert_whole_or_refused(campaign, out):
    with suppress(paracount.InputError):
        paracount.load(out)
        campaign.assert_clean(out)


@pytest.fixture(scope="session")
def lines_of(tmp_path_factory):
    return cache(lambda *words: in_a_process(run_until, [*words, "-o", tmp_path_factory.mktemp("traced")], None))


@pytest.mark.parametrize("seed", range(TRIALS))
def test_a_killed_run_resumes(campaign, tmp_path, lines_of, seed):
    lines, rng = lines_of(*campaign.words("unused", "--overlays")), random.Random(seed)
    # Every other kill falls while fields are being counted, and the rest on any line alike.
    line = rng.choice(sorted({line for line in lines if seed % 2 or line[0].endswith("journal.py")}))
    with pytest.raises(BrokenProcessPool):
        in_a_process(run_until, campaign.words(tmp_path, "--overlays"), (line, rng.randint(1, lines.count(line))))
    assert_whole_or_refused(campaign, tmp_path)
    assert campaign.run(tmp_path, "--overlays") == 0
    campaign.assert_clean(tmp_path)
    assert len(list(tmp_path.rglob("*.jpg"))) == len(paracount.load(tmp_path).fields)
    assert [path.name for path in tmp_path.rglob(".*")] == [".paracount"]


@pytest.mark.parametrize("seed", range(TRIALS))
def test_a_full_disk_loses_nothing(campaign, tmp_path, seed):
    size_bytes = round(10 ** random.Random(seed).uniform(*((4.5, 5.6) if seed % 2 else (2.5, 6))))
    code, messages = in_a_process(run_within, campaign.words(tmp_path), size_bytes)
    assert code == 2
    assert "cannot be written" in messages
    assert_whole_or_refused(campaign, tmp_path)
    assert campaign.run(tmp_path) == 0
    campaign.assert_clean(tmp_path)


@pytest.mark.parametrize("seed", range(TRIALS))
def test_an_input_that_is_unreadable_for_a_moment(campaign, tmp_path, monkeypatch, seed):
    own, read, reads = campaign.copied(tmp_path), Field.read, itertools.count()
    # Every other trial hits the first reads, which calibrate.
    moment = random.Random(seed).randrange(10 if seed % 2 else 2)

    def read_unless_away(field, channels, window):
        if next(reads) != moment:
            return read(field, channels, window)
        away = own.images.rename(tmp_path / "away")
        try:
            return read(field, channels, window)
        finally:
            away.rename(own.images)

    monkeypatch.setattr(Field, "read", read_unless_away)
    assert own.run(tmp_path / "out", "--workers", 1) == 3
    failed = paracount.load(tmp_path / "out").fields.query("status == 'failed'")
    assert ["cannot be read" in error for error in failed["error"]] == [True]
    assert tables(tmp_path / "out") != own.clean
    assert own.run(tmp_path / "out") == 0
    own.assert_clean(tmp_path / "out")


STUCK_LABELS = """
import sys, time, paracount.run.exports, paracount.cli
def save_labels(path, plan, findings):
    if plan.field.well == "B01":
        print("stuck", flush=True)
        time.sleep(600)
paracount.run.exports.save_labels = save_labels
paracount.cli.main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_run_in_mid_task_and_meanwhile_it_has_the_folder(plates, tmp_path, capsys, number):
    command = [sys.executable, "-c", STUCK_LABELS, *plates.words(tmp_path, "--labels", "--workers", 1)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "stuck\n"
            for rival in ([], ["--overwrite"], ["--shard", "1/2"]):
                assert plates.run(tmp_path, *rival) == 2
            assert run_command("report", tmp_path) == 2
            assert capsys.readouterr().err.count("another run is still writing") == 4
            time.sleep(0.1)
            process.send_signal(number)
            messages = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert f"stopped by {number.name}" in messages
    assert "To resume, run the same command." in messages
    assert "/6 fields (" in messages
    assert not {"\r", "\x1b"} & set(messages)
    assert plates.run(tmp_path) == 0
    assert paracount.load(tmp_path).run["fields_reused"] == 2
    plates.assert_clean(tmp_path)
