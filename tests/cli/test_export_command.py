import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from voltprint import InputError, export

STORED = Path(__file__).parents[1] / "api" / "stored_v1"


def test_writes_the_model_and_its_names(command, tmp_path):
    status, said, _ = command("export", STORED, "--to", "opendss", "--out", tmp_path)
    assert status == 0
    assert {path.name for path in tmp_path.iterdir()} == {"Master.dss", "names.csv", "run.json"}
    assert list(pd.read_csv(tmp_path / "names.csv")) == ["kind", "id", "channel", "name"]
    assert "Master.dss" in said


@pytest.mark.parametrize(("folder", "cause"), [(".", "it has no model.json"), ("nowhere", "it does not exist")])
def test_a_folder_with_no_model_is_refused(command, tmp_path, folder, cause):
    status, _, error = command("export", tmp_path / folder, "--to", "opendss", "--out", tmp_path / "out")
    assert status == 2
    writers = "correct, reconstruct or calibrate"
    assert error == f"Error: {tmp_path / folder}: is not a folder written by {writers}, as {cause}\n"
    assert not (tmp_path / "out").exists()


def test_the_result_folder_is_not_written_over(command, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "result")
    (folder / "run.json").write_text("{}")
    status, _, error = command("export", folder, "--to", "opendss", "--out", folder)
    assert status == 2
    assert "is an input" in error


def test_without_pandapower_the_error_says_how_to_install_it(command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandapower", None)
    status, _, error = command("export", STORED, "--to", "pandapower", "--out", tmp_path)
    assert status == 2
    assert 'pip install ".[pandapower]"' in error


def test_an_unknown_format_or_result_is_refused():
    with pytest.raises(InputError, match="'cyme' is not one of opendss"):
        export(STORED, "cyme")
    with pytest.raises(InputError, match="DataFrame holds no network"):
        export(pd.DataFrame(), "opendss")
