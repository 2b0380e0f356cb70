"""The supply tree: substations, MV feeders, laterals, regulators and capacitor banks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from voltprint.simulate import FEEDERS, LATERALS, ONE_HOME, SCATTERED, Changes, simulate_town

# Exact heads on four three-phase transformers in a row, with hardly any load of their own.
PROBES = replace(
    ONE_HOME,
    transformers=4,
    three_phase_transformers=4,
    laterals=0,
    regulators=0,
    capacitors=0,
    mv_span_m=(3000, 3000),
    unequal_mv_lines=False,
    off_nominal_tap_share=0,
    demand_scale=0.001,
    pv_share=0,
    ev_share=0,
    days=1,
    interval_minutes=5,
    head_share=1,
    gain_error_percent=0,
    noise_v=0,
    resolution_v=0,
    gap_share=0,
)


def head_pu(town, transformer):
    readings = town.readings[town.readings.meter == f"{transformer}-head"]
    return readings.voltage.to_numpy().reshape(3, -1).T / PROBES.nominal_v


def positions(town, node):
    return town.controls[town.controls.node == node].pivot(index="timestamp", columns="phase", values="position").values


def test_the_supply_is_as_noisy_as_measured():
    town = simulate_town(replace(FEEDERS, days=3))
    readings = town.readings.astype({"meter": str, "channel": str}).merge(town.truth)
    readings["step_v"] = readings.groupby(["meter", "channel"]).voltage.diff()
    step_v = readings.groupby(["timestamp", "transformer", "phase"]).step_v.mean().unstack().mean(axis=1).unstack()
    units = town.grid.transformers
    substation, feeder = (np.equal.outer(*[pd.factorize(units[name])[0]] * 2) for name in ("substation", "mv_feeder"))
    r = step_v.corr().to_numpy()
    assert np.median(r[~substation]) == pytest.approx(0.45, abs=0.06)
    assert np.median(r[substation & ~feeder]) == pytest.approx(0.6, abs=0.06)
    assert 0.8 < np.median(r[feeder & ~np.eye(len(r), dtype=bool)]) < 0.87
    assert step_v.std().median() == pytest.approx(2, abs=0.25)
    assert sorted(units.mv_feeder.value_counts()) == [1, 2, 2, 3, 3, 3, 3, 3]


def test_one_street_reports_on_each_transformer_with_no_phase_on_record():
    town = simulate_town(replace(SCATTERED, days=0.02))
    streets = town.truth.groupby("transformer").agg({"meter": "nunique", "feeder": "nunique"})
    assert len(streets) == 16
    assert streets.meter.between(2, 12).all()
    assert set(streets.feeder) == {1}
    assert (town.truth.groupby("meter").size() == 3).mean() == pytest.approx(0.8, abs=0.1)
    assert set(town.records.phase) == {""}


@pytest.mark.parametrize(("spec", "channels"), [(LATERALS, 600), (ONE_HOME, 400)])
def test_a_lateral_has_one_phase_and_one_zone(spec, channels):
    town = simulate_town(replace(spec, days=0.02, gap_share=0, wrong_phase_share=0, wrong_laterals=2))
    homes = town.truth.merge(town.grid.transformers, on="transformer", suffixes=("", "_unit"))
    homes = homes.merge(town.records, on="meter", suffixes=("", "_recorded"))
    assert len(homes) == pytest.approx(channels, rel=0.1)
    assert homes.zone.nunique() == 3
    assert homes.query("phase_unit == 'ABC'").transformer.nunique() == 4
    assert set(homes.query("channel != ''").phase_unit) == {"ABC"}

    laterals = homes.query("lateral != '' and phase_recorded != ''").groupby("lateral")
    assert len(laterals) == spec.laterals
    assert (laterals[["phase", "zone", "phase_recorded"]].nunique() == 1).all(axis=None)
    assert (laterals.phase.first() != laterals.phase_recorded.first()).sum() == 2


def test_three_phase_homes_do_not_move_to_a_pole():
    changes = Changes(transformer_moves=15, feeder_transfers=3)
    spec = replace(LATERALS, transformers=10, homes=(5, 6), laterals=1, lateral_share=0.6, days=0.03, changes=changes)
    truth = simulate_town(spec).truth
    assert truth.changed_at.notna().sum() > 15
    assert set(truth.channel[truth.changed_at.notna()]) == {""}


def test_each_phase_of_a_regulator_steps_only_when_its_voltage_leaves_the_band():
    """The change splits the record in two, across which the taps must carry on."""
    spec = replace(PROBES, regulators=1, changes=Changes(new_pv_systems=1))
    town = simulate_town(spec, seed=1)
    (regulator,) = town.grid.nodes_of("regulator")
    taps = positions(town, regulator)
    units = town.grid.transformers.set_index("mv_node").transformer
    feeding = units[town.grid.nodes.parent[regulator]]
    error_pu = head_pu(town, feeding) * (1 + 0.00625 * taps) - spec.source_set_point_pu
    assert np.abs(error_pu).max() == pytest.approx(0.01, abs=0.0005)

    moves = np.diff(taps, axis=0)
    if_held_pu = error_pu[1:] - 0.00625 * moves
    assert (np.sign(moves) * if_held_pu)[moves != 0].max() < -0.008
    assert (np.count_nonzero(moves, axis=1) == 1).sum() > 10

    free = simulate_town(replace(spec, regulator_band_percent=50), seed=1)
    for unit in town.grid.transformers.itertuples():
        ratio = head_pu(town, unit.transformer) / head_pu(free, unit.transformer)
        np.testing.assert_allclose(ratio, 1 + 0.00625 * taps * (unit.zone == regulator), atol=0.003)


def test_a_capacitor_bank_lifts_the_voltage_by_its_kvar_times_the_reactance():
    spec = replace(PROBES, transformers=1, three_phase_transformers=1)
    town, plain = simulate_town(replace(spec, capacitors=1)), simulate_town(spec)
    closed = positions(town, town.grid.capacitor_nodes[0])
    assert np.abs(np.diff(closed[:, 0])).sum() == 2
    x_ohm = 3 * 0.2 + 0.66  # the line and the source
    rise_pu = head_pu(town, "T01") - head_pu(plain, "T01")
    np.testing.assert_allclose(rise_pu, np.tile(closed, 3) * 450e3 * x_ohm / 10e3**2, atol=0.0003)
