"""Step 6: choose the faulty meters and spoil their readings."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from voltprint.data.faults import Kind
from voltprint.simulate.draws import pick_count
from voltprint.simulate.faults import timing, values
from voltprint.simulate.faults.outages import Outage, draw_transformer_outages
from voltprint.simulate.faults.site import Planted, Site
from voltprint.simulate.power_flow import Flow
from voltprint.simulate.spec import TownSpec

# By the field of `Faults`. Swaps choose first, because only three-phase meters will do.
CAUSES: dict[str, tuple[Kind, Callable[[Site], Planted]]] = {
    "swapped_channels": (Kind.SWAPPED, values.swapped_channels),
    "spikes": (Kind.SPIKE, values.spikes),
    "small_spikes": (Kind.SPIKE, values.small_spikes),
    "outages": (Kind.OUTAGE, values.outage),
    "zero_channels": (Kind.ALWAYS_ZERO, values.zero_channel),
    "stuck": (Kind.STUCK, values.stuck),
    "dead": (Kind.DEAD, values.dead),
    "whole_volts": (Kind.ROUNDED, values.whole_volts),
    "scaled": (Kind.SCALED, values.scaled),
    "clock_offsets": (Kind.CLOCK, timing.clock_offset),
    "time_zones": (Kind.CLOCK, timing.time_zone),
    "months_off": (Kind.CLOCK, timing.months_off),
    "frozen_clocks": (Kind.FROZEN_CLOCK, timing.frozen_clock),
    "ignore_daylight_saving": (Kind.DAYLIGHT_SAVING, timing.ignore_daylight_saving),
    "longer_intervals": (Kind.INTERVAL, timing.longer_interval),
    "shorter_intervals": (Kind.INTERVAL, timing.shorter_interval),
    "own_minute": (Kind.OFF_GRID, timing.own_minute),
}
HIDE_OUTAGES = (Kind.DEAD, Kind.STUCK, Kind.FROZEN_CLOCK)
NEED_VOLTAGE = (Kind.SPIKE, Kind.ROUNDED, Kind.SCALED)
COLUMNS = dict.fromkeys(["meter", "channel", "kind", "cause"], "object") | {
    "amount": "float64",
    "first": "datetime64[ns]",
    "last": "datetime64[ns]",
}
Row = tuple[Any, ...]


def plant_faults(
    spec: TownSpec,
    flow: Flow,
    readings: pd.DataFrame,
    connections: pd.DataFrame,
    outages: list[Outage],
    energy_only: list[str],
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The readings with their faults, and a row for each fault on each channel. A meter that moves is never drawn."""
    rows: list[Row] = []
    spoiled: dict[str, pd.DataFrame] = {}
    for cause, turn, meter in _choose(spec, connections, energy_only, rng):
        kind, plant = CAUSES[cause]
        own = flow.at((flow.points["meter"] == meter).to_numpy())
        site = Site(spec, own, readings[readings["meter"] == meter].copy(), turn, rng)
        planted = plant(site)
        spoiled[meter] = site.readings.astype(readings.dtypes.to_dict())
        rows += [_row(meter, channel, kind, cause, planted) for channel in planted.channels or own.points["channel"]]
    if spoiled:
        readings = pd.concat([readings[~readings["meter"].isin(list(spoiled))], *spoiled.values()])
        readings = readings.sort_values(["meter", "channel", "timestamp"], ignore_index=True)
    faults = _table(rows)
    awake = connections[~connections["meter"].isin(faults.loc[faults["kind"].isin(HIDE_OUTAGES), "meter"])]
    rows += _read_outages(readings, [*draw_transformer_outages(spec, awake, rng), *outages], awake, faults)
    return readings, _table(rows)


def _choose(
    spec: TownSpec, connections: pd.DataFrame, energy_only: list[str], rng: np.random.Generator
) -> Iterator[tuple[str, int, str]]:
    role = "head" if spec.faults.on_heads else "customer"
    free = connections[(connections["role"] == role) & connections["changed_at"].isna()].groupby("meter").size()
    for cause in CAUSES:
        fit = free.index[free == 3] if cause == "swapped_channels" else free.index
        if CAUSES[cause][0] in NEED_VOLTAGE:
            fit = fit[~fit.isin(energy_only)]
        chosen = pick_count(rng, list(fit), getattr(spec.faults, cause), f"Faults.{cause}", f"{role} meters")
        free = free.drop(chosen)
        yield from ((cause, turn, meter) for turn, meter in enumerate(chosen))


def _read_outages(
    readings: pd.DataFrame, outages: list[Outage], connections: pd.DataFrame, faults: pd.DataFrame
) -> Iterator[Row]:
    """Zeros on every meter of `connections` that an outage darkens, each by its own clock."""
    ahead_minutes = faults[faults["kind"] == Kind.CLOCK].groupby("meter")["amount"].first()
    for outage in outages:
        fed = connections[connections["meter"].isin(outage.meters)]
        own = readings[readings["meter"].isin(fed["meter"])]
        ahead = pd.to_timedelta(ahead_minutes.reindex(own["meter"].astype(str), fill_value=0).to_numpy(), "m")
        dark = own.index[values.during(own.assign(timestamp=own["timestamp"] - ahead), outage.spell)]
        values.read_zero(readings, readings.index.isin(dark))
        for meter, channel in zip(fed["meter"], fed["channel"], strict=True):
            yield _row(meter, channel, Kind.OUTAGE, outage.cause, outage.spell)


def _table(rows: list[Row]) -> pd.DataFrame:
    return (
        pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS).sort_values(["meter", "channel"], ignore_index=True)
    )


def _row(meter: str, channel: str, kind: Kind, cause: str, planted: Planted) -> Row:
    return meter, channel, kind.value, cause, planted.amount, planted.first, planted.last
