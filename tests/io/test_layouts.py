import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint import InputError
from voltprint.io.readings.reader import read_samples
from voltprint.model.options import ReadingOptions
from voltprint.preprocess.time_grid import on_time_grid

TIMES = pd.date_range("2025-03-01 03:00", periods=24, freq="3h")
KEYS = [("007", ""), ("7", ""), ("head", "L1"), ("head", "L2"), ("head", "L3")]
SPELLINGS = [("L1", "L2", "L3"), ("1", "2", "3"), ("A", "B", "C"), ("R", "S", "T"), ("R", "Y", "B"), ("R", "W", "B")]
seeded = settings(max_examples=6, derandomize=True, deadline=None)


def read(*sources, **options):
    notes = []
    samples = read_samples(sources, notes, options=ReadingOptions(**options))
    return on_time_grid(samples, notes), " ".join(notes)


def truth(rng):
    frame = pd.DataFrame([(*key, time) for key in KEYS for time in TIMES], columns=["meter", "channel", "timestamp"])
    return frame.assign(voltage=rng.normal(230, 3, len(frame)).round(1), p_kw=rng.uniform(0.1, 5, len(frame)).round(2))


def placed(frame, names, rng):
    """Each single-phase meter on some one of the three phases."""
    single = {meter: names[rng.integers(3)] for meter in ("007", "7")}
    named = frame.channel.map(dict(zip(SPELLINGS[0], names, strict=True)))
    return frame.assign(channel=named.where(frame.channel != "", frame.meter.map(single)))


def long(frame, names, rng):
    frame = frame.replace({"channel": dict(zip(SPELLINGS[0], names, strict=True))})
    return [frame.set_axis(["Zähler", "Kanal", "Zeitstempel", "Spannung [V]", "Leistung [kW]"], axis=1)]


def by_phase(frame, names, rng):
    wide = placed(frame, names, rng).pivot(index=["meter", "timestamp"], columns="channel")
    titles = [f"{'Voltage' if what == 'voltage' else 'kW'} {phase}" for what, phase in wide.columns]
    return [wide.set_axis(titles, axis=1).fillna(rng.choice([0, np.nan])).reset_index()]


def by_type(frame, names, rng):
    rows = placed(frame, names, rng).assign(p_kw=frame.p_kw * 1000).melt(["meter", "channel", "timestamp"])
    kind = rows.variable.map({"voltage": "U_", "p_kw": "P_"}) + rows.channel
    unit = rows.variable.map({"voltage": "V", "p_kw": "W"})
    return [rows[["meter", "timestamp", "value"]].assign(type=kind, unit=unit)]


def by_obis(frame, names, rng):
    rows = frame.melt(["meter", "channel", "timestamp"])
    group = rows.variable.map({"voltage": 12, "p_kw": 1}) + rows.channel.map({"": 0, "L1": 20, "L2": 40, "L3": 60})
    return [rows[["meter", "timestamp", "value"]].assign(obis=[f"1-0:{c}.7.0*255" for c in group])]


def by_meter(frame, names, rng):
    wide = frame.pivot(index="timestamp", columns=["meter", "channel"])
    titles = [f"{meter} {channel} {what}" for what, meter, channel in wide.columns]
    return [wide.set_axis(titles, axis=1).reset_index()]


def date_and_time(frame, names, rng):
    stamps = frame.timestamp.dt
    return [frame.assign(date=stamps.strftime("%Y-%m-%d"), time=stamps.strftime("%H:%M"), timestamp="1.74E+12")]


def by_day(frame, names, rng):
    rows = frame.melt(["meter", "channel", "timestamp"], var_name="type")
    day = (rows.timestamp - pd.Timedelta("1s")).dt.strftime("%Y-%m-%d")
    rows = rows.assign(date=day, clock=rows.timestamp.dt.strftime("%H:%M"))
    wide = rows.pivot(index=["meter", "channel", "type", "date"], columns="clock", values="value")
    return [wide[[*wide.columns[1:], "00:00"]].reset_index()]


def apart(frame, names, rng):
    return [*by_phase(frame.drop(columns="p_kw"), names, rng), frame.drop(columns="voltage")]


def mixed(frame, names, rng):
    early = frame.timestamp < TIMES[10]
    return [*by_obis(frame[early], names, rng), *by_meter(frame[~early], names, rng)]


@pytest.mark.parametrize("layout", [long, by_phase, by_type, by_obis, by_meter, date_and_time, by_day, apart, mixed])
@seeded
@given(seed=st.integers(0, 999), names=st.sampled_from(SPELLINGS), form=st.sampled_from(["csv", "parquet", "frame"]))
def test_every_layout_reads_back(tmp_path_factory, layout, seed, names, form):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("in")
    frame = truth(rng)
    sources = [table.sample(frac=1, random_state=seed) for table in layout(frame, names, rng)]
    if form != "frame":
        for number, table in enumerate(sources):
            sources[number] = folder / f"{number}.{form}"
            getattr(table, f"to_{form}")(sources[number], index=False)
    readings, notes = read(*sources)
    assert list(zip(readings.meter, readings.channel, strict=True)) == KEYS
    assert list(readings.times) == list(TIMES)
    np.testing.assert_allclose(readings.voltage.ravel(), frame.voltage, rtol=1e-6)
    np.testing.assert_allclose(readings.p_kw.ravel(), frame.p_kw, rtol=1e-6)
    assert "Merged" not in notes


@pytest.mark.parametrize("layout", [long, by_phase, by_type])
@pytest.mark.parametrize("names", SPELLINGS)
def test_the_spelling_of_phases_is_kept(layout, names):
    rng = np.random.default_rng(0)
    samples = read_samples(layout(truth(rng), names, rng), [])
    assert samples.channel_names == dict(zip(SPELLINGS[0], names, strict=True))
    assert list(zip(samples.meter, samples.channel, strict=True)) == KEYS


def table(**columns):
    return pd.DataFrame({"timestamp": TIMES, "meter": "m", **columns})


def test_a_frame_with_times_for_an_index_has_a_meter_in_each_column():
    readings, notes = read(pd.DataFrame({"A": 230.0, "site_2": 232.0}, TIMES))
    assert list(readings.meter) == ["A", "site_2"]
    assert "took the numbers as voltage" in notes
    numbered, _ = read(pd.DataFrame({f"P{n}": 230.0 + n for n in range(1, 6)}, TIMES))
    assert list(numbered.voltage[:, 0]) == [231, 232, 233, 234, 235]


def test_a_files_name_gives_its_meter_or_its_quantity(tmp_path):
    load = np.arange(24.0) % 5
    table(voltage=230.0).drop(columns="meter").to_csv(tmp_path / "007.csv", index=False)
    pd.DataFrame({"007": load}, TIMES).to_csv(tmp_path / "power_kw.csv")
    readings, _ = read(*tmp_path.iterdir())
    assert list(readings.meter) == ["007"]
    np.testing.assert_array_equal(readings.p_kw[0], load)


def test_the_serial_and_the_mean_are_preferred():
    frame = table(customer_ref="c", serial="s", min_voltage=1.0, inst_voltage=2.0, avg_voltage=230.0)
    understood = []
    samples = read_samples([frame.drop(columns="meter")], [], understood=understood)
    assert (list(samples.meter), set(samples.values["voltage"])) == (["s"], {230})
    assert understood[0].columns == {"serial": "meter", "timestamp": "timestamp", "avg_voltage": "mean voltage"}
    assert understood[0].ignored == ["customer_ref", "min_voltage", "inst_voltage"]


def test_a_meter_without_a_mean_keeps_its_snapshot():
    kinds = [("a", "12.24.0", 230.0), ("a", "12.7.0", 1.0), ("b", "12.7.0", 240.0), ("b", "14.7.0", 50.0)]
    readings, notes = read(pd.concat([table(meter=meter, obis=code, value=value) for meter, code, value in kinds]))
    assert list(readings.voltage[:, 0]) == [230, 240]
    assert "24 values of '14.7.0'" in notes


def test_named_columns_come_first():
    frame = table(voltage=1.0, Gerät="g", **{"U x": 0.23})
    readings, _ = read(frame, columns={"u x": "voltage_kv", "Gerät": "meter"})
    assert (list(readings.meter), readings.voltage[0, 0]) == (["g"], pytest.approx(230))


@pytest.mark.parametrize(
    ("frame", "columns", "cause"),
    [
        (table(voltage=230.0, U=231.0), {}, "'voltage', 'U' could each be the voltage.*--column"),
        (table(voltage=230.0, channel="B"), {}, "B could be the second"),
        (table(voltage=230.0, channel="E1"), {}, "row 0: channel 'E1' is not a phase"),
        (table(U_x=230.0), {}, "missing column 'voltage'.*'U_x'.*--column"),
        (table(U_x=230.0, current=1.0), {}, "missing column 'voltage'"),
        (table(U_x=230.0), {"U_x": "volage"}, "unknown name"),
        (table(voltage=230.0, unit="mV"), {}, "'mV' is not a known unit"),
        (table(type="T", value=20.0), {"T": "ignore"}, "no readings"),
        (table(type="temperature", value=20.0), {}, "no type is a voltage.*'temperature'"),
        (table(voltage=230.0, kwh=1.0, export_kwh=0.0), {}, "could be the import or the net"),
        (table(voltage=1.0, current=5.0, pf=0.9), {}, "not in volts"),
        (pd.DataFrame({"m1": np.arange(24.0)}, TIMES), {}, "do not look like voltage"),
    ],
)
def test_what_is_unclear_is_refused(frame, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(frame, columns=columns)


def test_an_unknown_meter_column_is_not_taken_for_one_meter(tmp_path):
    frame = pd.concat([table(voltage=230.0), table(voltage=231.0, meter="n")]).rename(columns={"meter": "Kennung"})
    frame.to_csv(tmp_path / "r.csv", index=False)
    with pytest.raises(InputError, match="'Kennung' with --column TITLE=meter"):
        read(tmp_path / "r.csv")


def test_a_period_includes_its_last_day():
    readings, notes = read(table(voltage=230.0), start="2025-03-01 12:00", end="2025-03-02")
    assert [str(time) for time in readings.times[[0, -1]]] == ["2025-03-01 12:00:00", "2025-03-02 21:00:00"]
    assert "12 readings outside" in notes
    with pytest.raises(InputError, match="no readings in the chosen period; it covers 2025-03-01"):
        read(table(voltage=230.0), start="2026-01-01")


def test_each_type_passes_through_the_repeated_hour_by_itself():
    times = pd.date_range("2025-10-26", periods=12, freq="30min", tz="Europe/Madrid")
    rows = [(time.tz_localize(None), "m", kind, 230.0 + n) for n, time in enumerate(times) for kind in ("Va", "Vb")]
    readings, _ = read(pd.DataFrame(rows, columns=["time", "meter", "type", "value"]), timezone="Europe/Madrid")
    assert list(readings.times) == list(times)
    np.testing.assert_array_equal(readings.voltage, [230 + np.arange(12)] * 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"timezone": "Mars/Base"}, "--timezone"),
        ({"start": "03/04/2025"}, "--from '03/04/2025' is not a date"),
        ({"start": "2025-03-02", "end": "2025-03-01"}, "is after --to"),
        ({"columns": {"U": ""}}, "TITLE=NAME"),
        ({"date_order": "backwards"}, "--date-order"),
    ],
)
def test_unusable_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        ReadingOptions(**options)


def test_numbered_columns_are_a_days_intervals():
    days = pd.DataFrame({"meter": "m", "date": ["2025-03-01", "2025-03-02"], **{n: 200.0 + n for n in range(1, 49)}})
    readings, _ = read(days)
    assert list(readings.times) == list(pd.date_range("2025-03-01 00:30", "2025-03-03", freq="30min"))
    np.testing.assert_array_equal(readings.voltage[0], [*range(201, 249)] * 2)
    with pytest.raises(InputError, match="missing column 'voltage'"):
        read(days.drop(columns=48))


def test_a_note_that_many_files_share_is_given_once(tmp_path):
    for meter in "abcde":
        table(voltage=230.0).drop(columns="meter").to_csv(tmp_path / f"{meter}.csv", index=False)
    readings, notes = read(*tmp_path.iterdir())
    assert list(readings.meter) == list("abcde")
    assert notes.count("no meter column") == 1
    assert "Likewise in 4 other sources" in notes


@pytest.mark.parametrize(("order", "day"), [("dmy", "2025-04-03"), ("mdy", "2025-03-04")])
def test_the_order_of_dates_can_be_given(order, day):
    frame = pd.DataFrame({"timestamp": ["03/04/2025 10:00", "03/04/2025 11:00"], "meter": "m", "voltage": 230.0})
    assert read(frame, date_order=order)[0].times[0] == pd.Timestamp(f"{day} 10:00")


def test_a_row_of_units_under_the_meters_is_not_the_header(tmp_path):
    (tmp_path / "r.csv").write_text("time,m1,m2\n,kV,kV\n2025-03-01 10:00,0.23,0.24\n2025-03-01 11:00,0.23,0.24\n")
    readings, _ = read(tmp_path / "r.csv")
    assert list(readings.meter) == ["m1", "m2"]
    np.testing.assert_allclose(readings.voltage[:, 0], [230, 240])
