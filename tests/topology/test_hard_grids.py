"""Every kind of grid and label, changes over time, and honest doubt."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voltprint
from voltprint.simulate import AMERICAN, BLIND, RURAL, SPARSE, Changes, TownSpec, simulate_town

TOWN = TownSpec(transformers=4, homes=(25, 45), days=8)


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param(replace(AMERICAN, transformers=40, days=7), id="pole transformers"),
        pytest.param(replace(RURAL, homes=(2, 3), days=7), id="two or three homes"),
        pytest.param(replace(SPARSE, unrecorded_transformers=0), id="early roll-out"),
    ],
)
def test_hard_grids(identified, spec):
    _, _, rows = identified(spec)
    assert rows.right.mean() >= 0.9
    assert rows.right[rows.confidence >= 0.95].mean() >= 0.98
    assert rows.right[rows.status == "corrected"].all()


def test_with_no_labels_it_finds_the_groups_but_claims_no_names(identified):
    town, result, _ = identified(replace(BLIND, homes=(20, 60)))
    assert result.assignments.transformer.nunique() == BLIND.transformers
    assert voltprint.evaluate(result, town.truth).ari["both"] > 0.97
    assert (result.assignments.status == "uncertain").all()
    assert len(result.field_checks) <= 4 * BLIND.transformers


def test_a_transformer_in_no_record_gets_a_group_of_its_own(identified):
    town, _, rows = identified(replace(TOWN, unrecorded_transformers=1, unrecorded_blank_share=1))
    unrecorded = ~rows.transformer_true.isin(town.records.transformer)
    assert set(rows.transformer[unrecorded]) == {"unnamed group 1"}
    assert rows.right[~unrecorded].all()


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        (Changes(phase_moves=4), "phase"),
        (Changes(transformer_moves=2), "transformer"),
        (Changes(feeder_transfers=1), "feeder transfer"),
    ],
)
def test_moves_are_found_and_dated(identified, changes, kind):
    town, result, rows = identified(replace(TOWN, changes=changes))
    moved = town.truth.dropna(subset="changed_at").merge(result.changes, on=["meter", "channel"], how="outer")
    assert ((moved.changed_at_x - moved.changed_at_y).abs() <= pd.Timedelta(days=1)).all()
    assert (moved.transformer_before_x == moved.transformer_before_y).all()
    assert set(moved.kind) == {kind}
    assert rows.right.all()


def test_new_pv_and_tap_changes_are_not_moves(identified):
    _, result, rows = identified(replace(TOWN, changes=Changes(new_pv_systems=10, tap_changes=2)))
    assert result.changes.empty
    assert rows.right.all()


@settings(max_examples=8)
@given(seed=st.integers(0, 999), alike=st.sampled_from([None, 0, 0.1]), heads=st.sampled_from([0, 1]))
def test_readings_that_say_nothing_change_nothing(seed, alike, heads):
    """Pure noise; or one voltage for all, with or without noise."""
    town, rng = simulate_town(replace(TOWN, homes=(8, 16), days=2, head_share=heads), 0), np.random.default_rng(seed)
    step = pd.factorize(town.readings.timestamp, sort=True)[0]
    shared = 0 if alike is None else np.cumsum(rng.normal(0, 0.5, step.max() + 1))[step]
    voltage = 230 + shared + rng.normal(0, 1 if alike is None else alike, len(step))
    found = voltprint.identify(town.readings.assign(voltage=voltage), town.records).assignments
    assert not (found.status == "corrected").any()
    assert found.confidence.max() < 0.95
    assert (found.transformer == found.recorded_transformer).mean() > 0.95
