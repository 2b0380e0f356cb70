from dataclasses import replace
from functools import cache

import numpy as np

from voltprint.simulate import TownSpec
from voltprint.simulate.demand import draw_demand
from voltprint.simulate.draws import hours
from voltprint.simulate.layout import lay_out_grid

SPEC = TownSpec(transformers=2, homes=(50, 50), three_phase_share=0, days=4, pv_share=0, ev_share=0)
HOUR = hours(SPEC.steps) % 24


@cache
def power_kw(**changes):
    spec = replace(SPEC, **changes)
    return draw_demand(spec, lay_out_grid(spec, np.random.default_rng(0)), np.random.default_rng(1)).p_kw


def test_households_are_spiky_and_peak_in_the_evening():
    p_kw = power_kw()
    assert p_kw.min() > 0
    assert 0.4 < p_kw.mean() < 0.9
    assert np.median(p_kw.max(axis=0) / p_kw.mean(axis=0)) > 5
    assert p_kw[(HOUR > 18) & (HOUR < 21)].mean() > 1.2 * p_kw[(HOUR > 9) & (HOUR < 11)].mean()


def test_pv_generates_by_day_under_shared_cloud():
    made_kw = power_kw() - power_kw(pv_share=0.3)
    roofs_kw = made_kw[:, made_kw.any(axis=0)]
    assert roofs_kw.shape[1] == 30
    assert not roofs_kw[(HOUR < 6) | (HOUR > 18)].any()
    assert np.median(np.corrcoef(np.diff(roofs_kw, axis=0).T)) > 0.5


def test_cars_charge_at_their_chargers_power():
    charging_kw = (power_kw(ev_share=0.2) - power_kw()).round(6)
    assert set(np.unique(charging_kw)) == {0, 2.3, 3.7, 7.4}
