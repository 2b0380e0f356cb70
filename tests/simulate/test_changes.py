from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from voltprint.model.notes import InputError
from voltprint.simulate import Changes, TownSpec, simulate_town

STILL = TownSpec(
    transformers=3,
    homes=(9, 12),
    homes_per_feeder=6,
    days=2,
    reports_power=True,
    gap_share=0,
    gain_error_percent=0,
    noise_v=0,
)
POLES = replace(STILL, pole_transformers=True, three_phase_share=0)


def wide(town, name):
    return town.readings.pivot(index="timestamp", columns=["meter", "channel"], values=name)


@pytest.fixture(scope="module")
def still():
    return simulate_town(STILL)


@pytest.mark.parametrize(
    ("spec", "changes", "moved_part"),
    [
        (STILL, Changes(phase_moves=3), "phase"),
        (STILL, Changes(transformer_moves=3), "transformer"),
        (STILL, Changes(feeder_transfers=1), "transformer"),
        (POLES, Changes(transformer_moves=2, feeder_transfers=1), "transformer"),
    ],
)
def test_each_head_carries_the_homes_that_the_truth_gives_it_at_the_time(spec, changes, moved_part):
    town = simulate_town(replace(spec, changes=changes))
    moved = town.truth.dropna(subset="changed_at")
    assert moved.meter.nunique() >= max(2, len(town.changes))
    assert (moved[moved_part] != moved[f"{moved_part}_before"]).all()
    assert set(moved.changed_at) == set(town.changes.changed_at)
    assert all(row.feeder.startswith(row.transformer) for row in moved.itertuples())

    homes = town.readings.merge(town.truth, on=["meter", "channel"])
    for name in ("transformer", "phase"):
        homes[name] = homes[name].mask(homes.timestamp < homes.changed_at, homes[f"{name}_before"])
    homes["meter"], homes["channel"] = homes.transformer + "-head", homes.phase.map({"A": "L1", "B": "L2", "C": "L3"})
    drawn_kw = homes.groupby(["meter", "channel", "timestamp"], as_index=False).p_kw.sum()
    both = drawn_kw.merge(town.readings, on=["meter", "channel", "timestamp"], suffixes=("", "_head"))
    assert len(both) == len(drawn_kw)
    assert np.allclose(both.p_kw, both.p_kw_head, rtol=0.08, atol=0.2)


def test_a_whole_feeder_moves_and_the_records_stay(still):
    town = simulate_town(replace(STILL, changes=Changes(feeder_transfers=1)))
    [change] = town.changes.itertuples()
    moved = town.truth.changed_at.notna()
    assert moved.equals(still.truth.feeder == change.subject)
    assert np.allclose(town.truth.loop_r_ohm, still.truth.loop_r_ohm)
    pd.testing.assert_frame_equal(town.records, still.records)
    step_v = (wide(town, "voltage") - wide(still, "voltage"))[town.truth.meter[moved].unique()].abs().max(axis=1)
    assert step_v[step_v > 0.15].index[0] == change.changed_at


def test_new_pv_exports_by_day_from_its_date(still):
    town = simulate_town(replace(STILL, changes=Changes(new_pv_systems=1)), seed=0)
    [change] = town.changes.itertuples()
    made_kw = (wide(still, "p_kw") - wide(town, "p_kw"))[change.subject].sum(axis=1)
    risen_v = (wide(town, "voltage") - wide(still, "voltage"))[change.subject].mean(axis=1)
    assert not made_kw[(made_kw.index < change.changed_at) | (made_kw.index.hour < 5)].any()
    assert made_kw.max() > 0.2
    assert risen_v[made_kw > 0.2].mean() > 0
    assert town.truth.changed_at.isna().all()


def test_a_tap_change_steps_one_transformers_voltage(still):
    town = simulate_town(replace(STILL, changes=Changes(tap_changes=1)))
    [change] = town.changes.itertuples()
    step = (wide(town, "voltage") / wide(still, "voltage") - 1).abs()
    fed = [*town.truth.meter[town.truth.transformer == change.subject], f"{change.subject}-head"]
    expected = 0.025 * np.outer(step.index >= change.changed_at, step.columns.get_level_values("meter").isin(fed))
    assert np.allclose(step, expected, atol=0.004)
    assert town.truth.changed_at.isna().all()


@pytest.mark.parametrize(
    ("spec", "changes"),
    [(POLES, Changes(phase_moves=1)), (replace(STILL, transformers=1), Changes(feeder_transfers=1))],
)
def test_impossible_changes_are_refused(spec, changes):
    with pytest.raises(InputError, match="move"):
        replace(spec, changes=changes)
