import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import voltprint

IDENTIFY = ("identify", "readings.csv", "--meters", "meters.csv", "--out", "out")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_writes_the_result_and_says_where_to_look(town_files, small_town, command):
    status, out, _ = command(*IDENTIFY)
    assert status == 0
    assert all(word in out for word in ("confirmed", "corrected", "filled", "uncertain", "unknown", "report.html"))
    found = pd.read_csv("out/assignments.csv", dtype=str, keep_default_na=False)
    columns = ["meter", "channel", "transformer", "phase"]
    assert found[columns].to_numpy().tolist() == small_town.truth[columns].to_numpy().tolist()
    run = json.loads(Path("out/run.json").read_text())
    assert run["options"]["method"] == "auto"
    assert run["inputs"]["readings"] == ["readings.csv"]


def test_a_baseline_runs_as_published(town_files, command):
    assert command(*IDENTIFY, "--method", "pca-kmeans", "--as-published")[0] == 0
    settings = json.loads(Path("out/run.json").read_text())["options"]["settings"]
    assert voltprint.DCTCSettings(**settings) == voltprint.DCTCSettings.as_published()


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        ("", None),
        ("--distance signed", voltprint.DCTCSettings(distance="signed")),
        ("--as-published --distance euclidean", voltprint.DCTCSettings.as_published(distance="euclidean")),
    ],
)
def test_the_options_of_dctc_become_its_settings(tmp_path, command, monkeypatch, words, settings):
    given = {}

    def identify(*inputs, **options):
        given.update(options)
        raise KeyboardInterrupt

    monkeypatch.setattr(voltprint, "identify", identify)
    command("identify", "readings.csv", "--out", tmp_path, "--method", "dctc", *words.split())
    assert given["settings"] == settings


@pytest.mark.parametrize("words", ["--as-published", "--distance signed --method pca-kmeans"])
def test_an_option_that_the_method_would_ignore_is_refused(command, words):
    status, _, errors = command(*IDENTIFY, *words.split())
    assert status == 2
    assert f"{words.split()[0]} is for --method dctc" in errors


def one_day_each(readings):
    return readings.assign(timestamp=readings.timestamp + pd.to_timedelta(2 * readings.meter.cat.codes, "D"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda readings: readings.drop(columns="voltage").to_csv(index=False), "missing column 'voltage'"),
        (lambda readings: "", "empty"),
        (lambda readings: readings[:0].to_csv(index=False), "no readings"),
        (lambda readings: one_day_each(readings).to_csv(index=False), "overlap in time"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_the_earlier_result(town_files, small_town, command, spoil, cause):
    command(*IDENTIFY)
    before = contents("out")
    Path("readings.csv").write_text(spoil(small_town.readings))
    status, _, errors = command(*IDENTIFY)
    assert status == 2
    assert len(errors.splitlines()) == 1
    assert "readings.csv" in errors
    assert cause in errors
    assert contents("out") == before


def test_an_interrupt_while_writing_leaves_the_earlier_result(town_files, command, monkeypatch):
    command(*IDENTIFY)
    before, replace, calls = contents("out"), Path.replace, []

    def interrupted(self, target):
        calls.append(target)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    assert command(*IDENTIFY, "--method", "correlation")[0] == 1
    assert contents("out") == before


def test_never_overwrites_an_input(town_files, command):
    Path("meters.csv").rename("assignments.csv")
    before = contents(".")
    status, _, errors = command("identify", "readings.csv", "--meters", "assignments.csv", "--out", ".")
    assert status == 2
    assert "is an input" in errors
    assert contents(".") == before


def test_results_beside_the_input_are_not_read_as_readings(town_files, command):
    again = ("identify", ".", "--meters", "meters.csv", "--out", ".")
    assert command(*again)[0] == 0
    first = Path("assignments.csv").read_bytes()
    assert command(*again)[0] == 0
    assert Path("assignments.csv").read_bytes() == first


def test_help_loads_no_numerical_library():
    code = "import sys, voltprint.cli; print(*{'numpy', 'pandas', 'jax'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_demo_writes_its_inputs_and_beats_the_records(tmp_path, command):
    status, out, _ = command("demo", "--out", tmp_path)
    assert status == 0
    assert (tmp_path / "input" / "readings.csv").exists()
    assert "mean error at the meters falls from" in out
    assert (tmp_path / "model" / "corrected" / "network" / "Master.dss").exists()
    records, found = (float(word[:-1]) for word in next(x for x in out.splitlines() if x[:4] == "both").split()[1:])
    assert records < 90
    assert found > 99


def test_records_that_are_left_out_or_among_the_readings_point_to_the_option(town_files, command):
    status, _, errors = command("identify", ".", "--out", "out")
    assert status == 2
    assert "give it with --meters" in errors
    status, out, _ = command("identify", "readings.csv", "--out", "out")
    assert status == 0
    assert "with --meters" in out
