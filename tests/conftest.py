import gc
import os
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

import voltprint
from voltprint.cli import main
from voltprint.model.network import Feeder
from voltprint.simulate import MISBOOKED, TownSpec, simulate_model, simulate_town, write_example_model
from voltprint.simulate.feeder import solve_feeder

# Optimising the tests' small networks takes longer than training them. JAX reads this when it is first imported.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# There is a worker for each core, and the workers inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# With so many libraries loaded, each collection has millions of objects to go through.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def small_town():
    return simulate_town(TownSpec(transformers=2, homes=(10, 14), days=2, three_phase_share=0.2), seed=1)


@pytest.fixture(scope="session")
def judged():
    """Gives a result's assignments beside its town's truth, with whether each is ``right``."""

    def judge(result, town):
        rows = result.assignments.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true"))
        return rows.assign(right=(rows.transformer == rows.transformer_true) & (rows.phase == rows.phase_true))

    return judge


@pytest.fixture(scope="session")
def identified(judged):
    """Simulates and identifies a town. Gives it, the result, and the assignments with whether each is ``right``."""

    def run(spec):
        town = simulate_town(spec, 0)
        result = voltprint.identify(town.readings, town.records)
        return town, result, judged(result, town)

    return run


def _random_feeder(seed, lines, zero_share, times=4):
    """Any tree, with idle lines, shared buses, transformers at the source and power that flows both ways."""
    rng = np.random.default_rng(seed)
    units = rng.integers(1, 7)
    parent = np.r_[rng.integers(-1, np.arange(lines)), rng.integers(-1, lines, units)]
    impedance = np.zeros((4, lines + units))
    impedance[:2, :lines] = rng.uniform(0.05, 1, (2, lines)) * (rng.random(lines) >= zero_share)
    impedance[:, lines:] = np.array([[3], [10], [7e-6], [4e-5]]) * rng.uniform(0.5, 2, (4, units))
    nameplates = (np.full(units, value) for value in (400.0, 1e4, 400.0, 0.0, 2.5))
    feeder = Feeder(np.arange(lines + units).astype(str), parent, impedance, *nameplates)
    varying = np.repeat(impedance[..., None], times, axis=2)
    varying[0] *= rng.uniform(0.8, 1.2, varying.shape[1:])
    source_v, load_va = rng.uniform(9800, 10600, times), rng.uniform(-1e5, 3e5, (2, units, times))
    return feeder, varying, source_v, load_va, solve_feeder(feeder, impedance, varying[0], source_v, load_va)


@pytest.fixture(scope="session")
def random_feeder():
    """Gives a feeder, its impedances, source volts and loads over time, and power-grid-model's solution."""
    return _random_feeder


@pytest.fixture
def town_files(small_town, tmp_path, monkeypatch):
    """A working folder that holds readings.csv and meters.csv."""
    monkeypatch.chdir(tmp_path)
    small_town.readings.to_csv("readings.csv", index=False)
    small_town.records.to_csv("meters.csv", index=False)
    return tmp_path


@pytest.fixture
def command(capsys):
    """Runs the command line, and gives its exit status, output and errors."""

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return (stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def corrected_example(tmp_path_factory):
    """The example model with planted errors: its ``master``, its ``result``, and the ``later`` readings of one day."""
    folder = tmp_path_factory.mktemp("example")
    made = simulate_model(write_example_model(folder / "true"), replace(MISBOOKED, days=4), seed=1)
    master, times = made.save(folder / "input"), made.readings.timestamp
    later = times > times.max() - np.timedelta64(1, "D")
    result = voltprint.correct(made.readings[~later], network=master)
    return SimpleNamespace(master=master, result=result, later=made.readings[later])
