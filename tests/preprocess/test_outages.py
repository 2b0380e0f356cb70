"""Means that include a power cut cost those readings, and no others."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from voltprint.model.faults import Kind, RepairLog
from voltprint.model.readings import Readings
from voltprint.preprocess.values import mend_values

METERS, TIMES = 30, 600
ONE, TRANSFORMER, AREA = slice(4, 5), slice(10, 20), slice(None)


@pytest.fixture
def readings():
    rng = np.random.default_rng(0)
    voltage = 232 + rng.normal(0, 0.3, TIMES) + rng.normal(0, 0.3, (METERS, TIMES))
    meter, channel = np.array([f"m{k:02}" for k in range(METERS)], object), np.full(METERS, "", object)
    return Readings(pd.date_range("2025-03-01", periods=TIMES, freq="15min"), meter, channel, voltage.astype("float32"))


def left_out(readings):
    """The times that lose a reading on each row, and the kinds of fault."""
    log = RepairLog(readings)
    mend_values(log)
    lost = np.argwhere(np.isnan(log.voltage) & ~np.isnan(readings.voltage))
    return set(map(tuple, lost.tolist())), {fault.kind for fault in log.faults}


def cells(rows, steps):
    return {(row, step) for row in range(METERS)[rows] for step in steps}


@pytest.mark.parametrize("rows", [ONE, TRANSFORMER, AREA])
@pytest.mark.parametrize("share", [0.62, 0.9, 0.97])
class TestCuts:
    @pytest.mark.parametrize("during", [0, np.nan])
    def test_the_ends_of_a_long_cut(self, readings, rows, share, during):
        readings.voltage[rows, 100:106] *= np.float32([share, during, during, during, during, share])
        assert left_out(readings) == (cells(rows, range(100, 106) if during == 0 else [100, 105]), {Kind.OUTAGE})

    @pytest.mark.parametrize("steps", [[100], [100, 101], [0, 300, TIMES - 1]])
    def test_a_short_cut(self, readings, rows, share, steps):
        readings.voltage[rows, steps] *= share
        assert left_out(readings) == (cells(rows, steps), {Kind.OUTAGE})


def test_a_shared_cut_is_found_on_a_channel_whose_load_would_hide_it(readings):
    readings.voltage[10, 5::10] *= 0.96
    readings.voltage[TRANSFORMER, 100] *= 0.95
    assert left_out(readings)[0] == cells(TRANSFORMER, [100])


def test_dips_from_load_and_steps_of_a_regulator_stay(readings):
    readings.voltage[TRANSFORMER, 5::40] *= 0.95
    readings.voltage[12, 46] = np.nan
    readings.voltage[:, 200:260] *= 0.97
    readings.voltage[:, 400:403] *= 0.975
    assert left_out(readings) == (set(), set())


def test_a_rare_dip_stays_if_the_meter_s_own_power_explains_it(readings):
    power = np.ones_like(readings.voltage)
    readings.voltage[ONE, 100] *= 0.95
    power[ONE, 100] = 12
    assert left_out(replace(readings, p_kw=power)) == (set(), set())


def test_a_channel_that_also_jumps_up_has_spikes(readings):
    readings.voltage[ONE, [100, 300]] *= np.float32([0.85, 1.15])
    assert left_out(readings) == (cells(ONE, [100, 300]), {Kind.SPIKE})
