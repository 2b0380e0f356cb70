"""The default method on simulated towns, through the public function."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voltprint
from voltprint.simulate import PAPER_COMPACT, PAPER_LONG, TownSpec, simulate_town

SMALL = TownSpec(transformers=4, homes=(15, 35), days=3, three_phase_share=0.2)
few = settings(max_examples=5, derandomize=True, deadline=None)


@cache
def solved(spec=SMALL):
    town = simulate_town(spec, seed=3)
    return town, voltprint.identify(town.readings, town.records).assignments


def right(assignments, town):
    both = assignments.merge(town.truth, on=["meter", "channel"], suffixes=("", "_true"))
    return (both.transformer == both.transformer_true) & (both.phase == both.phase_true)


def assert_same_answer(found, expected):
    found, expected = (table.sort_values(["meter", "channel"], ignore_index=True) for table in (found, expected))
    columns = ["meter", "channel", "transformer", "phase", "status"]
    pd.testing.assert_frame_equal(found[columns], expected[columns], check_dtype=False)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=2e-3)


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param(SMALL, id="heads and records"),
        pytest.param(replace(SMALL, has_records=False), id="heads"),
        pytest.param(replace(SMALL, head_share=0, three_phase_share=0), id="records"),
        pytest.param(replace(SMALL, days=0.5), id="half a day"),
        pytest.param(replace(SMALL, gap_share=0.3), id="gaps"),
        pytest.param(replace(SMALL, transformers=1), id="one transformer"),
        pytest.param(replace(SMALL, mv_feeders=4, mv_feeder_wander_percent=0.8), id="unrelated supplies"),
        pytest.param(replace(SMALL, transformers=2, homes=(6, 9), days=365, interval_minutes=60), id="a year"),
        pytest.param(PAPER_COMPACT, id="short cables"),
        pytest.param(PAPER_LONG, id="long feeders"),
    ],
)
def test_finds_transformer_and_phase(spec):
    town, found = solved(spec)
    assert right(found, town).mean() >= 0.99
    assert right(found, town)[found.confidence >= 0.95].all()


def test_the_data_overrule_wrong_records():
    town, found = solved()
    wrong = (found.recorded_transformer != found.transformer) | (
        found.recorded_phase.isin(list("ABC")) & (found.recorded_phase != found.phase)
    )
    assert wrong.sum() >= 8
    assert (found.status[wrong] == "corrected").all()
    assert right(found, town)[wrong].all()


def test_a_meters_channels_share_a_transformer_and_differ_in_phase_even_when_one_is_noise():
    town, _ = solved()
    readings = town.readings.copy()
    spoilt = (readings.channel == "L2") & ~readings.meter.astype(str).str.endswith("head")
    readings.loc[spoilt, "voltage"] = np.random.default_rng(0).normal(235, 2, spoilt.sum()).astype("float32")
    found = voltprint.identify(readings, town.records).assignments
    meters = found[found.channel != ""].groupby("meter")
    assert (meters.transformer.nunique() == 1).all()
    assert (meters.phase.nunique() == 3).all()
    assert right(found, town).mean() >= 0.98


@few
@given(seed=st.integers(0, 2**16))
def test_row_order_does_not_matter(seed):
    town, expected = solved()
    readings, records = (table.sample(frac=1, random_state=seed) for table in (town.readings, town.records))
    assert_same_answer(voltprint.identify(readings, records).assignments, expected)


@few
@given(seed=st.integers(0, 2**16), prefix=st.sampled_from(["00", "Zähler ", "x-"]))
def test_id_spelling_does_not_matter(seed, prefix):
    town, expected = solved(replace(SMALL, days=0.5, head_share=0.5))
    rng = np.random.default_rng(seed)
    names = {*town.records.meter, *town.records.transformer}
    new = {name: f"{prefix}{number}" for name, number in zip(sorted(names), rng.permutation(len(names)), strict=True)}

    def renamed(table):
        return table.assign(**{c: table[c].astype(str).map(new) for c in ("meter", "transformer") if c in table})

    found = voltprint.identify(renamed(town.readings), renamed(town.records)).assignments
    assert_same_answer(found, renamed(expected))


@few
@given(row=st.integers(0, 50), gain=st.floats(0.9, 1.1))
def test_a_constant_gain_on_one_meter_does_not_matter(row, gain):
    town, expected = solved()
    scaled = np.where(town.readings.meter == town.records.meter.iloc[row], gain, 1)
    readings = town.readings.assign(voltage=town.readings.voltage * scaled)
    assert_same_answer(voltprint.identify(readings, town.records).assignments, expected)
