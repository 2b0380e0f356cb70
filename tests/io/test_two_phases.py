"""Supplies between two phases, and channels between two terminals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint import InputError, calibrate, evaluate, predict
from voltprint.io.readings.measures import measure
from voltprint.io.readings.reader import read_samples
from voltprint.io.records import read_records
from voltprint.io.tables.titles import PHASE_SETS
from voltprint.model.readings import LINE_CHANNELS
from voltprint.model.supply import PLAIN
from voltprint.preprocess.time_grid import on_time_grid
from voltprint.simulate import FeederSpec, simulate_feeder

TIMES = pd.date_range("2025-03-01", periods=6, freq="h")
PLACES = {"AB": (0, 1), "BC": (1, 2), "CA": (2, 0)}
seeded = settings(max_examples=20, derandomize=True, deadline=None)


def records(**columns):
    return read_records(pd.DataFrame(columns).rename_axis("meter").reset_index(), [])


def table(meter="m", **columns):
    return pd.DataFrame({"timestamp": TIMES, "meter": meter, **columns})


def read(*sources):
    notes = []
    samples = read_samples(sources, notes)
    return on_time_grid(samples, notes), samples.channel_names, " ".join(notes)


@seeded
@given(
    st.sampled_from([*PHASE_SETS, ("Red", "Yellow", "Blue"), ("brown", "black", "grey")]),
    st.sampled_from(["{}{}", "{}-{}", "{}/{}", "{} + {}", "{}{}N", "Phase {}-{}"]),
    st.sampled_from([1, -1]),
)
def test_pairs_are_read_and_given_back_in_any_spelling(names, pattern, order):
    words = {pair: pattern.format(*[names[place] for place in places][::order]) for pair, places in PLACES.items()}
    found = records(phase=[words["AB"], words["BC"]])
    assert list(found.rows.phase) == ["AB", "BC"]
    assert [found.spelling.phase(phase) for phase in ("AB", "BC", *"ABC")] == [words["AB"], words["BC"], *names]
    assert found.spelling.phase("CA") == pattern.format(names[2], names[0])
    assert found.spelling.phase("unnamed AB") == f"unnamed {words['AB']}"


@pytest.mark.parametrize(
    ("cells", "phases", "word"),
    [
        (["2", "2ph", "12"], ["B", "", "AB"], "23"),
        (["BR", "B", "Y"], ["CA", "C", "B"], "YB"),
        (["L1", "L2"], ["A", "B"], "L2-L3"),
        (["Red"], ["A"], "Yellow-Blue"),
        (["L12", "L123", "L1 to L3"], ["AB", "ABC", "CA"], "L2-L3"),
    ],
)
def test_counts_are_not_pairs_and_an_unwritten_pair_is_joined(cells, phases, word):
    found = records(phase=cells)
    assert (list(found.rows.phase), found.spelling.phase("BC")) == (phases, word)


def test_pairs_are_scored_in_any_spelling():
    found = pd.DataFrame({"meter": [*"abc"], "phase": ["AB", "CA", "unnamed BC"]})
    assert evaluate(found, found.assign(phase=["L2-L1", "L1", "L2L3"])).exact["phase"] == pytest.approx(2 / 3)


@seeded
@given(
    st.sampled_from(PHASE_SETS),
    st.sampled_from(["V{}{}", "V_{}{}", "U{}{}", "U_{}_{} [V]", "Voltage {}-{}"]),
    st.sampled_from([1, -1]),
    st.booleans(),
)
def test_line_channels_are_read_in_any_spelling(names, pattern, order, in_cells):
    words = [pattern.format(*[names[place] for place in places][::order]) for places in PLACES.values()]
    volts = dict(zip(words, (400, 401, 402), strict=True))
    source = table(**volts)
    if in_cells:
        source = source.melt(["timestamp", "meter"], var_name="channel", value_name="voltage")
    power = table(**{f"kW {name}": kw for kw, name in enumerate(names, 1)})
    readings, spelt, _ = read(source, power)
    assert tuple(readings.channel) == LINE_CHANNELS
    assert (list(readings.voltage[:, 0]), list(readings.p_kw[:, 0])) == ([400, 401, 402], [1, 2, 3])
    shown = [PLAIN.with_channels(spelt).channel(channel) for channel in LINE_CHANNELS]
    assert shown == words or not in_cells
    for cells in (words, shown):
        rows = read_records(pd.DataFrame({"meter": "m", "channel": cells, "transformer": "T"}), []).rows
        assert tuple(rows.channel) == LINE_CHANNELS


def test_each_meter_keeps_one_kind_of_channel():
    lines, neutral = {"Vab": 400, "Vbc": 401, "Vca": 402}, {"Va": 230, "Vb": 231, "Vc": 232}
    meters = {"both": lines | neutral, "lines": lines, "none": {}, "one": {"Vca": 240}, "plain": {"Vb": 230}}
    readings, _, notes = read(pd.concat([table(meter, kW=6, **own) for meter, own in meters.items()]).fillna(0))
    assert list(readings.channel) == ["L1", "L2", "L3", *LINE_CHANNELS, "", "", ""]
    np.testing.assert_array_equal(readings.voltage[:, 0], [230, 231, 232, 400, 401, 402, 0, 240, 230])
    assert list(readings.p_kw[:, 0]) == [2] * 6 + [6] * 3
    assert "line-to-line voltages of 1 meter" in notes


def test_a_lone_line_channel_is_the_whole_meter():
    readings, _, _ = read(table(channel="L1-L2", voltage=240.0))
    assert list(records(channel=["L1-L2"], phase=["B"]).rows.channel) == list(readings.channel) == [""]


@pytest.mark.parametrize(("title", "phase"), [("I_B_A", "B"), ("P_R_W", "R"), ("AC power", None), ("12 voltage", None)])
def test_not_every_two_letters_are_terminals(title, phase):
    assert getattr(measure(title), "phase", None) == phase


def test_an_id_may_end_like_a_pair():
    meters = ["Main St", "T 12", "T 1-2"]
    readings, _, _ = read(pd.DataFrame({f"{meter} voltage": 230.0 for meter in meters}, TIMES))
    assert list(readings.meter) == sorted(meters)


def test_a_feeder_is_calibrated_and_predicted_on_line_channels():
    mv = simulate_feeder(FeederSpec(transformers=2, unmetered=0, days=1, future_days=1, interval_minutes=30), seed=1)
    thirds = mv.readings.assign(p_kw=mv.readings.p_kw / 3, q_kvar=mv.readings.q_kvar / 3)
    lines = pd.concat(thirds.assign(channel=channel) for channel in ("Vab", "Vbc", "Vca"))
    given = {"meters": mv.records, "network": (mv.lines, mv.transformers), "method": "ls"}
    result = calibrate(lines, **given)
    own, totals = (predict(result, readings).predicted for readings in (lines, mv.readings))
    assert set(own.channel) == set(totals.channel) == {"Vab", "Vbc", "Vca"}
    both = own.merge(lines, on=["timestamp", "meter", "channel"])
    assert (both.voltage_x / both.voltage_y).median() == pytest.approx(1, abs=0.02)
    with pytest.raises(InputError, match="V line to line; check"):
        calibrate(lines.assign(voltage=lines.voltage / 3**0.5), **given)
