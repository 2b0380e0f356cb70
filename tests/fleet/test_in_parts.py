"""Large runs, in miniature: three towns of about 150 channels, with parts of at most 220."""

import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import voltprint
from voltprint.api import runs
from voltprint.api.runs import do_part
from voltprint.fleet import splitting
from voltprint.fleet.workers import Workers
from voltprint.io.tables import sources as parquet
from voltprint.simulate import ENERGY, TownSpec, simulate_town

TOWN = TownSpec(transformers=4, homes=(28, 36), days=3, head_share=0.5, reports_power=True)
ANSWER = ["meter", "channel", "transformer", "phase"]


@pytest.fixture(scope="module")
def utility(tmp_path_factory):
    """A folder with a file for each town, the records with a few meters booked to another town, and the truth."""
    folder, records, truth = tmp_path_factory.mktemp("readings"), [], []
    for number in range(3):
        town = simulate_town(TOWN, number)

        def renamed(table, prefix=f"S{number}"):
            return table.assign(**{c: prefix + table[c].astype(str) for c in ("meter", "transformer") if c in table})

        renamed(town.readings).to_parquet(folder / f"{number}.parquet", row_group_size=10_000)
        records.append(renamed(town.records).assign(substation=f"S{number}"))
        truth.append(renamed(town.truth))
    records = pd.concat(records, ignore_index=True)
    strays = records[records.role == "customer"].index[5::60]
    place = ["transformer", "substation"]
    records.loc[strays, place] = records.loc[(strays + len(records) // 3) % len(records), place].to_numpy()
    return folder, records, pd.concat(truth, ignore_index=True)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(splitting, "MOST_CHANNELS", 220)
    monkeypatch.setattr(runs, "MOST_BYTES", 0)
    monkeypatch.setattr(parquet, "PIECE_ROWS", 25_000)


@pytest.fixture
def in_this_process(monkeypatch):
    """Saves starting processes, and lets a test break a task."""

    def each(self, step, function, tasks):
        for number, task in enumerate(tasks):
            try:
                yield number, function(*task)
            except Exception as error:
                yield number, error

    monkeypatch.setattr(Workers, "each", each)


def assert_right(result, truth):
    assert result.assignments[ANSWER].to_numpy().tolist() == truth[ANSWER].to_numpy().tolist()


@pytest.mark.parametrize("left_out", [[], ["substation"]])
def test_meters_booked_across_a_split_are_found(utility, in_this_process, left_out):
    folder, records, truth = utility
    result = voltprint.identify(folder, records.drop(columns=left_out))
    assert result.run["parts"]["count"] == 3
    assert_right(result, truth)
    assert list(result.corrected_records.meter) == list(records.meter)


def test_frames_and_heads_alone(utility, in_this_process):
    folder, records, truth = utility
    result = voltprint.identify(pd.read_parquet(folder), records[records.role == "head"])
    assert result.run["parts"]["count"] >= 3
    assert voltprint.evaluate(result, truth).ari["both"] > 0.97


def test_reconstruct_in_parts(utility, in_this_process, tmp_path):
    folder, records, truth = utility
    result = voltprint.reconstruct(folder, records)
    rows = result.impedances.merge(truth, on=["meter", "channel"])
    assert (rows.loop_r_ohm_x / rows.loop_r_ohm_y - 1).abs().median() < 0.05
    assert set(result.model.sources.id) == set(truth.transformer)
    result.save(tmp_path / "out")
    voltprint.export(tmp_path / "out", "opendss").save(tmp_path / "dss")
    assert "Load." in (tmp_path / "dss" / "Master.dss").read_text()


def test_resumes_only_the_parts_that_have_not_changed(utility, in_this_process, tmp_path):
    folder, records, _ = utility
    first = voltprint.identify(folder, records, work=tmp_path)
    again = voltprint.identify(folder, records, work=tmp_path)
    assert (first.run["parts"]["resumed"], again.run["parts"]["resumed"]) == (0, 3)
    pd.testing.assert_frame_equal(again.assignments, first.assignments, check_dtype=False)
    edited = records.assign(phase=records.phase.mask(records.index == 0, ""))
    assert voltprint.identify(folder, edited, work=tmp_path).run["parts"]["resumed"] == 2
    readings = pd.read_parquet(folder)
    readings.loc[0, "voltage"] += 1
    assert voltprint.identify(readings, records, work=tmp_path).run["parts"]["resumed"] < 3
    assert voltprint.identify(folder, records, work=tmp_path, method="correlation").run["parts"]["resumed"] == 0


def test_a_part_that_fails_does_not_lose_the_rest(utility, in_this_process, tmp_path, monkeypatch, command):
    folder, records, truth = utility
    records.to_csv(tmp_path / "meters.csv", index=False)

    def failing(holdings, options, own, job, done):
        if job.part == "2.":
            raise MemoryError("no room")
        return do_part(holdings, options, own, job, done)

    words = "identify", folder, "--meters", tmp_path / "meters.csv", "--out", tmp_path / "out"
    with monkeypatch.context() as broken:
        broken.setattr(runs, "do_part", failing)
        status, _, errors = command(*words)
    found = pd.read_csv(tmp_path / "out" / "assignments.csv", dtype=str, keep_default_na=False)
    lost = found.status == "unknown"
    assert (status, "1 of 3 parts failed" in errors) == (1, True)
    assert list(lost) == list(truth.meter.str.startswith("S1"))
    assert found.evidence[lost].str.contains("no room").all()
    assert list(found.transformer[~lost]) == list(truth.transformer[~lost])
    assert command(*words)[0] == 0
    assert '"resumed": 2' in (tmp_path / "out" / "run.json").read_text()
    assert not list((tmp_path / "out").glob(".*"))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_dask_gives_the_local_result_and_survives_a_killed_worker(utility, tmp_path):
    distributed = pytest.importorskip("distributed")
    folder, records, truth = utility
    local = voltprint.identify(folder, records)
    assert_right(local, truth)
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 0, "scheduler_port": 0}
    with distributed.LocalCluster(**options, silence_logs=50) as cluster:
        start = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
        start += ["--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
        workers = [subprocess.Popen(start, cwd=tmp_path, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=90)

            def kill_one(step, done):
                if step == "Solving the parts" and done:
                    workers[0].kill()

            remote = voltprint.identify(folder, records, scheduler=cluster.scheduler_address, progress=kill_one)
            assert workers[0].wait(10) != 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    pd.testing.assert_frame_equal(remote.assignments, local.assignments)


@pytest.mark.parametrize("columns", [[], ["voltage"]], ids=["heads have voltage", "no voltage at all"])
def test_energy_alone_is_solved_in_parts(in_this_process, columns):
    town = simulate_town(replace(ENERGY, transformers=9, homes=(28, 36), days=7, interval_minutes=60), 0)
    result = voltprint.identify(town.readings.drop(columns=columns), town.records)
    rows = result.assignments.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true"))
    right = (rows.transformer == rows.transformer_true) & (rows.phase == rows.phase_true)
    assert result.run["parts"]["count"] > 1
    assert right[rows.status != "uncertain"].all()
    assert right.mean() > 0.93
    assert result.transformers.customers.sum() == town.truth.meter.nunique()
