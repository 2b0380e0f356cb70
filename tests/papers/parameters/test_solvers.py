from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from voltprint.impedance.mv_model import predict
from voltprint.impedance.regime_test import find_clusters
from voltprint.model.notes import ErrorCode, InputError
from voltprint.papers.parameters.calibration import calibrate_as_published
from voltprint.papers.parameters.objective import BusVoltage, Route
from voltprint.papers.parameters.solvers import least_squares, mcmc, smbo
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
    errors = np.median(np.abs(found.value[:, own] / true[:, own] - 1), axis=1)
    assert (errors < (2 if method == "smbo" else 1) * np.array([0.08, 0.04, 0.08, 0.03])).all()
    assert np.mean(((found.low <= true) & (true <= found.high))[true > 0]) >= 0.75
    assert list(fitted.taps.last) == list(case.true_tap_percent)
    assert later_error(case, fitted) < 5


@pytest.mark.parametrize("method", ["mcmc", "smbo"])
def test_the_solvers_agree_with_least_squares(method):
    reference = solved("ls").estimates
    found = solved(method).estimates
    both = found.informed & reference.informed
    assert (np.abs(found.value - reference.value) <= 0.5 * (found.high - found.low))[both].all()


def test_the_distance_that_a_search_leaves_is_reported():
    assert solved("smbo").diagnostics["misfit_left"] > solved("ls").diagnostics["misfit_left"]


def test_the_chains_mix():
    diagnostics = solved("mcmc").diagnostics
    assert diagnostics["r_hat"] < 1.05
    assert diagnostics["ess"] > 100


def one_line(noise_v):
    """Equation 9 for a line of 2 + 3j ohms that is booked as 1 + 4j."""
    random = np.random.default_rng(0)
    power, far_v = random.uniform(0, 1e6, (2, 200)), random.normal(1e4, 50, (1, 200))
    near_v = np.abs(far_v + (2 + 3j) * (power[0] - 1j * power[1]) / far_v) + random.normal(0, noise_v, 200)
    return BusVoltage((Route(near_v), Route(far_v).through(0, power, np.outer([1, 4], np.ones(200)))))


def test_least_squares_solves_equation_9_whatever_a_meters_gain():
    near, far = one_line(0).routes
    objective = BusVoltage((Route(1.01 * near.voltage), far))
    assert least_squares(objective, None).factors == pytest.approx([2, 0.75], rel=1e-5)


def test_the_draws_have_the_spread_of_linear_regression():
    objective = one_line(20)
    found = mcmc(objective, np.random.default_rng(0))
    expected = 20 / np.sqrt(200) / (np.array([1, 4]) * 1e6 / np.sqrt(12) / 1e4)
    assert found.deviation == pytest.approx(expected, rel=0.25)
    assert (np.abs(found.factors - least_squares(objective, None).factors) < 0.3 * expected).all()


def test_smbo_needs_only_the_objectives_values_and_repeats_itself():
    class Bowl:
        unknowns = 1

        def __call__(self, factors):
            return (factors[:, 0] - 3) ** 2

    first, again = (smbo(Bowl(), np.random.default_rng(0)).factors for _ in range(2))
    assert first == again == pytest.approx(3, rel=0.05)


def test_a_value_seen_only_in_a_sum_is_not_informed():
    case = feeder_case(primary_meters=False, transformers=5)
    feeder, found = case.feeder, calibrate_as_published(case.feeder, case.measurements, method="ls").estimates
    spurs = np.flatnonzero(feeder.path[feeder.lines :, : feeder.lines].sum(axis=0) == 1)
    assert len(spurs)
    assert not found.informed[:, spurs].any()
    assert not found.informed[2:].any()
    assert found.informed[1, feeder.lines :].mean() > 0.5


def test_a_tap_change_is_dated():
    case = feeder_case()
    voltage = case.measurements.voltage_v.copy()
    voltage[2, 200:] *= (100 + case.true_tap_percent[1]) / (102.5 + case.true_tap_percent[1])
    taps = calibrate_as_published(case.feeder, replace(case.measurements, voltage_v=voltage), method="ls").taps
    [change] = taps.changes
    assert (change.transformer, change.at) == (1, case.measurements.times[200])
    assert change.percent == case.true_tap_percent[1] + 2.5


@pytest.mark.parametrize("silent", [slice(0), slice(1), slice(1, 4), slice(4, None)])
@pytest.mark.parametrize("times", [5, 100])
def test_missing_meters_and_short_records_give_finite_values(silent, times):
    case = feeder_case()
    measurements = case.measurements.at(np.arange(times))
    measurements.voltage_v[silent] = measurements.power_va[:, silent] = np.nan
    fitted = calibrate_as_published(case.feeder, measurements, method="ls")
    assert np.isfinite([fitted.estimates.low, fitted.estimates.high, fitted.models[0].impedance]).all()
    assert times > 5 or not fitted.estimates.informed.any()


def test_a_ring_is_refused():
    case = feeder_case()
    with pytest.raises(InputError, match="use method 'auto'") as refused:
        calibrate_as_published(replace(case.feeder, rings={0: -1}), case.measurements, method="ls")
    assert refused.value.code == ErrorCode.BAD_NETWORK


def test_a_transformer_with_no_meter_keeps_its_booked_values():
    case = feeder_case(primary_meters=False, unmetered=1, transformers=5)
    fitted = calibrate_as_published(case.feeder, case.measurements, method="ls")
    unseen = case.feeder.lines + np.flatnonzero(case.measurements.meter[case.feeder.heads] == "")
    assert not fitted.estimates.informed[:, unseen].any()
    assert np.array_equal(fitted.estimates.value[:, unseen], case.feeder.at_taps(fitted.taps.last)[:, unseen])
    assert later_error(case, fitted) < 8


def test_an_update_comes_close_to_one_fit_of_all_the_readings():
    case, whole = feeder_case(), solved("ls").estimates
    first = calibrate_as_published(case.feeder, case.measurements.at(slice(300)), method="ls")
    rest = case.measurements.at(slice(300, None))
    updated = calibrate_as_published(case.feeder, rest, method="ls", earlier=first).estimates
    alone = calibrate_as_published(case.feeder, rest, method="ls").estimates
    assert (np.abs(updated.value - whole.value) <= 0.5 * (whole.high - whole.low)).all()
    both = alone.informed
    assert np.mean((updated.high - updated.low)[both] / (alone.high - alone.low)[both]) < 0.9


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
    whole = fitted.estimates.value[0, case.feeder.lines :] / (1 + fitted.taps.last / 100) ** 2
    assert ((each.min(axis=0) < whole) & (whole < each.max(axis=0))).all()

    only_first = measurements.at(fitted.regimes.assign(measurements, ()) == 0)
    updated = calibrate_as_published(case.feeder, only_first, method="ls", earlier=fitted)
    assert np.array_equal(updated.models[1].impedance, fitted.models[1].impedance)


def test_an_unknown_method_is_named():
    with pytest.raises(ValueError, match="newton"):
        calibrate_as_published(feeder_case().feeder, feeder_case().measurements, method="newton")
