import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

import voltprint


@pytest.fixture
def correct(corrected_example, command, monkeypatch):
    """Runs the command, with the shared result in place of a run of its own."""

    def run(network, out, result=corrected_example.result):
        monkeypatch.setattr(voltprint, "correct", lambda *_, **__: result)
        return command("correct", "readings.csv", "--network", network, "--out", out)

    return run


def test_the_summary_leads_with_the_proof(corrected_example, correct, tmp_path):
    status, out, _ = correct(corrected_example.master, tmp_path)
    proof, applied = corrected_example.result.proof, pd.read_csv(tmp_path / "model_changes.csv").applied
    assert status == 0
    first, second = out.splitlines()[:2]
    assert f"OpenDSS, the model's mean error at the meters falls from {proof.before.mean_v:.2f} V to " in first
    assert second.startswith(f"{applied.sum()} changes made, and {(~applied).sum()} only listed")
    assert (tmp_path / "network" / "Master.dss").exists()


def test_the_summary_says_when_nothing_was_changed(corrected_example, correct, tmp_path):
    result = corrected_example.result
    worse = replace(result.proof, before=result.proof.after, after=result.proof.before)
    result = replace(result, proof=worse, model_changes=result.model_changes.assign(applied=False))
    _, out, _ = correct(corrected_example.master, tmp_path, result)
    assert out.startswith("Nothing was changed")
    assert "The unchanged model is in" in out


@pytest.mark.parametrize("place", ["network", "network/feeder"])
def test_the_input_model_is_never_written_over(corrected_example, correct, tmp_path, place):
    folder = shutil.copytree(corrected_example.master.parent, tmp_path / place)
    status, _, errors = correct(folder / "Master.dss", tmp_path)
    assert status == 2
    assert "holds an input" in errors
    assert [path.name for path in tmp_path.iterdir()] == ["network"]


def test_a_rerun_removes_only_its_own_stale_files(corrected_example, correct, tmp_path):
    out = tmp_path / "out"
    correct(corrected_example.master, out)
    (out / "network" / "old").mkdir()
    for name in ("network/old/Gone.dss", "network/mine.txt", "../outside.txt"):
        (out / name).write_text("x")
    run = json.loads((out / "run.json").read_text())
    run["files"] += ["network/old/Gone.dss", "network/../../outside.txt"]
    (out / "run.json").write_text(json.dumps(run))
    assert correct(corrected_example.master, out)[0] == 0
    expected = {*corrected_example.result.network.contents(), "mine.txt"}
    assert {path.name for path in (out / "network").iterdir()} == expected
    assert (tmp_path / "outside.txt").exists()


def test_predict_takes_the_saved_result(corrected_example, command, tmp_path):
    corrected_example.result.save(tmp_path / "result")
    corrected_example.later.to_parquet(tmp_path / "later.parquet")
    status, out, _ = command("predict", tmp_path / "result", tmp_path / "later.parquet", "--out", tmp_path / "out")
    assert status == 0
    assert "for 148 meters" in out
