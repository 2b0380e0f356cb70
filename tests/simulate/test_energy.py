"""Losses, thefts, bad joints and re-phasing, seen through perfect meters."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from voltprint.model.notes import InputError
from voltprint.simulate import Changes, TownSpec, simulate_town

PERFECT = TownSpec(
    transformers=3,
    homes=(9, 12),
    days=1,
    interval_minutes=5,
    reports_power=True,
    gain_error_percent=0,
    noise_v=0,
    resolution_v=0,
    gap_share=0,
)


def wide(town, name):
    return town.readings.pivot(index="timestamp", columns=["meter", "channel"], values=name)


def missing_kwh(town):
    """By transformer, the head's energy less that of the homes which it fed at the time."""
    homes = town.readings.merge(town.truth, on=["meter", "channel"])
    feeding = homes.transformer.mask(homes.timestamp < homes.changed_at, homes.transformer_before)
    heads = town.readings.merge(town.records.query("role == 'head'"), on="meter")
    return (heads.groupby("transformer").p_kw.sum() - homes.groupby(feeding).p_kw.sum()) / 12


def loss_kwh(town):
    return town.losses.set_index("transformer").loss_kwh


@pytest.fixture(scope="module")
def clean():
    return simulate_town(PERFECT)


def test_losses_are_the_heads_energy_less_the_homes(clean):
    for town in (clean, simulate_town(replace(PERFECT, changes=Changes(transformer_moves=2)))):
        assert loss_kwh(town).min() > 0.1
        assert loss_kwh(town).to_dict() == pytest.approx(missing_kwh(town).to_dict(), abs=0.01)
    assert clean.thefts.empty
    assert clean.joints.empty


def test_losses_do_not_depend_on_the_meters(clean):
    town = simulate_town(replace(PERFECT, head_share=0, reporting_share=0.3, gain_error_percent=1))
    pd.testing.assert_frame_equal(town.losses, clean.losses)


def test_a_theft_hides_the_heaviest_users_power_but_not_its_voltage(clean):
    town = simulate_town(replace(PERFECT, thefts=2))
    used_kw = clean.readings.merge(clean.truth).groupby(["transformer", "meter"]).p_kw.sum()
    assert town.thefts.transformer.nunique() == 2
    assert list(town.thefts.meter) == [used_kw[name].idxmax() for name in town.thefts.transformer]
    for name in ("p_kw", "q_kvar"):
        honest = wide(clean, name)
        recorded = np.where(honest.columns.get_level_values("meter").isin(town.thefts.meter), 0.2, 1)
        assert np.allclose(wide(town, name), honest * recorded, atol=0.001)
    assert town.readings.voltage.equals(clean.readings.voltage)
    stolen_kwh = town.thefts.set_index("transformer").stolen_kwh
    assert np.allclose(missing_kwh(town), loss_kwh(town).add(stolen_kwh, fill_value=0), atol=0.01)


def test_a_joint_adds_its_resistance_and_its_heat_from_its_date(clean):
    town = simulate_town(replace(PERFECT, bad_joints=1, bad_joint_ohm=0.3, changes=Changes(loosened_joints=1)))
    assert town.joints.since.isna().sum() == 1
    assert list(town.joints.extra_ohm) == [0.3, 0.3]
    assert town.joints.dropna()[["meter", "since"]].to_numpy().tolist() == (
        town.changes[["subject", "changed_at"]].to_numpy().tolist()
    )
    assert np.allclose(town.truth.loop_r_ohm - clean.truth.loop_r_ohm, 0.3 * town.truth.meter.isin(town.joints.meter))
    assert (town.grid.nodes.loop_r_ohm - clean.grid.nodes.loop_r_ohm).sum() == pytest.approx(0.3)

    heat_kwh = 0
    for joint in town.joints.itertuples():
        voltage_v, p_kw, q_kvar = (wide(town, name)[joint.meter, ""] for name in ("voltage", "p_kw", "q_kvar"))
        extra_ohm = np.where(voltage_v.index < joint.since, 0, 0.3)
        drop_v = wide(clean, "voltage")[joint.meter, ""] - voltage_v
        assert np.allclose(drop_v, extra_ohm * 1000 * p_kw / voltage_v, rtol=0.06, atol=0.02)
        heat_kwh += (extra_ohm * 1000 * (p_kw**2 + q_kvar**2) / voltage_v**2).sum() / 12
    assert (loss_kwh(town) - loss_kwh(clean)).sum() == pytest.approx(heat_kwh, rel=0.1)


def test_crowding_one_phase_raises_the_losses_of_the_same_demand(clean):
    homes = clean.truth.query("transformer == 'T01' and channel == ''").meter
    town = simulate_town(PERFECT, rephased=dict.fromkeys(homes, "B"))
    assert town.truth.phase.equals(clean.truth.phase.mask(clean.truth.meter.isin(homes), "B"))
    assert town.truth.changed_at.isna().all()
    customers = clean.truth.meter.unique()
    pd.testing.assert_frame_equal(wide(town, "p_kw")[customers], wide(clean, "p_kw")[customers])
    ratio = loss_kwh(town) / loss_kwh(clean)
    assert ratio["T01"] > 1.2
    assert np.allclose(ratio.drop("T01"), 1, atol=0.01)


def test_impossible_rephasing_is_refused(clean):
    single, triple = (clean.truth.meter[clean.truth.channel == channel].iloc[0] for channel in ("", "L1"))
    for plan in ({"nobody": "A"}, {triple: "A"}, {single: "AB"}):
        with pytest.raises(InputError, match=next(iter(plan))):
            simulate_town(PERFECT, rephased=plan)


@pytest.mark.parametrize(
    ("field", "others"), [("thefts", {"head_share": 0.34}), ("bad_joints", {"three_phase_share": 1})]
)
def test_too_few_suitable_homes_are_refused(field, others):
    with pytest.raises(InputError, match=f"TownSpec.{field} is 2"):
        simulate_town(replace(PERFECT, days=0.1, **{field: 2}, **others))
