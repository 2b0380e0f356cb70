"""Faults in the power are mended or left out, and sound power is never touched."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint import InputError
from voltprint.io.readings.reader import read_samples
from voltprint.io.records import read_records
from voltprint.model.faults import Kind
from voltprint.model.readings import Readings
from voltprint.preprocess.cleaning import clean, mend_feeder
from voltprint.preprocess.time_grid import on_time_grid
from voltprint.simulate import FeederSpec, TownSpec, simulate_feeder, simulate_town

TOWN = TownSpec(
    transformers=3,
    homes=(15, 25),
    days=6,
    reports_power=True,
    pv_share=0.3,
    three_phase_share=0.2,
    wrong_transformer_share=0,
    thefts=1,
    bad_joints=1,
)
FEEDER = FeederSpec(transformers=5, days=6, gap_share=0, spike_share=0, zero_share=0, gross_error_share=0)


@pytest.fixture(scope="module")
def town():
    made = simulate_town(TOWN, 3)
    readings = on_time_grid(read_samples([made.readings], []), [])
    return readings, read_records(made.records, []).of(readings.keys)


@pytest.fixture(scope="module")
def case():
    return simulate_feeder(FEEDER, seed=1)


@pytest.fixture
def feeder(case):
    """The source's row, and then the heads'."""
    own = case.measurements
    blank = np.full(len(own.meter), "", object)
    return Readings(own.times, own.meter, blank, own.voltage_v, *own.power_va / 1e3).take(np.arange(6))


def planted(readings, rows=slice(None), p=1.0, q=None, late=0):
    faulty = readings.take(np.arange(len(readings.meter)))
    for power, factor in ((faulty.p_kw, p), (faulty.q_kvar, p if q is None else q)):
        power[rows] = np.roll(power[rows] * factor, late, axis=-1)
    return faulty


def mend(case, readings, earlier=None):
    return mend_feeder(readings, case.feeder, case.measurements.meter, earlier)


def of_power(faults):
    return [fault for fault in faults if "power" in fault.kind]


def assert_same_power(found, true):
    for one, other in ((found.p_kw, true.p_kw), (found.q_kvar, true.q_kvar)):
        np.testing.assert_allclose(one[:, 12:-12], other[:, 12:-12], rtol=1e-4, atol=1e-6)


def busiest(town, role):
    readings, booked = town
    return np.argmax(np.nanstd(np.diff(readings.p_kw), axis=1) * (booked.role == role).to_numpy())


def test_generation_theft_and_a_bad_joint_are_no_faults_of_the_power(town):
    mended, faults = clean(*town)
    assert not of_power(faults)
    assert_same_power(mended, town[0])


@pytest.mark.parametrize("named", [True, False])
def test_voltages_between_phases_reverse_no_reactive_power(named):
    spec = replace(TOWN, transformers=2, delta_share=1, three_phase_share=0.8, names_line_channels=named, bad_joints=0)
    made = simulate_town(spec, 1)
    readings = on_time_grid(read_samples([made.readings], []), [])
    assert not of_power(clean(readings, read_records(made.records, []).of(readings.keys))[1])


@pytest.mark.parametrize(
    "fault", [{"p": -1}, {"p": -1, "q": 1}, {"q": -1}, {"p": 1000}, {"p": 250}, {"late": 4}, {"late": -1}], ids=str
)
def test_a_fault_of_a_whole_town(town, fault):
    assert_same_power(clean(planted(town[0], **fault), town[1])[0], town[0])


@pytest.mark.parametrize("role", ["customer", "head"])
@pytest.mark.parametrize("fault", [{"p": -1}, {"p": 1 / 40}, {"p": 1000}], ids=str)
def test_a_fault_of_one_channel_is_mended_or_left_out(town, role, fault):
    row = busiest(town, role)
    mended, faults = clean(planted(town[0], row, **fault), town[1])
    assert {one.meter for one in of_power(faults)} == {town[0].meter[row]}
    kept = ~np.isnan(mended.p_kw).all(axis=1)
    assert kept[row] or fault["p"] > 0
    assert_same_power(mended.take(kept), town[0].take(kept))


def test_heads_in_kw_settle_customers_in_kwh(town):
    customers = (town[1].role == "customer").to_numpy()
    assert_same_power(clean(planted(town[0], customers, 1 / 4), town[1])[0], town[0])


@pytest.mark.parametrize("code", [65535, -9999, 3e38, 120])
def test_error_codes_are_left_out(town, code):
    faulty, row = planted(town[0]), busiest(town, "customer")
    faulty.p_kw[row, [50, 51, 300]] = code
    mended, faults = clean(faulty, town[1])
    assert [(fault.kind, fault.readings) for fault in of_power(faults)] == [(Kind.POWER_SPIKE, 3)]
    assert np.isnan(mended.p_kw[row, [50, 51, 300]]).all()


def test_a_peak_that_the_voltage_answers_is_kept(town):
    faulty, row = planted(town[0]), busiest(town, "customer")
    faulty.p_kw[row, 300] += 40
    faulty.voltage[row, 300] -= 20
    assert not of_power(clean(faulty, town[1])[1])


@settings(max_examples=25)
@given(
    rows=st.sampled_from([slice(None), *range(6)]),
    scale=st.sampled_from([1, 1000, 250, 1 / 40]),
    p=st.sampled_from([1, -1]),
    q=st.sampled_from([1, -1]),
)
def test_any_sign_and_scale_on_a_feeder_is_mended_or_left_out_or_refused(case, rows, scale, p, q):
    own = case.measurements
    true = Readings(own.times, own.meter, np.full(len(own.meter), "", object), own.voltage_v, *own.power_va / 1e3)
    true = true.take(np.arange(6))
    if rows == slice(None) and scale < 1:
        with pytest.raises(InputError, match="multiplier"):
            mend(case, planted(true, rows, scale * p, scale * q))
        return
    mended = mend(case, planted(true, rows, scale * p, scale * q))[0]
    kept = ~np.isnan(mended.p_kw).all(axis=1)
    assert kept.sum() >= 5 + (scale >= 1)
    assert_same_power(mended.take(kept), true.take(kept))


@pytest.mark.parametrize("rows", [slice(None), 0, 2], ids=str)
@pytest.mark.parametrize("fault", [{"p": 1 / 4}, {"late": 3}], ids=str)
def test_energy_as_power_and_late_power_on_a_feeder(case, feeder, rows, fault):
    assert_same_power(mend(case, planted(feeder, rows, **fault))[0], feeder)


@pytest.mark.parametrize("fault", [{"p": 1000, "q": 1}, {"q": 1000}], ids=str)
def test_p_and_q_in_different_units(case, feeder, town, fault):
    mended, _, repairs = mend(case, planted(feeder, **fault))
    assert_same_power(mended, feeder)
    assert_same_power(clean(planted(town[0], **fault), town[1])[0], town[0])
    for later in (planted(feeder, **fault), planted(feeder)):
        later.voltage[1:] = np.nan
        assert_same_power(mend(case, later, repairs)[0], feeder)


@pytest.mark.parametrize("row", [0, 3])
@pytest.mark.parametrize("factor", [-1, 1 / 40])
def test_one_phase_of_a_feeders_meter(case, feeder, row, factor):
    rows = np.sort(np.r_[np.arange(6), row, row])
    split = feeder.take(rows)
    split.channel[rows == row] = "L1", "L2", "L3"
    split = planted(split, rows == row, 1 / 3)
    assert_same_power(mend(case, planted(split, row + 1, factor))[0], split)


@pytest.mark.parametrize("times", [0.4, 2.5])
def test_a_transformer_of_another_size_than_its_books_is_no_fault(case, feeder, times):
    """Its drop is `times` the booked one."""
    ohm, volts = case.feeder.meter_ohm[:, 2], case.feeder.meter_nominal_v[2]
    feeder.voltage[2] -= (times - 1) * 1e3 * (ohm[0] * feeder.p_kw[2] + ohm[1] * feeder.q_kvar[2]) / volts
    assert not mend(case, feeder)[1]


def test_a_generator_and_hidden_load_are_no_faults(case, feeder):
    ohm, volts = case.feeder.meter_ohm[:, 2], case.feeder.meter_nominal_v[2]
    made = 3 * feeder.p_kw[2].mean() * np.random.default_rng(0).uniform(0.6, 1.4, len(feeder.times))
    feeder.p_kw[2] -= made
    feeder.voltage[2] += 1e3 * ohm[0] * made / volts
    feeder.p_kw[0] += feeder.p_kw[4] - made  # A second transformer runs beside the fourth, with no meter.
    assert not mend(case, feeder)[1]


@pytest.mark.parametrize("factor", [-1, 1 / 40])
def test_a_fault_that_starts_partway_costs_that_meters_power(case, feeder, factor):
    for power in (feeder.p_kw, feeder.q_kvar):
        power[2, 200:] *= factor
    assert [(fault.meter, fault.kind) for fault in mend(case, feeder)[1]] == [(feeder.meter[2], Kind.POWER_UNUSABLE)]


@pytest.mark.parametrize("still_there", [True, False])
@pytest.mark.parametrize("fault", [{"p": -1}, {"q": -1}, {"p": 1 / 40}], ids=str)
def test_a_repair_is_made_again_without_voltages_unless_the_fault_is_gone(case, feeder, fault, still_there):
    repairs = mend(case, planted(feeder, 2, **fault))[2]
    later = planted(feeder, 2, **fault) if still_there else planted(feeder)
    later.voltage[1:] = later.p_kw[0] = later.q_kvar[0] = np.nan
    mended, faults, _ = mend(case, later, repairs)
    assert bool(faults) == still_there
    assert_same_power(mended.take(np.arange(1, 6)), feeder.take(np.arange(1, 6)))


@pytest.mark.parametrize("still_there", [True, False])
def test_a_clock_is_moved_again_unless_the_balance_shows_that_it_is_right(case, feeder, still_there):
    late = planted(feeder, 2, late=4)
    late.voltage[2] = np.roll(late.voltage[2], 4)
    repairs = mend(case, late)[2]
    later = late if still_there else planted(feeder)
    later.voltage[1:] = np.nan
    assert_same_power(mend(case, later, repairs)[0], feeder)


@settings(max_examples=25)
@given(seed=st.integers(0, 999), count=st.integers(2, 80), reactive=st.booleans())
def test_short_and_patchy_readings_change_no_power(town, seed, count, reactive):
    rng, (readings, booked) = np.random.default_rng(seed), town
    rows = np.flatnonzero(rng.random(len(booked)) < rng.uniform(0.1, 1))
    arrays = {name: getattr(readings, name)[rows, :count] for name in ("voltage", "p_kw", "q_kvar")}
    for values in arrays.values():
        values[rng.random(len(rows)) < 0.2] = values[rng.random(values.shape) < 0.1] = np.nan
    arrays |= {} if reactive else {"q_kvar": None}
    part = replace(readings.take(rows), times=readings.times[:count], **arrays)
    assert not of_power(clean(part, booked.iloc[rows])[1])
