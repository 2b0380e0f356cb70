"""Meters and planted errors on an OpenDSS model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from voltprint import ErrorCode, InputError, NoteCode
from voltprint.io.network.opendss_model import read_opendss
from voltprint.io.readings.reader import read_samples
from voltprint.model.multiphase import Kind
from voltprint.simulate import MISBOOKED, ModelSpec, simulate_model, write_example_model

EXACT = ModelSpec(days=1, gain_error_percent=0, noise_v=0, resolution_v=0, gap_share=0)
SHORT = ModelSpec(days=0.125)


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    return write_example_model(tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="module")
def model(master):
    return read_opendss(master, [])


@pytest.fixture(scope="module")
def made(master):
    return simulate_model(master, replace(MISBOOKED, days=0.125, wrong_conductor_share=0.05), seed=1)


def misbooked(made):
    """For single-channel meters, the truth beside the records."""
    return made.truth[made.truth.channel == ""].merge(made.records, on="meter", suffixes=("", "_booked"))


def test_the_example(master, model):
    elements = model.multiphase.elements.values()
    assert len(model.multiphase.loads) == 148
    assert [one.name for one in elements if not one.closed] == ["Line.SW_Tie"]
    shapes = [(one.plate.phases, len(one.terminals)) for one in elements if one.kind is Kind.TRANSFORMER]
    assert shapes == [(3, 2)] * 8 + [(1, 2)] * 3 + [(1, 3)]
    assert {terminal.bus for one in elements for terminal in one.terminals} == set(model.multiphase.places)
    assert write_example_model(master.parent) == master
    with pytest.raises(InputError) as refusal:
        write_example_model(master.parent, seed=1)
    assert refusal.value.code is ErrorCode.WOULD_OVERWRITE


def test_exact_readings_fit_the_model_and_its_booked_loads(model):
    made = simulate_model(model, replace(EXACT, interval_minutes=5, source_wander_percent=0, tap_steps_per_day=0))
    volts, kw, kvar = (made.readings[name].to_numpy().reshape(-1, 288) for name in ("voltage", "p_kw", "q_kvar"))
    assert model.solve(1e3 * (kw + 1j * kvar)[:, ::48], np.ones(6)) == pytest.approx(volts[:, ::48], abs=0.01)
    booked_kw = [
        load.power_va.real / 1e3 / len(load.across) for load in model.multiphase.loads.values() for _ in load.across
    ]
    assert kw.mean(axis=1) == pytest.approx(EXACT.load_factor * np.array(booked_kw), rel=0.01)
    assert set(made.truth[made.truth.transformer.str.startswith("P")].phase) == {"B"}
    assert made.errors.empty
    assert made.booked is model


def test_errors_change_the_books_and_not_the_readings(model, made):
    pd.testing.assert_frame_equal(made.readings, simulate_model(model, SHORT, seed=1).readings)
    kinds = {"transformer", "phase", "lateral", "open point", "tap", "rating", "conductor", "length", "impedance"}
    assert set(made.errors.kind) == kinds
    both = misbooked(made)
    moved = set(made.errors.subject[made.errors.kind == "transformer"])
    assert {f"Load.{meter}" for meter in both.meter[both.transformer != both.transformer_booked]} == moved
    opened = [name for name, one in made.booked.multiphase.elements.items() if not one.closed]
    assert len(opened) == 1
    assert opened != ["Line.SW_Tie"]
    parts = sum(len(load.across) for load in model.multiphase.loads.values())
    assert made.booked.solve(np.full((parts, 1), 500 + 0j), np.ones(1)) == pytest.approx(240, rel=0.1)


def test_a_lateral_moves_as_a_whole(model):
    both = misbooked(simulate_model(model, replace(SHORT, wrong_laterals=1)))
    assert ((both.phase != both.phase_booked) == both.transformer.str.startswith("P")).all()
    assert both.phase_booked[both.transformer.str.startswith("P")].nunique() == 1


def test_what_is_saved_can_be_read(made, tmp_path):
    assert read_opendss(made.save(tmp_path), []).contents() == made.booked.contents()
    read_samples([tmp_path / "readings.csv"], [])
    with pytest.raises(InputError) as refusal:
        made.save(tmp_path)
    assert refusal.value.code is ErrorCode.WOULD_OVERWRITE


def test_generators_deltas_and_loads_with_no_supply(tmp_path):
    (tmp_path / "m.dss").write_text(
        "New Circuit.c bus1=a basekv=0.4\nNew Load.H bus1=a kv=0.4 conn=delta\nNew Load.Cut bus1=z kv=0.4\n"
        "New Generator.H bus1=a.2 phases=1 kv=0.23 kw=3\n",
        "utf-8",
    )
    made = simulate_model(tmp_path / "m.dss", replace(EXACT, interval_minutes=5))
    assert made.truth[["meter", "channel", "phase"]].to_numpy().tolist() == [
        *(["Load.H", "L1-L2", "AB"], ["Load.H", "L2-L3", "BC"], ["Load.H", "L3-L1", "CA"], ["Generator.H", "", "B"])
    ]
    assert made.readings.p_kw[made.readings.meter == "Generator.H"].agg(["min", "max"]).tolist() == [-3, 0]
    assert [note.code for note in made.notes] == [NoteCode.LEFT_OUT]


@pytest.mark.parametrize("field", [{"wrong_laterals": 2}, {"moved_open_points": 2}, {"interval_minutes": 7}])
def test_a_spec_that_cannot_be_met(model, field):
    with pytest.raises(InputError, match=next(iter(field))) as refusal:
        simulate_model(model, replace(SHORT, **field))
    assert refusal.value.code is ErrorCode.BAD_OPTION
