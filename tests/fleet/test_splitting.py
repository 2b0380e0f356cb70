"""Rural feeders in miniature: two homes a transformer, and regulated zones whose first and last share nothing."""

import numpy as np
import pandas as pd
import pytest

from voltprint.fleet import splitting
from voltprint.fleet.supplies import sketch
from voltprint.model.readings import Readings

FEEDERS, TIMES = 5, 900
ZONES = [((1, 0, 0), 90), ((1, 1, 0), 20), ((0, 1, 0), 60), ((0, 1, 1), 10), ((0, 0, 1), 20)]
"""How much of each of three movements a zone has, and its homes."""
HOMES = sum(homes for _, homes in ZONES)
FEEDER = np.repeat(np.arange(FEEDERS), HOMES)
ALL = np.ones(len(FEEDER), bool)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(splitting, "MOST_CHANNELS", 600)


def voltages(shared=0.0):
    rng = np.random.default_rng(0)
    mix = np.repeat([weights for weights, _ in ZONES], [homes for _, homes in ZONES], axis=0)
    own = np.concatenate([mix @ rng.normal(size=(3, TIMES)) for _ in range(FEEDERS)])
    return (230 + own + shared * rng.normal(size=TIMES) + rng.normal(0, 0.3, own.shape)).astype(np.float32)


def sketches(voltage, part):
    times = pd.date_range("2025-03-01", periods=TIMES, freq="15min")
    rows = [np.flatnonzero(part == number) for number in range(part.max() + 1)]
    return [sketch(Readings(times, own.astype(object), own.astype(object), voltage[own]), own) for own in rows]


def booked(*, in_order=True):
    """Each meter's recorded transformer. One in each zone is booked to the next feeder."""
    transformer = np.arange(len(FEEDER)) // 2
    strays = np.array([3, 95, 130, 175, 190]) + HOMES
    transformer[strays] = transformer[strays + HOMES]
    return transformer if in_order else np.random.default_rng(1).permutation(transformer.max() + 1)[transformer]


def by_supply(voltage, transformer, fixed=~ALL):
    holder = splitting.holders(transformer)
    batch, _ = splitting.by_records(np.zeros(len(holder), int), holder, ALL.astype(int))
    return splitting.by_supply(sketches(voltage, batch), holder, fixed, ALL)


def same_groups(part, expected):
    return pd.factorize(part)[0].tolist() == pd.factorize(expected)[0].tolist()


@pytest.mark.parametrize("transformer", [booked(), booked(in_order=False), np.full(len(FEEDER), -1)])
def test_each_feeder_is_one_part_with_its_zones_and_strays(transformer):
    part, cut = by_supply(voltages(), transformer)
    assert same_groups(part, FEEDER)
    assert not cut


def test_feeders_on_one_large_supply_come_apart_whole():
    voltage = voltages(shared=1.0)
    part, cut = by_supply(voltage, booked())
    part = splitting.gathered(part, ALL.astype(int))
    assert cut
    assert same_groups(part, booked() * 2 // HOMES)
    # The stray whose zone shares least with its feeder is as like the same zone of the feeder that it is booked to.
    placed = np.arange(len(FEEDER)) != HOMES + 190
    assert same_groups(splitting.relocated(sketches(voltage, part), part, ~ALL)[placed], FEEDER[placed])


def test_strays_leave_their_recorded_substation_for_any_zone_of_their_own():
    part = booked() * 2 // HOMES
    assert same_groups(splitting.relocated(sketches(voltages(), part), part, ~ALL), FEEDER)


def test_a_meter_that_shows_no_supply_stays_with_its_record():
    voltage = voltages()
    voltage[[10, 2 * HOMES + 40, 2 * HOMES + 41]] = np.nan
    voltage[HOMES + 20] = np.roll(voltage[HOMES + 20], 4)
    assert same_groups(by_supply(voltage, booked())[0], FEEDER)


def test_a_fixed_meter_stays_with_its_record():
    transformer, stray = np.arange(len(FEEDER)) // 2, np.arange(len(FEEDER)) == 0
    transformer[stray] = transformer[-1]
    assert same_groups(by_supply(voltages(), transformer, stray)[0], np.where(stray, FEEDER[-1], FEEDER))


def test_a_few_meters_left_over_join_the_smallest_part():
    assert splitting.gathered(np.array([0, 1, 2, 3]), np.array([300, 1, 200, 0])).tolist() == [0, 1, 1, 1]
