"""Each fault that the simulator plants is listed, and spoils neither its own meter's answer nor the others'."""

from dataclasses import replace
from datetime import date

import pytest

import voltprint
from voltprint.simulate import Faults, TownSpec, simulate_town

TOWN = TownSpec(transformers=4, homes=(14, 24), days=5, three_phase_share=0.2, head_share=0.75)
MENDED = {
    "spikes": "spike",
    "small_spikes": "spike",
    "outages": "outage",
    "stuck": "stuck",
    "whole_volts": "whole volts",
    "scaled": "scaled",
    "clock_offsets": "clock offset",
    "time_zones": "clock offset",
    "longer_intervals": "other interval",
    "shorter_intervals": "other interval",
    "own_minute": "polled at its own minute",
    "swapped_channels": "channels swapped",
}
FATAL = {
    "zero_channels": "always zero",
    "dead": "dead",
    "months_off": "unrelated to other meters",
    "frozen_clocks": "frozen clock",
}


def listed(result, kind):
    return set(result.quality.meter[result.quality.fault == kind])


def noticeable(town):
    """A reading one minute late is simply on time."""
    return set(town.faults.meter[(town.faults.cause != "own_minute") | town.faults.amount.between(2, 13)])


def test_a_clean_town_has_no_faults(identified):
    assert identified(TOWN)[1].quality.empty


@pytest.mark.parametrize(("fault", "kind"), MENDED.items())
def test_a_fault_that_can_be_mended(identified, fault, kind):
    town, result, rows = identified(replace(TOWN, faults=Faults(**{fault: 3})))
    assert listed(result, kind) == noticeable(town)
    assert rows.right[rows.fault == ""].all()
    assert rows.right[rows.confidence > 0.8].all()
    assert rows.right.mean() > 0.98
    assert result.changes.empty


@pytest.mark.parametrize(("fault", "kind"), FATAL.items())
def test_a_fault_that_cannot(identified, fault, kind):
    town, result, rows = identified(replace(TOWN, faults=Faults(**{fault: 2})))
    assert listed(result, kind) == set(town.faults.meter)
    assert (rows.status[rows.fault != ""] == "unknown").all()
    assert rows.right[rows.fault == ""].all()


@pytest.mark.parametrize("fault", [*MENDED, *FATAL])
def test_a_bad_head_spoils_nobody(identified, fault):
    town, result, rows = identified(replace(TOWN, faults=Faults(on_heads=True, **{fault: 1})))
    assert noticeable(town) <= set(result.quality.meter)
    assert rows.right.all()


def test_a_head_recorded_on_the_wrong_transformer_spoils_nobody():
    town = simulate_town(TOWN, 0)
    head = town.records.meter[town.records.role == "head"].iloc[0]
    (headless,) = set(town.records.transformer) - set(town.records.transformer[town.records.role == "head"])
    records = town.records.assign(transformer=town.records.transformer.mask(town.records.meter == head, headless))
    result = voltprint.identify(town.readings, records)
    assert listed(result, "head on another transformer") == {head}
    assert list(result.assignments.transformer) == list(town.truth.transformer)


def test_an_outage_of_a_whole_transformer(identified):
    town, result, rows = identified(replace(TOWN, faults=Faults(transformer_outages=1)))
    assert listed(result, "outage") == set(town.faults.meter)
    assert rows.right.all()


@pytest.mark.parametrize("start", [date(2025, 3, 27), date(2025, 10, 23)])
def test_daylight_saving(identified, start):
    spec = replace(TOWN, start=start, days=7, faults=Faults(daylight_saving=True, ignore_daylight_saving=2))
    _, result, rows = identified(spec)
    assert listed(result, "daylight saving") == {""}
    assert len(listed(result, "clock offset")) == 2
    assert rows.right.all()


def test_means_mixed_with_snapshots(identified):
    _, result, rows = identified(replace(TOWN, days=14, snapshot_share=0.3))
    assert 5 < len(listed(result, "means mixed with snapshots")) < 0.45 * rows.meter.nunique()
    assert rows.right.all()
