"""The default calibration on simulated feeders."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.impedance.mv_calibration import calibrate_feeder
from voltprint.impedance.mv_model import predict
from voltprint.preprocess.cleaning import clean_measurements
from voltprint.simulate import MV_DEMO, FeederSpec, simulate_feeder

SMALL = FeederSpec(transformers=6, days=8, future_days=2)


@cache
def solved(spec=SMALL, seed=0):
    case = simulate_feeder(spec, seed)
    case = replace(case, measurements=clean_measurements(case.feeder, case.measurements))
    return case, calibrate_feeder(case.feeder, case.measurements, case.holidays)


def later_error_v(case, fitted):
    """In 10 kV. The noise of the source's own meter is 2.4 of it."""
    return 1e4 * np.nanmean(np.abs(predict(case.feeder, fitted, case.future, case.holidays) / case.true_future_v - 1))


def held(case, fitted):
    true = case.true_impedance
    return ((fitted.estimates.low <= true) & (true <= fitted.estimates.high))[true > 0]


def log_error(case, values):
    real = case.true_impedance > 0
    return np.abs(np.log(values[real] / case.true_impedance[real])).mean()


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param(SMALL, id="heads only"),
        pytest.param(replace(SMALL, primary_meters=True), id="primaries"),
        pytest.param(replace(SMALL, unmetered=2), id="unmetered"),
        pytest.param(replace(SMALL, gap_share=0.1, spike_share=0.02, zero_share=0.02), id="dirty"),
        pytest.param(replace(SMALL, days=2), id="two days"),
        pytest.param(replace(SMALL, transformers=1), id="one transformer"),
    ],
)
def test_beats_the_books_and_predicts_later_days(spec):
    case, fitted = solved(spec)
    metered = case.measurements.meter[case.feeder.heads] != ""
    assert log_error(case, fitted.estimates.value) < log_error(case, case.feeder.booked)
    assert later_error_v(case, fitted) < 7
    np.testing.assert_array_equal(fitted.taps.last[metered], case.true_tap_percent[metered])
    assert not fitted.taps.changes


def test_intervals_hold_nine_times_in_ten():
    assert 0.83 < np.concatenate([held(*solved(SMALL, seed)) for seed in range(6)]).mean() < 0.97


def test_needs_no_meter_on_the_hv_side():
    case, fitted = solved(replace(SMALL, source_meter=False))
    own = slice(case.feeder.lines, None)
    assert np.median(np.abs(fitted.estimates.value[1, own] / case.true_impedance[1, own] - 1)) < 0.04
    assert held(case, fitted).mean() > 0.75


def test_what_no_meter_sees_stays_as_booked():
    case, fitted = solved(replace(SMALL, unmetered=2))
    unseen = case.feeder.lines + np.flatnonzero(case.measurements.meter[case.feeder.heads] == "")
    assert not fitted.estimates.informed[:, unseen].any()
    np.testing.assert_array_equal(fitted.estimates.value[:, unseen], case.feeder.booked[:, unseen])


def test_finds_the_wrong_records_and_dates_the_tap_change():
    case, fitted = solved(MV_DEMO)
    suspect = case.feeder.name[(fitted.estimates.far_off[:2] > 0.7).any(axis=0)]
    assert set(suspect) == set(case.truth.element[case.truth.gross_error])
    (change,) = fitted.taps.changes
    true = case.truth.dropna(subset="changed_at").iloc[0]
    assert case.feeder.name[case.feeder.lines + change.transformer] == true.element
    assert abs(change.at - pd.Timestamp(true.changed_at)) <= pd.Timedelta(minutes=30)


def test_an_update_comes_to_what_one_fit_of_everything_does():
    case, whole = solved()
    half = len(case.measurements.times) // 2
    first = calibrate_feeder(case.feeder, case.measurements.at(slice(half)))
    updated = calibrate_feeder(case.feeder, case.measurements.at(slice(half, None)), earlier=first).estimates
    width = whole.estimates.high - whole.estimates.low
    assert (np.abs(updated.value - whole.estimates.value) <= 0.4 * width).all()
    narrow = whole.estimates.informed
    assert np.median((updated.high - updated.low)[narrow] / (first.estimates.high - first.estimates.low)[narrow]) < 0.95


def test_regimes_can_be_asked_for():
    case, _ = solved()
    fitted = calibrate_feeder(case.feeder, case.measurements, case.holidays, regimes=True)
    assert len(fitted.models) == fitted.regimes.count
    assert later_error_v(case, fitted) < 7


@settings(max_examples=4)
@given(meter=st.integers(0, 6), seed=st.integers(0, 99), factor=st.sampled_from([0, 3]))
def test_a_few_wild_powers_do_no_harm(meter, seed, factor):
    case, clean = solved()
    power = case.measurements.power_va.copy()
    power[:, meter, np.random.default_rng(seed).choice(power.shape[2], 6)] *= factor
    found = calibrate_feeder(case.feeder, replace(case.measurements, power_va=power), regimes=False).estimates
    assert (np.abs(found.value - clean.estimates.value) <= 0.3 * (clean.estimates.high - clean.estimates.low)).all()
