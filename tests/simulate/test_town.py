from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.model.notes import InputError
from voltprint.simulate import AMERICAN, DEMO, PAPER_COMPACT, PAPER_LONG, RURAL, TownSpec, simulate_town

SMALL = TownSpec(transformers=2, homes=(5, 15), days=0.25)
paper_town = cache(simulate_town)
shares = st.floats(0, 1)


@st.composite
def specs(draw):
    transformers, on_poles = draw(st.integers(1, 4)), draw(st.booleans())
    return TownSpec(
        transformers=transformers,
        mv_feeders=draw(st.integers(1, transformers)),
        homes=(1, draw(st.integers(1, 12))),
        pole_transformers=on_poles,
        three_phase_share=0 if on_poles else draw(shares),
        direct_service_share=draw(shares),
        homes_per_feeder=draw(st.integers(1, 12)),
        days=draw(st.floats(0.05, 0.6)),
        interval_minutes=draw(st.sampled_from([5, 15, 30, 60])),
        pv_share=draw(shares),
        head_share=draw(shares),
        reporting_share=draw(st.floats(0.01, 1)),
        reports_power=draw(st.booleans()),
        gap_share=0,
        wrong_transformer_share=draw(shares),
        wrong_phase_share=draw(st.floats(0, 0.5)),
        blank_phase_share=draw(st.floats(0, 0.5)),
    )


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(specs(), st.integers(0, 2**32))
def test_any_town_is_consistent(spec, seed):
    town = simulate_town(spec, seed)
    readings, records, truth, nodes = town.readings, town.records, town.truth, town.grid.nodes
    assert ("p_kw" in readings) == ("q_kvar" in readings) == spec.reports_power
    assert readings.voltage.between(195, 265).all()
    assert (readings.groupby(["meter", "channel"], observed=True).timestamp.nunique() == spec.intervals).all()
    assert set(readings.meter) == set(records.meter)
    assert set(truth.meter) == set(records.meter[records.role == "customer"])
    assert set(records.transformer) <= set(town.grid.transformers.transformer)
    assert not truth.duplicated(["meter", "phase"]).any()
    assert (truth.groupby("feeder").transformer.nunique() == 1).all()
    assert (truth.loop_r_ohm > 0).all()
    assert (nodes.parent < nodes.index).all()


def test_the_seed_decides_the_town():
    first, again, other = (simulate_town(SMALL, seed) for seed in (3, 3, 4))
    for table in ("readings", "records", "truth"):
        pd.testing.assert_frame_equal(getattr(first, table), getattr(again, table), check_exact=True)
        assert not getattr(first, table).equals(getattr(other, table))


@pytest.mark.parametrize("spec", [PAPER_COMPACT, PAPER_LONG])
def test_paper_towns_have_the_papers_counts(spec):
    town = paper_town(spec)
    counts = pd.crosstab(town.truth.transformer, town.truth.phase).to_numpy().tolist()
    assert counts == [[59, 38, 57], [35, 45, 38], [8, 7, 4], [5, 4, 7]]
    assert town.records.role.tolist() == ["head"] * 4
    assert len(town.readings) == 96 * (307 + 12)


def median_correlations(spec):
    """Of voltage changes: within a phase, across a transformer's phases, and across transformers."""
    town = paper_town(spec)
    homes = town.readings[town.readings.channel == ""]
    change = homes.pivot(index="timestamp", columns="meter", values="voltage")[town.truth.meter].diff()[1:]
    r = np.corrcoef(change.to_numpy().T)
    unit, phase = (np.equal.outer(*[pd.factorize(town.truth[name])[0]] * 2) for name in ("transformer", "phase"))
    return np.median(r[unit & phase]), np.median(r[unit & ~phase]), np.median(r[~unit])


def test_short_cables_make_a_transformers_meters_alike():
    same_phase, other_phase, other_transformer = median_correlations(PAPER_COMPACT)
    assert same_phase > other_phase > 0.75 > other_transformer


def test_long_feeders_hide_the_transformer():
    same_phase, other_phase, other_transformer = median_correlations(PAPER_LONG)
    assert same_phase > other_transformer > other_phase


@pytest.mark.parametrize(("spec", "channels"), [(DEMO, (300, 400)), (RURAL, (120, 220)), (AMERICAN, (450, 600))])
def test_preset_sizes(spec, channels):
    town = simulate_town(replace(spec, days=0.1))
    assert channels[0] <= len(town.truth) <= channels[1]
    assert town.truth.groupby("transformer").meter.nunique().between(*spec.homes).all()
    assert (town.truth.groupby("transformer").phase.nunique() == 1).all() == spec.pole_transformers


@pytest.mark.parametrize(
    "change",
    [
        {"transformers": 0},
        {"transformers": 2.5},
        {"homes": (9, 3)},
        {"homes": 9},
        {"homes_by_phase": ((1, 2, 3),), "three_phase_share": 0},
        {"three_phase_share": 0.5, "pole_transformers": True},
        {"span_m": (0, 10)},
        {"mv_feeders": 3},
        {"substations": 2},
        {"small_mv_feeders": 1, "mv_feeders": 2},
        {"laterals": 1},
        {"laterals": 3, "pole_transformers": True, "three_phase_share": 0},
        {"three_phase_transformers": 3, "pole_transformers": True},
        {"wrong_laterals": 1},
        {"regulator_band_percent": 0.5},
        {"street_meters": (5, 2)},
        {"days": 0.001},
        {"days": float("nan")},
        {"interval_minutes": 7},
        {"pv_share": 1.5},
        {"noise_v": -1},
        {"reporting_share": 0},
        {"gap_share": 1},
        {"has_records": "no"},
        {"blank_phase_share": 0.6, "wrong_phase_share": 0.6},
    ],
    ids=str,
)
def test_a_bad_spec_names_its_field(change):
    with pytest.raises(InputError, match=f"TownSpec.{next(iter(change))} must be"):
        replace(SMALL, **change)


@pytest.mark.parametrize(("homes", "on_poles"), [(1, True), (20, True), (200, False)])
def test_the_smallest_and_largest_transformers(homes, on_poles):
    town = simulate_town(replace(AMERICAN if on_poles else SMALL, transformers=3, homes=(homes, homes), days=0.05))
    assert town.truth.groupby("transformer").meter.nunique().tolist() == [homes] * 3
    assert town.readings.voltage.between(215, 253).all()


def test_a_bad_seed_is_refused():
    with pytest.raises(InputError, match="seed"):
        simulate_town(SMALL, -1)
