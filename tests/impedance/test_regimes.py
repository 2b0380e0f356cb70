from dataclasses import fields, replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from voltprint.impedance.mv_calibration import calibrate_feeder
from voltprint.impedance.mv_model import Conditions, Model, Taps
from voltprint.impedance.regime_test import find_regimes
from voltprint.impedance.regimes import peak_hours, workdays
from voltprint.preprocess.cleaning import clean_measurements
from voltprint.simulate import FeederSpec, simulate_feeder


@pytest.fixture(scope="module")
def case():
    return simulate_feeder(FeederSpec(transformers=4, days=21, interval_minutes=30), seed=0)


def readings(case, rise, seed=0):
    """The books' voltages with R higher by `rise` in peak hours, and errors that last; and which times are peak."""
    feeder, measurements = case.feeder, clean_measurements(case.feeder, case.measurements)
    peak = peak_hours(measurements.times, np.nansum(measurements.power_va[0, 1:], axis=0))[measurements.times.hour]
    random = np.random.default_rng(seed)
    source_v = 10_300 + 30 * random.normal(size=len(peak))
    voltage = Conditions(feeder, measurements).read(
        Model.booked(feeder), Taps(feeder.tap_percent), source_v, warmer=rise * peak
    )
    noise = random.normal(size=voltage.voltage_v.shape)
    noise += np.repeat(random.normal(size=noise.shape), 8, axis=1)[:, : len(peak)]
    return replace(measurements, voltage_v=voltage.voltage_v * (1 + 1e-4 * noise)), peak


def regimes_of(case, measurements):
    return find_regimes(case.feeder, measurements, (), Taps(case.feeder.tap_percent))


@pytest.fixture(scope="module")
def found(case):
    measurements, peak = readings(case, 0.2)
    return regimes_of(case, measurements), measurements, peak


def test_clusters_with_the_same_parameters_are_merged(case):
    results = [regimes_of(case, readings(case, 0, seed)[0]) for seed in range(10)]
    assert all(len(regimes.centres) > 1 for regimes in results)
    assert sum(regimes.count == 1 for regimes in results) >= 9


def test_clusters_with_different_resistance_are_kept_apart(found):
    regimes, measurements, peak = found
    table = regimes.describe(measurements, ())
    assert sorted(table["peak_share"]) == [0, 1]
    assert table["samples"].sum() == len(peak)
    assert table["clusters"].sum() == len(regimes.centres)
    assert table["mean_p_kw"].idxmax() == table["peak_share"].idxmax()


def test_the_default_method_takes_regimes_that_predict_better(case, found):
    fitted = calibrate_feeder(case.feeder, found[1])
    assert fitted.diagnostics["resistance_follows"] == "regimes"
    assert fitted.regimes.project(found[1], ()).shape[1] == 2


def test_a_source_meter_is_not_needed(case, found):
    _, measurements, _ = found
    voltage, power = measurements.voltage_v.copy(), measurements.power_va.copy()
    voltage[0] = power[:, 0] = np.nan
    assert regimes_of(case, replace(measurements, voltage_v=voltage, power_va=power)).count == 2


def test_rows_after_the_primaries_change_nothing(case, found):
    regimes, measurements, _ = found
    rows = np.r_[np.arange(len(measurements.meter)), 1]
    more = replace(measurements, meter=measurements.meter[rows], power_va=measurements.power_va[:, rows])
    more = replace(more, voltage_v=measurements.voltage_v[rows])
    pd.testing.assert_frame_equal(regimes_of(case, more).describe(more, ()), regimes.describe(measurements, ()))


def test_new_months_with_gaps_are_assigned(found):
    regimes, measurements, _ = found
    voltage, power = measurements.voltage_v.copy(), measurements.power_va.copy()
    voltage[1:] = power[:, :2] = power[..., ::5] = np.nan
    times = measurements.times + pd.Timedelta(weeks=20)
    later = replace(measurements, times=times, voltage_v=voltage, power_va=power)
    assert list(regimes.assign(later, ())) == list(regimes.assign(measurements, ()))
    assert np.isfinite(regimes.project(later, ())).all()


def test_the_projection_leads_with_the_widest_component(found):
    regimes, measurements, peak = found
    points = regimes.project(measurements, ())
    assert points.shape == (len(peak), 2)
    assert points[:, 0].std() > points[:, 1].std() > 0


def test_regimes_hold_only_numbers(found):
    assert all(getattr(found[0], field.name).dtype.kind in "fi" for field in fields(found[0]))


@pytest.mark.parametrize("samples", [1, 5, 100])
def test_a_short_record_is_one_set(case, found, samples):
    short = found[1].at(slice(samples))
    regimes = regimes_of(case, short)
    assert regimes.count == 1
    assert list(regimes.describe(short, ())["samples"]) == [samples]


def test_weekends_and_holidays_are_not_workdays():
    times = pd.date_range("2025-05-01 23:30", periods=5, freq="D", tz="Europe/Madrid")
    assert list(workdays(times, [date(2025, 5, 1)])) == [False, True, False, False, True]
