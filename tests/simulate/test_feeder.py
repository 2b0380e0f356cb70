"""The MV feeder simulator."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.model.notes import InputError
from voltprint.simulate import MV_DEMO, MV_FEEDER, MV_PAPER, MV_SEASONS, FeederSpec, simulate_feeder
from voltprint.simulate.feeder_load import draw_load_va

EXACT = FeederSpec(
    transformers=6,
    days=2,
    future_days=0.5,
    primary_meters=True,
    voltage_gain_error_percent=0,
    power_gain_error_percent=0,
    voltage_noise_percent=0,
    power_noise_percent=0,
    resolution_v=0,
    resolution_kw=0,
    gap_share=0,
    spike_share=0,
    zero_share=0,
)


def test_the_seed_decides_everything():
    first, again, other = (simulate_feeder(FeederSpec(days=1), seed) for seed in (1, 1, 2))
    for name in ("readings", "lines", "transformers", "future_readings", "truth"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(again, name))
        assert not getattr(first, name).equals(getattr(other, name))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), transformers=st.integers(1, 15), zero_share=st.floats(0, 1))
def test_true_values_yield_the_metered_losses(seed, transformers, zero_share):
    made = simulate_feeder(replace(EXACT, transformers=transformers, zero_impedance_share=zero_share), seed)
    feeder, voltage_v, power_va = made.feeder, made.measurements.voltage_v, made.measurements.power_va
    head_va, primary_va, primary_v = (
        power_va[:, feeder.heads],
        power_va[:, feeder.primaries],
        voltage_v[feeder.primaries],
    )
    head_v = voltage_v[feeder.heads] * (25 * (1 + made.true_tap_percent / 100))[:, None]
    series, shunt = made.true_impedance[:, feeder.lines :].reshape(2, 2, -1)
    losses = series * np.mean((head_va**2).sum(axis=0) / head_v**2, axis=1) + shunt * np.mean(primary_v**2, axis=1)
    np.testing.assert_allclose((primary_va - head_va).mean(axis=2), losses, rtol=1e-5)
    assert np.all(head_v < primary_v)
    assert np.all(primary_v < voltage_v[0])
    assert np.all(power_va[:, 0] > primary_va.sum(axis=1))


@pytest.mark.parametrize("seed", range(4))
def test_the_peak_drop_is_a_few_percent(seed):
    made = simulate_feeder(replace(EXACT, transformers=12), seed)
    voltage_v = made.measurements.voltage_v
    assert 0.02 < np.max(1 - voltage_v[made.feeder.primaries] / voltage_v[0]) < 0.05


def test_without_scatter_only_gross_errors_differ_from_the_books():
    no_scatter = {name: 0 for name in vars(EXACT) if "scatter" in name}
    spec = replace(EXACT, thermal=False, off_nominal_tap_share=0, gross_error_share=0.5, **no_scatter)
    truth = simulate_feeder(spec).truth
    np.testing.assert_array_equal(~np.isclose(truth.value, truth.booked, atol=0), truth.gross_error)
    gross = truth[truth.gross_error & (truth.parameter == "r_ohm")]
    ratio, is_line = gross.value / gross.booked, gross.element.str.startswith("L")
    assert set(ratio[is_line].round(6)) == {0.5, 2}
    assert (ratio[~is_line] < 0.6).sum() == 3


def test_a_tap_change_steps_the_lv_voltage_on_its_date():
    steady, changed = (simulate_feeder(replace(EXACT, tap_changes=count)) for count in (0, 1))
    [change] = changed.truth.dropna().itertuples()
    before = steady.truth.value[change.Index]
    ratio = (changed.readings.voltage / steady.readings.voltage).to_numpy()
    moved = (changed.readings.meter == f"{change.element}-head") & (changed.readings.timestamp >= change.changed_at)
    assert abs(change.value - before) == 2.5
    np.testing.assert_allclose(ratio, np.where(moved, (100 + before) / (100 + change.value), 1), rtol=1.5e-3)
    squared = ((100 + change.value) / (100 + before)) ** 2
    own = steady.branches == change.element
    assert (changed.true_impedance / steady.true_impedance.clip(1e-12))[1:, own].ravel() == pytest.approx(
        [squared, 1 / squared, 1 / squared]
    )


def test_resistance_is_higher_in_summer():
    winter, summer = (simulate_feeder(replace(EXACT, start=date(2025, month, 14))) for month in (1, 7))
    real = winter.true_impedance[0] > 0
    assert np.all(summer.true_impedance[0, real] > 1.03 * winter.true_impedance[0, real])
    np.testing.assert_array_equal(summer.true_impedance[1:], winter.true_impedance[1:])


def test_businesses_rest_at_weekends_and_on_holidays():
    spec = FeederSpec(days=7, future_days=0, start=date(2025, 4, 28), interval_minutes=60)
    load_va = draw_load_va(spec, np.full(200, 250), np.full(168, 15), np.random.default_rng(0))
    morning_w = load_va[0][:, spec.times.hour == 11].sum(axis=0)
    assert morning_w[3:].max() < 0.9 * morning_w[:3].min()  # Thursday and Friday are holidays.


def test_a_wrong_conductor_that_matters_moves_the_voltage():
    spec = replace(EXACT, transformers=10, gross_error_share=0.07, wrong_conductors_matter=True)
    wrong, right = (
        simulate_feeder(replace(spec, gross_error_share=share, line_scatter_percent=0)) for share in (0.07, 0)
    )
    moved_v = (wrong.measurements.voltage_v - right.measurements.voltage_v)[wrong.feeder.primaries]
    assert abs(moved_v).max() > 20


def test_meter_errors_have_the_stated_size():
    exact = replace(EXACT, transformers=30)
    spec = replace(
        exact,
        voltage_gain_error_percent=0.25,
        voltage_noise_percent=0.03,
        power_noise_percent=0.25,
        gap_share=0.05,
        spike_share=0.02,
        zero_share=0.01,
    )
    made, true = simulate_feeder(spec), simulate_feeder(exact)
    ratio = made.measurements.voltage_v / true.measurements.voltage_v
    faults = [np.isnan(ratio), ratio == 0, (ratio > 0) & (abs(ratio - 1) > 0.03)]
    assert np.mean(faults, axis=(1, 2)) == pytest.approx([0.05, 0.01, 0.02], rel=0.3)
    ratio[np.any(faults, axis=0)] = np.nan
    gain = np.nanmean(ratio, axis=1)
    assert gain.std() == pytest.approx(0.0025, rel=0.3)
    assert np.nanstd(ratio - gain[:, None]) == pytest.approx(0.0003, rel=0.05)
    assert np.nanstd(made.future.power_va / true.future.power_va) == pytest.approx(0.0025, rel=0.1)
    np.testing.assert_allclose((made.true_future_v / true.true_future_v)[:, 0], gain, atol=1e-4)


@pytest.mark.parametrize("source_meter", [True, False])
def test_tables_hold_the_arrays(source_meter):
    made = simulate_feeder(FeederSpec(days=1, unmetered=2, primary_meters=True, source_meter=source_meter))
    assert len(made.records) == 20 + source_meter
    assert set(made.readings.meter) == set(made.records.meter)
    assert set(made.future_readings.dropna().meter) == ({"feeder-source"} if source_meter else set())
    assert made.future.times[0] - made.measurements.times[-1] == pd.Timedelta(minutes=15)
    for table, arrays in ((made.readings, made.measurements), (made.future_readings, made.future)):
        for column, values in (("voltage", arrays.voltage_v), ("q_kvar", arrays.power_va[1] / 1000)):
            wide = table.astype({"meter": str}).pivot(index="meter", columns="timestamp", values=column)
            np.testing.assert_array_equal(wide.reindex(index=arrays.meter, columns=arrays.times), values)


def test_presets():
    assert (MV_PAPER.intervals, MV_FEEDER.intervals, MV_SEASONS.intervals) == (1499, 2688, 8760)
    truth = simulate_feeder(MV_DEMO).truth
    assert sorted(name[0] for name in truth.element[truth.gross_error].unique()) == ["L", "T"]
    assert truth.changed_at.count() == 1
    gross = truth[truth.gross_error & (truth.parameter == "r_ohm")]
    assert np.all(abs(gross.value / gross.booked - 1) > 0.4)


def test_the_future_may_be_empty():
    assert simulate_feeder(replace(EXACT, future_days=0)).future_readings.empty


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("transformers", 0),
        ("unmetered", 12),
        ("unmetered", -1),
        ("tap_changes", 13),
        ("days", 0),
        ("start", "May"),
        ("gap_share", 1),
    ],
)
def test_a_bad_field_is_named(name, value):
    with pytest.raises(InputError, match=f"FeederSpec.{name} must be"):
        FeederSpec(**{name: value})


def test_an_impossible_feeder_is_refused():
    with pytest.raises(InputError, match="cannot carry its load"):
        simulate_feeder(replace(EXACT, line_scatter_percent=1000))
