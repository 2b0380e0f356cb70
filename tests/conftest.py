import pytest
from hypothesis import settings

import voltprint
from voltprint.cli import main
from voltprint.simulate import TownSpec, simulate_town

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
