"""Meters that take turns with no service point, and campaigns that lie months apart."""

import numpy as np
import pandas as pd
import pytest

import voltprint
from voltprint.simulate import TownSpec, simulate_town


@pytest.fixture(scope="module")
def town():
    spec = TownSpec(transformers=1, homes=(12, 12), days=4, reports_power=True, three_phase_share=0, gap_share=0)
    return simulate_town(spec, 2)


@pytest.fixture(scope="module")
def plain(town):
    return voltprint.reconstruct(town.readings, town.records).losses


def later(town):
    return town.readings.timestamp > town.readings.timestamp.quantile(0.5)


@pytest.mark.parametrize("role", ["customer", "head"])
def test_a_replaced_meter_is_counted_once(town, plain, role):
    old = town.records[town.records.role == role][:3]
    meter = town.readings.meter.astype(str)
    readings = town.readings.assign(meter=meter.mask(meter.isin(old.meter) & later(town), meter + "x"))
    result = voltprint.reconstruct(readings, pd.concat([town.records, old.assign(meter=old.meter + "x")]))
    assert (result.quality.fault == "meter replaced").sum() == (6 if role == "customer" else 0)
    for column in ("customers_kwh", "head_kwh"):
        np.testing.assert_allclose(result.losses[column], plain[column], rtol=1e-3)


def test_a_meter_that_only_falls_silent_was_not_replaced(town):
    lost = (town.readings.meter == town.truth.meter[0]) & later(town)
    assert "meter replaced" not in set(voltprint.inspect(town.readings[~lost], town.records).quality.fault)


def test_energy_is_not_scaled_to_the_months_between_campaigns(town, plain):
    readings = town.readings.assign(timestamp=town.readings.timestamp + later(town) * pd.Timedelta(days=91))
    result = voltprint.reconstruct(readings, town.records)
    np.testing.assert_allclose(result.losses.customers_kwh, plain.customers_kwh, rtol=0.01)
    assert any("91 days with no readings" in note for note in result.notes)
