"""Energy without voltage, places, MV feeders and shared outages."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from voltprint.simulate import LATERALS, Changes, Faults, TownSpec, simulate_town

SMALL = TownSpec(transformers=4, homes=(8, 25), days=0.5, reports_power=True, gap_share=0, gain_error_percent=0)
TWO_FEEDERS = replace(SMALL, mv_feeders=2, substations=2, mv_feeder_wander_percent=1.0)


def wide(town, value):
    return town.readings.pivot_table(value, "timestamp", "meter", "sum" if value == "p_kw" else "mean", observed=True)


@pytest.fixture(scope="module")
def whole():
    return simulate_town(SMALL)


def test_homes_without_voltage_keep_their_power_and_get_no_voltage_faults(whole):
    town = simulate_town(replace(SMALL, reports_power=False, voltage_share=0.25, faults=Faults(spikes=5)))
    given = town.readings.groupby("meter", observed=True)[["voltage", "q_kvar"]].count() > 0
    homes = town.truth.meter.unique()
    assert given.voltage[homes].sum() == round(0.25 * len(homes))
    assert given.voltage.equals(given.q_kvar)
    assert given.voltage.drop(homes).all()
    assert given.voltage[town.faults.meter].all()
    assert town.readings.p_kw.equals(whole.readings.p_kw)


def test_a_heads_total_is_the_sum_of_its_phases(whole):
    by_phase, town = whole, simulate_town(replace(SMALL, head_totals=True))
    assert set(town.readings.channel[town.readings.meter == "T01-head"]) == {""}
    np.testing.assert_allclose(wide(town, "p_kw"), wide(by_phase, "p_kw"), atol=0.003)
    np.testing.assert_allclose(wide(town, "voltage")["T01-head"], wide(by_phase, "voltage")["T01-head"], atol=0.5)
    pd.testing.assert_frame_equal(town.records, by_phase.records)


def test_homes_lie_within_a_cables_length_of_their_transformer_unless_misplaced():
    spec = replace(SMALL, days=0.05, has_places=True, trunk_m=(10, 20), span_m=(5, 10), service_m=(5, 10))
    town, shuffled = (simulate_town(replace(spec, wrong_place_share=share)) for share in (0, 0.5))
    homes = town.records.query("role == 'customer'")
    true = homes.meter.map(town.truth.groupby("meter").transformer.first())
    offset = homes[["x", "y"]] - town.transformer_records.set_index("transformer").loc[true, ["x", "y"]].to_numpy()
    assert np.hypot(offset.x, offset.y).between(0.1, 120).all()
    assert (shuffled.records.x[homes.index] != homes.x).sum() == round(len(homes) / 2)
    assert (shuffled.transformer_records.x != town.transformer_records.x).sum() == 2


def test_a_transferred_transformer_follows_its_new_feeder():
    town = simulate_town(replace(TWO_FEEDERS, days=1, wrong_mv_feeders=1, changes=Changes(mv_transfers=1)))
    truth, booked = town.transformer_truth, town.transformer_records
    assert (booked.mv_feeder != truth.mv_feeder).sum() == 2
    assert booked.substation.str[1:].equals(booked.mv_feeder.str[1:])
    moved = truth.dropna().iloc[0]
    host = truth.query("mv_feeder == @moved.mv_feeder and transformer != @moved.transformer").transformer.iloc[0]
    steps = wide(town, "voltage").diff()[[f"{moved.transformer}-head", f"{host}-head"]]
    assert steps[steps.index < moved.changed_at].corr().iloc[0, 1] < 0.6
    assert steps[steps.index > moved.changed_at].corr().iloc[0, 1] > 0.9
    assert town.truth.changed_at.isna().all()


def test_a_head_loses_the_load_of_a_dark_feeder():
    lit, town = (simulate_town(replace(SMALL, pv_share=0, faults=Faults(feeder_outages=n))) for n in (0, 1))
    dark = town.truth[town.truth.fault == "outage"]
    assert dark.equals(town.truth[town.truth.feeder == dark.feeder.iloc[0]])
    spell, meters = slice(town.faults["first"][0], town.faults["last"][0]), dark.meter.unique()
    assert (wide(town, "voltage").loc[spell, meters] == 0).all(axis=None)
    lost_kw = (wide(lit, "p_kw") - wide(town, "p_kw"))[spell]
    np.testing.assert_allclose(lost_kw[f"{dark.transformer.iloc[0]}-head"], lost_kw[meters].sum(axis=1), rtol=0.05)


@pytest.mark.parametrize("spec", [TWO_FEEDERS, replace(LATERALS, days=0.05)], ids=["stretch", "lateral"])
def test_an_mv_outage_darkens_whole_neighbouring_transformers(spec):
    town = simulate_town(replace(spec, faults=Faults(lateral_outages=1)))
    share = (town.truth.fault == "outage").groupby(town.truth.transformer).mean()
    assert set(share) == {0, 1}
    units = town.grid.transformers.set_index("transformer")
    dark = units[share == 1]
    assert len(dark) > 1
    assert dark.mv_feeder.nunique() == dark.lateral.nunique() == 1
    assert (town.readings.voltage == 0).groupby(town.readings.meter, observed=True).any().sum() == len(
        set(town.faults.meter)
    )
