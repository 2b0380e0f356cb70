"""Supplies between two phases, split phase, and tied networks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from voltprint.model.notes import InputError
from voltprint.simulate import DELTA, ENERGY, LINE_TO_LINE, SPLIT_PHASE, Changes, Faults, TownSpec, simulate_town

PAIRS = {"AB", "BC", "CA"}
PERFECT = {"interval_minutes": 5, "gain_error_percent": 0, "noise_v": 0, "resolution_v": 0, "gap_share": 0}
SMALL = TownSpec(transformers=4, homes=(8, 20), three_phase_share=0.3, days=0.1, reports_power=True, **PERFECT)
SPLIT = replace(SPLIT_PHASE, transformers=24, days=0.1, head_share=1, half_voltage_share=0.15, **PERFECT)


def wide(town, value):
    return town.readings.pivot_table(value, "timestamp", ["meter", "channel"], observed=True)


@pytest.mark.parametrize("spec", [DELTA, LINE_TO_LINE, SPLIT_PHASE, ENERGY], ids=["delta", "lines", "split", "energy"])
def test_preset_sizes(spec):
    assert 300 <= len(simulate_town(replace(spec, days=0.05)).truth) <= 600


@pytest.mark.parametrize("spec", [replace(SMALL, delta_share=1), SPLIT], ids=["delta", "split"])
def test_a_lone_homes_drop_follows_its_true_loop(spec):
    spec = replace(spec, homes=(1, 1), three_phase_share=0, leg_meter_share=0, half_voltage_share=0, bad_joints=1)
    town = simulate_town(replace(spec, unequal_mains=not spec.split_phase))
    last = town.readings.groupby(["meter", "channel"], observed=True).last()
    names = {"AB": "L1-L2", "BC": "L2-L3", "CA": "L3-L1"}
    three_phase = set(town.transformer_records.query("phases == 'ABC'").transformer)
    for true in town.truth[town.truth.transformer.isin(three_phase) != spec.split_phase].itertuples():
        home, head = last.loc[true.meter, ""], last.loc[f"{true.transformer}-head"].voltage
        drop_v = 1000 * complex(true.loop_r_ohm, true.loop_x_ohm) * complex(home.p_kw, -home.q_kvar) / home.voltage
        head_v = head.iloc[0] if spec.split_phase else head[names[true.phase]]
        assert head_v == pytest.approx(abs(home.voltage + drop_v), abs=0.005 + 0.02 * abs(drop_v))


@pytest.fixture(scope="module")
def star():
    return simulate_town(SMALL)


@pytest.mark.parametrize("named", [True, False])
def test_a_line_channel_keeps_the_power_of_its_first_terminal(star, named):
    lines = simulate_town(replace(SMALL, line_to_line_share=1, names_line_channels=named))
    assert set(lines.readings.channel) == ({"", "L1-L2", "L2-L3", "L3-L1"} if named else {"", "L1", "L2", "L3"})
    np.testing.assert_allclose(lines.readings.p_kw, star.readings.p_kw, atol=0.002)
    ratio = np.where(star.readings.channel == "", 1, np.sqrt(3))
    np.testing.assert_allclose(lines.readings.voltage, ratio * star.readings.voltage, rtol=0.05)
    three_phase = lines.truth[lines.truth.channel != ""]
    assert all(
        phase in pair for phase, pair in zip(star.truth.phase[three_phase.index], three_phase.phase, strict=True)
    )
    assert set(three_phase.phase) == PAIRS
    pd.testing.assert_frame_equal(lines.records, star.records)


def test_two_phase_poles_are_misbooked_as_one_phase_and_the_reverse():
    town = simulate_town(replace(SPLIT, three_phase_transformers=1, two_phase_pole_share=0.5, wrong_phase_share=0.7))
    poles = town.transformer_records.set_index("transformer").phases.loc[lambda phases: phases != "ABC"]
    homes = town.truth[town.truth.transformer.isin(poles.index)]
    assert homes.phase.equals(homes.transformer.map(poles))
    booked = homes.meter.map(town.records.set_index("meter").phase)
    mistakes = set(
        zip(homes.phase.str.len()[booked != homes.phase], booked.str.len()[booked != homes.phase], strict=True)
    )
    assert mistakes >= {(1, 1), (1, 2), (2, 1), (2, 2)}


def test_legs_add_up_to_the_whole_supply_and_pull_against_each_other():
    spec = replace(SPLIT, days=0.4, half_voltage_share=0, wrong_phase_share=0, blank_phase_share=0)
    whole, legs = (simulate_town(replace(spec, leg_meter_share=share)) for share in (0, 1))
    pd.testing.assert_frame_equal(legs.records, whole.records)
    (whole_v, whole_kw), (leg_v, leg_kw) = ((wide(town, "voltage"), wide(town, "p_kw")) for town in (whole, legs))
    split = legs.truth[legs.truth.meter.isin(leg_v.xs("L1", axis=1, level=1).columns) & (legs.truth.channel == "")]
    pd.testing.assert_frame_equal(
        split.reset_index(drop=True), whole.truth[whole.truth.meter.isin(split.meter)].reset_index(drop=True)
    )
    for meter in split.meter:
        np.testing.assert_allclose(leg_v[meter].sum(axis=1), whole_v[meter, ""], atol=0.02)
        np.testing.assert_allclose(leg_kw[meter].sum(axis=1), whole_kw[meter, ""], atol=0.002)
    pulls = [(leg_v[m, "L1"] - leg_v[m, "L2"]).corr(leg_kw[m, "L1"] - leg_kw[m, "L2"]) for m in split.meter]
    assert np.median(pulls) < -0.6

    network = legs.truth.groupby("meter").phase.agg(frozenset).loc[lambda phases: phases.map(len) == 2]
    assert len(network)
    assert network.equals(legs.records.set_index("meter").phase[network.index].map(frozenset))
    assert whole_v[list(network.index)].stack([0, 1], future_stack=True).between(195, 215).all()


def test_parallel_transformers_share_their_load_by_admittance():
    town = simulate_town(replace(SMALL, parallel_pairs=1, pv_share=0))
    pair = town.grid.transformers.query("tied_with != ''")
    assert list(town.transformer_truth.tied_with[pair.index]) == list(pair.transformer[::-1])
    one, other = (wide(town, "p_kw")[f"{name}-head"].to_numpy().sum() for name in pair.transformer)
    admittance = (pair.rated_kva / pair.uk_percent).to_numpy()
    assert one / other == pytest.approx(admittance[0] / admittance[1], rel=0.05)
    assert (town.losses.loss_kwh > 0).all()


@pytest.mark.parametrize(
    "spec",
    [
        replace(SMALL, transformers=8, delta_share=0.5, line_to_line_share=0.5, tied_pairs=1, mv_feeders=2),
        replace(SPLIT, mv_feeders=2, laterals=2, lateral_share=0.4, regulators=1, parallel_pairs=1),
        replace(SPLIT, mv_feeders=2, split_phase=False, leg_meter_share=0, half_voltage_share=0, network_meter_share=0),
    ],
    ids=["delta", "split", "two-phase poles"],
)
def test_mixed_supplies_bear_changes_and_faults(spec):
    changes = Changes(
        phase_moves=0 if spec.pole_transformers else 4, transformer_moves=12, feeder_transfers=1, mv_transfers=1
    )
    faults = replace(Faults.everything(), shorter_intervals=0, feeder_outages=1, lateral_outages=1)
    town = simulate_town(replace(spec, changes=changes, faults=faults, head_totals=True, voltage_share=0.8, thefts=1))
    assert (town.losses.loss_kwh > 0).all()
    units = town.grid.transformers.set_index("transformer").loc[town.truth.transformer].reset_index()
    assert (town.truth.phase == units.phase)[units.phase != "ABC"].all()
    assert set(town.truth.phase[units.secondary == "delta"]) <= PAIRS
    assert set(town.truth.meter[town.truth.fault != ""]) == set(town.faults.meter) & set(town.truth.meter)


@pytest.mark.parametrize(
    "change",
    [
        {"split_phase": True},
        {"two_phase_pole_share": 0.5},
        {"leg_meter_share": 0.5},
        {"delta_share": 0.5, "pole_transformers": True, "three_phase_transformers": 1, "split_phase": True},
        {"parallel_pairs": 2, "tied_pairs": 1},
        {"tied_pairs": 1, "mv_feeders": 4},
        {"wrong_mv_feeders": 1},
    ],
    ids=str,
)
def test_an_impossible_supply_names_its_field(change):
    with pytest.raises(InputError, match=f"TownSpec.{next(iter(change))} "):
        simulate_town(replace(SMALL, **change))
