from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from voltprint.impedance.mv_model import predict
from voltprint.impedance.regime_test import find_clusters
from voltprint.papers.parameters.calibration import calibrate_as_published
from voltprint.preprocess.cleaning import clean_measurements
from voltprint.simulate import FeederSpec, simulate_feeder

SPEC = FeederSpec(transformers=3, days=8, future_days=1, interval_minutes=30, primary_meters=True)


@cache
def feeder_case(**changes):
    case = simulate_feeder(replace(SPEC, **changes), seed=0)
    return replace(case, measurements=clean_measurements(case.feeder, case.measurements))


@cache
def solved(method):
    return calibrate_as_published(feeder_case().feeder, feeder_case().measurements, method=method)


def later_error(case, fitted):
    return 1e4 * np.nanmean(np.abs(predict(case.feeder, fitted, case.future)[1:] / case.true_future_v[1:] - 1))


@pytest.mark.parametrize("method", ["ls", "mcmc", "smbo"])
def test_each_solver_finds_the_parameters_and_later_voltages(method):
    case, fitted = feeder_case(), solved(method)
    found, true, own = fitted.estimates, case.true_impedance, slice(case.feeder.lines, None)
    assert (np.median(np.abs(found.value[:, own] / true[:, own] - 1), axis=1) < [0.08, 0.03, 0.08, 0.03]).all()
    assert np.mean(((found.low <= true) & (true <= found.high))[true > 0]) >= 0.75
    assert list(fitted.taps.last) == list(case.true_tap_percent)
    assert later_error(case, fitted) < 5


@pytest.mark.parametrize("method", ["mcmc", "smbo"])
def test_the_solvers_agree_with_least_squares(method):
    reference = solved("ls").estimates
    assert (np.abs(solved(method).estimates.value - reference.value) <= 0.25 * (reference.high - reference.low)).all()


def test_the_chains_mix():
    diagnostics = solved("mcmc").diagnostics
    assert diagnostics["r_hat"] < 1.05
    assert diagnostics["ess"] > 100


def test_the_same_input_gives_the_same_output():
    again = calibrate_as_published(feeder_case().feeder, feeder_case().measurements, method="smbo")
    assert np.array_equal(again.estimates.value, solved("smbo").estimates.value)
    assert np.array_equal(again.estimates.low, solved("smbo").estimates.low)


def test_a_transformer_with_no_meter_keeps_its_booked_values():
    case = feeder_case(primary_meters=False, unmetered=1, transformers=5)
    fitted = calibrate_as_published(case.feeder, case.measurements, method="ls")
    unseen = case.feeder.lines + np.flatnonzero(case.measurements.meter[case.feeder.heads] == "")
    assert not fitted.estimates.informed[:, unseen].any()
    assert np.array_equal(fitted.estimates.value[:, unseen], case.feeder.booked[:, unseen])
    assert later_error(case, fitted) < 8


def test_an_update_comes_close_to_one_fit_of_all_the_readings():
    case, whole = feeder_case(), solved("ls").estimates
    first = calibrate_as_published(case.feeder, case.measurements.at(slice(300)), method="ls")
    rest = case.measurements.at(slice(300, None))
    updated = calibrate_as_published(case.feeder, rest, method="ls", earlier=first).estimates
    alone = calibrate_as_published(case.feeder, rest, method="ls").estimates
    assert (np.abs(updated.value - whole.value) <= 0.5 * (whole.high - whole.low)).all()
    real = case.feeder.booked > 0
    assert np.mean((updated.high - updated.low)[real] / (alone.high - alone.low)[real]) < 0.9


def test_each_set_gets_a_model_and_keeps_it_through_an_update_that_misses_it():
    case = feeder_case(days=21)
    peak = find_clusters(case.measurements, ()).peaks[case.measurements.times.hour]
    loading = np.nan_to_num(case.measurements.power_va[0, case.feeder.heads]) / (1e3 * case.feeder.kva[:, None])
    voltage = case.measurements.voltage_v.copy()
    voltage[case.feeder.heads] *= 1 - 5e-3 * peak * loading  # As if R were higher in peak hours.
    measurements = replace(case.measurements, voltage_v=voltage)
    fitted = calibrate_as_published(case.feeder, measurements, method="ls", regimes=True)
    assert len(fitted.models) == fitted.regimes.count > 1
    each = np.array([model.impedance[0, case.feeder.lines :] for model in fitted.models])
    whole = fitted.estimates.value[0, case.feeder.lines :]
    assert ((each.min(axis=0) < whole) & (whole < each.max(axis=0))).all()

    only_first = measurements.at(fitted.regimes.assign(measurements, ()) == 0)
    updated = calibrate_as_published(case.feeder, only_first, method="ls", earlier=fitted)
    assert updated.models[1].impedance == pytest.approx(fitted.models[1].impedance, rel=0.01)


def test_an_unknown_method_is_named():
    with pytest.raises(ValueError, match="newton"):
        calibrate_as_published(feeder_case().feeder, feeder_case().measurements, method="newton")
