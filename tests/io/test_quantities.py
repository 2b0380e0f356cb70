import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.io.readings.measures import measure, measures
from voltprint.io.readings.reader import read_samples
from voltprint.preprocess.time_grid import on_time_grid

TIMES = pd.date_range("2025-03-01", periods=60, freq="15min")


def read(*tables):
    notes = []
    frames = [pd.DataFrame({"timestamp": TIMES, "meter": "m", **columns}).dropna() for columns in tables]
    return on_time_grid(read_samples(frames, notes), notes), " ".join(notes)


def register(power, start=98_765.0):
    return start + np.cumsum(power) / 4


def amps(v, p, q):
    return 1e3 * np.hypot(p, q) / v


FORMS = {
    "scaled": lambda v, p, q: {"U (kV)": v / 1e3, "P_W": p * 1e3, "Q [Mvar]": q / 1e3},
    "interval": lambda v, p, q: {"V": v, "Wh": p * 250, "kvarh": q / 4},
    "flows": lambda v, p, q: {"V": v, "P+": p.clip(0), "P-": -p.clip(None, 0), "Q+": q},
    "registers": lambda v, p, q: {"V": v, "1.8.0": register(p.clip(0)), "2.8.0": register(-p.clip(None, 0)), "Q": q},
    "unstated registers": lambda v, p, q: {"V": v, "kWh": register(p), "kvarh": register(q, 0)},
    "power factor": lambda v, p, q: {"V": v, "Current (A)": amps(v, p, q), "cos phi": p / np.hypot(p, q)},
    "angle": lambda v, p, q: {"V": v, "I": amps(v, p, q), "Phase angle": np.degrees(np.arctan2(q, p))},
    "percent": lambda v, p, q: {"V": v, "kW": p, "Power factor (%)": 100 * np.abs(p) / np.hypot(p, q)},
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=6, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999), apart=st.booleans())
def test_every_form_gives_the_same_power(form, seed, apart):
    rng = np.random.default_rng(seed)
    v, q = rng.normal(230, 3, len(TIMES)), rng.uniform(0.1, 1, len(TIMES))
    p = rng.uniform(0.5, 5, len(TIMES)) * rng.choice([1, 1, -1], len(TIMES))
    columns = FORMS[form](v, p, q)
    readings, _ = read(*([{title: values} for title, values in columns.items()] if apart else [columns]))
    for found, written in ((readings.voltage, v), (readings.p_kw, p), (readings.q_kvar, q)):
        np.testing.assert_allclose(found[0, 1:], written[1:], rtol=1e-3)


def test_a_register_is_carried_over_a_rollover_but_not_a_reset_a_dropout_or_a_gap():
    power = 4 + np.arange(60.0) % 3
    index = register(power, 9_990) % 10_000
    index[30:] -= index[30]
    index[40], index[50] = 0, np.nan
    readings, notes = read({"voltage": 230.0}, {"import_kwh": index})
    power[[0, 30, 40, 41, 50, 51]] = np.nan
    np.testing.assert_allclose(readings.p_kw[0], power)
    assert "2 resets" in notes


def test_a_register_runs_on_across_overlapping_files():
    columns = {"timestamp": TIMES, "voltage": np.full(60, 230.0), "kWh": register(np.full(60, 2.0))}
    parts = [{title: values[rows] for title, values in columns.items()} for rows in np.s_[:20, 20:45, 40:]]
    np.testing.assert_allclose(read(*parts)[0].p_kw[0, 1:], 2)


def test_a_missing_reading_does_not_lengthen_the_interval():
    energy = np.where(np.arange(60) % 7 == 3, np.nan, 1 + np.arange(60) % 2)
    np.testing.assert_allclose(read({"voltage": 230.0}, {"kWh": energy})[0].p_kw[0], 4 * energy)


@pytest.mark.parametrize(
    ("currents", "shares", "how"), [({}, [2, 2, 2], "equally"), ({"Ia": 1, "Ib": 2, "Ic": 3}, [1, 2, 3], "by current")]
)
def test_a_total_is_shared_among_the_phases(currents, shares, how):
    readings, notes = read({"Va": 230, "Vb": 231, "Vc": 232, "total_kw": 6, "pf": 0.8, **currents})
    assert list(readings.channel) == ["L1", "L2", "L3"]
    np.testing.assert_allclose(readings.p_kw[:, 5], shares, rtol=1e-5)
    np.testing.assert_allclose(readings.q_kvar[:, 5], 0.75 * np.array(shares), rtol=1e-5)
    assert how in notes


def test_a_single_phase_meter_keeps_the_whole_total():
    readings, _ = read({"Va": 0, "Vb": 231, "Vc": 0, "kW": 6})
    assert (list(readings.channel), readings.voltage[0, 0], readings.p_kw[0, 0]) == ([""], 231, 6)


def test_a_silent_meter_stays_listed():
    readings, _ = read({"Va": 0, "Vb": 0, "Vc": 0}, {"meter": "n", "voltage": 230})
    assert list(zip(readings.meter, readings.channel, strict=True)) == [("m", ""), ("n", "")]


def test_per_unit_among_volts_is_reported():
    assert "often under 50" in read({"voltage": 230.0}, {"meter": "n", "voltage_pu": 1.0})[1]
    assert "often under 50" not in read({"voltage": 1.0})[1]


@pytest.mark.parametrize(
    ("title", "meaning"),
    [
        ("PHASE_A_INST._CURRENT (A)", "snapshot current A (A)"),
        ("Voltage (A)", "voltage A"),
        ("VoltageL2", "voltage L2"),
        ("Van", "voltage A (V)"),
        ("Tensión fase S", "voltage S"),
        ("1-0:52.24.0", "mean voltage L2"),
        ("1.0.72.7.0.255", "snapshot voltage L3"),
        ("A+ (Wh)", "import active energy (Wh)"),
        ("Reactive power", "reactive power (kvar)"),
        ("voltage_angle", None),
        ("Voltage THD", None),
        ("Voltage (%)", None),
        ("Vab", "voltage AB (V)"),
        ("U12", "voltage 12"),
        ("Neutral current", None),
        ("1.8.1", None),
    ],
)
def test_titles(title, meaning):
    found = measure(title)
    assert (found and str(found)) == meaning


def test_a_letter_is_a_phase_only_beside_its_fellows():
    assert measures(["current_a"])["current_a"].phase == ""
    assert measures(["current_a", "current_b"])["current_a"].phase == "A"
    assert measures(["Power (W)", "Power B (W)"])["Power (W)"].phase == ""


@pytest.mark.parametrize(
    ("columns", "channels", "kw"),
    [
        ({"kWh": 3}, [""], [12]),
        ({"kWh": 3, "Va": "", "Vb": "", "Vc": ""}, [""], [12]),
        ({"kWh L1": 1, "kWh L2": 2, "kWh L3": 3}, ["L1", "L2", "L3"], [4, 8, 12]),
        ({"kWh L1": 1, "kWh L2": 2, "kWh L3": 3, "kWh total": 6}, ["L1", "L2", "L3"], [4, 8, 12]),
    ],
)
def test_energy_is_read_without_a_voltage(columns, channels, kw):
    readings, _ = read({title.replace("kWh", "interval kWh"): value for title, value in columns.items()})
    assert (list(readings.channel), list(readings.p_kw[:, 5])) == (channels, kw)


def test_a_blank_voltage_is_noted_only_on_meters_that_have_one():
    patchy = ["", "", *["230"] * 58]
    _, notes = read(
        {
            "timestamp": np.tile(TIMES, 2),
            "meter": np.repeat(["m", "n"], 60),
            "kW": 1,
            "voltage": patchy + [""] * 60,
        }
    )
    assert "blank in 2 rows" in notes


def test_an_unknown_column_that_looks_like_a_voltage_is_named():
    _, notes = read({"kW": 1, "U_x": 230 + np.arange(60) % 3, "status": "ok", "temperature": 20})
    assert notes.count("looks like one") == notes.count("'U_x' looks like one") == 1


@pytest.mark.parametrize("running", [True, False])
def test_obis_1_9_0_may_be_a_running_register(running):
    times, power = pd.date_range("2025-03-01", periods=200, freq="15min"), 2 + np.arange(200.0) % 5
    readings, _ = read({"timestamp": times, "voltage": 230.0, "1.9.0": register(power, 0) if running else power / 4})
    np.testing.assert_allclose(readings.p_kw[0, 1:], power[1:])


def test_an_energy_per_interval_may_rise_all_morning():
    readings, _ = read({"voltage": 230.0, "1.29.0": 1 + np.arange(60.0)})
    np.testing.assert_allclose(readings.p_kw[0], 4 + 4 * np.arange(60))


@pytest.mark.parametrize(("lagging", "beside"), [(1, "kW"), (-1, "kW"), (-1, "Current (A)")])
def test_the_sign_of_a_power_factor_may_tell_lagging_from_leading(lagging, beside):
    q = np.where(np.arange(60) % 5, 3.0, -3.0)
    size = 4 if beside == "kW" else amps(230, 4, q)
    readings, notes = read({"V": 230.0, beside: size, "pf": 0.8 * lagging * np.sign(q)})
    np.testing.assert_allclose([readings.p_kw[0], readings.q_kvar[0]], [np.full(60, 4), q], rtol=1e-5)
    assert "as lagging" in notes
