"""Meter errors, against the same town read by perfect meters."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from voltprint.simulate import TownSpec, simulate_town

PERFECT = TownSpec(transformers=2, homes=(40, 40), days=1, gain_error_percent=0, noise_v=0, resolution_v=0, gap_share=0)


@cache
def readings(spec):
    return simulate_town(spec).readings


def voltages(**changes):
    return readings(replace(PERFECT, **changes)).pivot(
        index="timestamp", columns=["meter", "channel"], values="voltage"
    )


def test_means_and_snapshots_come_from_the_five_minute_values():
    intervals = voltages(interval_minutes=5).resample("15min", closed="right", label="right")
    means, snapshots, mixed = (voltages(snapshot_share=share) for share in (0, 1, 0.5))
    assert means.index[0] == means.index[0].normalize() + pd.Timedelta(minutes=15)
    np.testing.assert_allclose(means, intervals.mean())
    np.testing.assert_allclose(snapshots, intervals.last())
    is_snapshot = (mixed == snapshots).all()
    assert is_snapshot.equals(~(mixed == means).all())
    assert is_snapshot.groupby("meter", observed=True).all().mean() == 0.5


def test_gain_is_constant_for_a_channel():
    gain = voltages(gain_error_percent=0.5) / voltages()
    assert gain.std().max() < 1e-12
    assert gain.mean().std() == pytest.approx(0.005, rel=0.25)


def test_noise_has_the_given_size():
    assert (voltages(noise_v=0.3) - voltages()).to_numpy().std() == pytest.approx(0.3, rel=0.05)


def test_whole_volts():
    np.testing.assert_array_equal(voltages(resolution_v=1), voltages().round())


def test_gaps_are_missing_rows():
    full, gappy = (readings(replace(PERFECT, gap_share=share)) for share in (0, 0.2))
    assert gappy.notna().all(axis=None)
    assert 1 - len(gappy) / len(full) == pytest.approx(0.2, abs=0.03)


def test_only_installed_meters_appear():
    town = simulate_town(replace(PERFECT, reporting_share=0.3, head_share=0.5))
    assert town.grid.channels.meter.nunique() == 80
    assert town.records.role.value_counts().to_dict() == {"customer": 24, "head": 1}
    assert set(town.readings.meter.cat.categories) == set(town.records.meter)
