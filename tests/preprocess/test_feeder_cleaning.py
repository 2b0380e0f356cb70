"""The cleaning that ``calibrate`` and ``predict`` share with ``identify``."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import voltprint
from voltprint.model.faults import Kind
from voltprint.model.notes import NoteCode
from voltprint.model.readings import Readings
from voltprint.preprocess.cleaning import clean_feeder
from voltprint.simulate import FeederSpec, simulate_feeder

SPEC = FeederSpec(transformers=3, days=4, future_days=2, gap_share=0, spike_share=0, zero_share=0)


@pytest.fixture(scope="module")
def case():
    return simulate_feeder(SPEC, seed=0)


@pytest.fixture
def readings(case):
    """The source's row, and then the three heads'."""
    own = case.measurements
    blank = np.full(len(own.meter), "", object)
    return Readings(own.times, own.meter, blank, own.voltage_v, *own.power_va / 1e3).take(np.arange(4))


def cleaned(case, readings):
    mended, faults = clean_feeder(readings, case.feeder, case.measurements.meter)
    return mended, [(list(readings.meter).index(fault.meter), fault.kind) for fault in faults]


@pytest.mark.parametrize("source_over_head", [10, 25, 100])
def test_levels_and_tap_steps_are_left_alone(case, readings, source_over_head):
    readings.voltage[0] *= source_over_head * 400 / readings.voltage[0].mean()
    readings.voltage[1, 100:] *= 1.075
    readings.voltage[2, 200:300] *= 0.95
    mended, faults = cleaned(case, readings)
    assert not faults
    np.testing.assert_array_equal(mended.voltage, readings.voltage)


def test_the_reading_between_a_tap_step_and_a_zero_is_kept(case, readings):
    readings.voltage[1, 100:] *= 0.95
    readings.voltage[1, 101] = 0
    assert np.argwhere(np.isnan(cleaned(case, readings)[0].voltage)).tolist() == [[1, 101]]


def test_a_flat_source_is_kept_and_moves_no_clock(case, readings):
    readings.voltage[:] *= 10_000 / readings.voltage[0]
    assert not cleaned(case, readings)[1]


def test_spikes_silence_and_impossible_powers_are_left_out(case, readings):
    readings.voltage[1, 50] *= 1.2
    readings.voltage[2, 60] = readings.p_kw[2, 60] = readings.q_kvar[2, 60] = 0
    readings.p_kw[3, 70] = 4e6
    mended, faults = cleaned(case, readings)
    assert sorted(faults) == [(1, Kind.SPIKE), (2, Kind.OUTAGE), (3, Kind.POWER_SPIKE)]
    assert np.argwhere(np.isnan(mended.voltage)).tolist() == [[1, 50], [2, 60]]
    assert np.argwhere(np.isnan(mended.p_kw)).tolist() == [[2, 60], [3, 70]]


def test_a_clock_moves_the_total_power_with_the_phases_voltages(case, readings):
    split = readings.take(np.array([0, 1, 2, 3, 3, 3, 3]))
    split = replace(split, channel=np.array(["", "", "", "", "L1", "L2", "L3"], object))
    split.voltage[3] = split.p_kw[4:] = split.q_kvar[4:] = np.nan
    for values in (split.voltage, split.p_kw, split.q_kvar):
        values[3:] = np.roll(values[3:], 4, axis=1)
    mended, faults = cleaned(case, split)
    assert set(faults) == {(3, Kind.CLOCK)}
    np.testing.assert_array_equal(mended.p_kw[3, :-4], readings.p_kw[3, :-4])


def test_calibrate_and_predict_tell_of_a_late_clock(case):
    late, head = case.readings.copy(), case.measurements.meter[1]
    late.loc[late.meter == head, "timestamp"] += pd.Timedelta(hours=1)
    calibration = voltprint.calibrate(late, case.records, (case.lines, case.transformers))
    for notes in (calibration.notes, voltprint.predict(calibration, late).notes):
        [note] = [note for note in notes if "clock" in note]
        assert note.code == NoteCode.CONVERTED
        assert head in note
        assert "60 minutes earlier" in note
