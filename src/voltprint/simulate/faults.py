"""Faults planted in a town's readings."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from voltprint.model.faults import Kind
from voltprint.numerics.arrays import Bools, Floats
from voltprint.simulate.changes import Stages
from voltprint.simulate.demand import Demand
from voltprint.simulate.draws import MINUTES_PER_DAY, STEP_MINUTES, partway, pick_count
from voltprint.simulate.grid import Grid
from voltprint.simulate.meters import read_meters, rounded
from voltprint.simulate.power_flow import Flow
from voltprint.simulate.spec import TownSpec
from voltprint.simulate.supply import Supply


@dataclass(eq=False)
class Site:
    """One meter. A fault alters or replaces its `readings`; `turn` counts the earlier meters with the same fault."""

    spec: TownSpec
    flow: Flow
    readings: pd.DataFrame
    turn: int
    rng: np.random.Generator


@dataclass(frozen=True)
class Planted:
    """A fault's size, its time if it does not hold throughout, and its channels if it does not touch them all."""

    amount: float = np.nan
    first: pd.Timestamp | None = None
    last: pd.Timestamp | None = None
    channels: tuple[str, ...] | None = None


VALUES = ("voltage", "p_kw", "q_kvar")
SPIKE_SHARE = 0.005
FEWEST_SPIKES = 3
SCALES = (10.0, 100.0, math.sqrt(3))
OUTAGE_MINUTES = (60, 480)
STUCK_MINUTES = (2 * MINUTES_PER_DAY, 5 * MINUTES_PER_DAY)


def spikes(site: Site) -> Planted:
    return _spike(site, (0.25, 0.9))


def small_spikes(site: Site) -> Planted:
    return _spike(site, (0.06, 0.18))


def _spike(site: Site, size_pu: tuple[float, float]) -> Planted:
    """Single readings, too high or too low, on all of the meter's channels at once."""
    readings, rng = site.readings, site.rng
    time, times = pd.factorize(readings["timestamp"])
    hit = rng.permutation(len(times)) < max(FEWEST_SPIKES, SPIKE_SHARE * len(times))
    factor = 1 + hit * rng.choice([-1, 1], len(times)) * rng.uniform(*size_pu, len(times))
    readings["voltage"] = rounded(readings["voltage"].to_numpy() * factor[time], site.spec.resolution_v)
    return Planted(first=times[hit].min(), last=times[hit].max())


def outage(site: Site) -> Planted:
    spell = draw_spell(site.spec, site.rng, OUTAGE_MINUTES)
    read_zero(site.readings, during(site.readings, spell))
    return spell


def zero_channel(site: Site) -> Planted:
    channel = str(site.rng.choice(site.flow.points["channel"]))
    read_zero(site.readings, (site.readings["channel"] == channel).to_numpy())
    return Planted(channels=(channel,))


def stuck(site: Site) -> Planted:
    spell = draw_spell(site.spec, site.rng, STUCK_MINUTES)
    _hold(site.readings, during(site.readings, spell))
    return spell


def dead(site: Site) -> Planted:
    """One voltage and no power, from start to end."""
    every = np.ones(len(site.readings), bool)
    _hold(site.readings, every)
    site.readings[_values(site.readings)[1:]] = 0.0
    return Planted()


def whole_volts(site: Site) -> Planted:
    site.readings["voltage"] = rounded(site.readings["voltage"].to_numpy(), 1.0)
    return Planted()


def scaled(site: Site) -> Planted:
    factor = SCALES[site.turn % len(SCALES)]
    site.readings["voltage"] = rounded(site.readings["voltage"].to_numpy() * factor, site.spec.resolution_v)
    return Planted(factor)


def swapped_channels(site: Site) -> Planted:
    """Two channels trade their wires, and stay so."""
    one, other = site.rng.choice(site.flow.points["channel"], 2, replace=False).tolist()
    first = site.spec.interval_end(partway(site.rng, site.spec.intervals))
    later, channel = site.readings["timestamp"] >= first, site.readings["channel"].copy()
    site.readings.loc[later & (channel == one), "channel"] = other
    site.readings.loc[later & (channel == other), "channel"] = one
    return Planted(first=first, channels=(one, other))


def draw_spell(spec: TownSpec, rng: np.random.Generator, minutes: tuple[int, int]) -> Planted:
    """A run of intervals that covers at most half of the record."""
    length = max(1, min(math.ceil(rng.uniform(*minutes) / spec.interval_minutes), spec.intervals // 2))
    first = int(rng.integers(spec.intervals - length + 1))
    return Planted(first=spec.interval_end(first), last=spec.interval_end(first + length - 1))


def during(readings: pd.DataFrame, spell: Planted) -> Bools:
    return np.asarray(readings["timestamp"].between(spell.first, spell.last))


def read_zero(readings: pd.DataFrame, rows: Bools) -> None:
    readings.loc[rows, _values(readings)] = 0.0


def _hold(readings: pd.DataFrame, rows: Bools) -> None:
    names = _values(readings)
    readings.loc[rows, names] = readings[rows].groupby("channel", observed=True)[names].transform("first")


def _values(readings: pd.DataFrame) -> list[str]:
    return [name for name in VALUES if name in readings]


OFFSET_INTERVALS = (1, 2, 3)
ZONE_HOURS = (1, 2, 5, 8)
MONTHS_OFF_DAYS = (60, 300)


def clock_offset(site: Site) -> Planted:
    return _shift(site, site.rng.choice(OFFSET_INTERVALS) * site.spec.interval_minutes)


def time_zone(site: Site) -> Planted:
    return _shift(site, site.rng.choice(ZONE_HOURS) * 60)


def months_off(site: Site) -> Planted:
    return _shift(site, int(site.rng.integers(*MONTHS_OFF_DAYS)) * MINUTES_PER_DAY)


def _shift(site: Site, size_minutes: int) -> Planted:
    ahead_minutes = int(size_minutes * site.rng.choice([-1, 1]))
    site.readings["timestamp"] += pd.Timedelta(minutes=ahead_minutes)
    return Planted(ahead_minutes)


def frozen_clock(site: Site) -> Planted:
    site.readings["timestamp"] = site.spec.interval_end(0)
    return Planted()


def ignore_daylight_saving(site: Site) -> Planted:
    """Nothing to alter: this meter is passed over when the others' stamps become local time."""
    return Planted()


def longer_interval(site: Site) -> Planted:
    factor = min(int(site.rng.choice([2, 4])), site.spec.intervals)
    return _read_every(site, factor * site.spec.interval_minutes)


def shorter_interval(site: Site) -> Planted:
    """The longest shorter interval that divides the town's."""
    usual = site.spec.interval_minutes
    return _read_every(site, max(n for n in range(STEP_MINUTES, usual, STEP_MINUTES) if usual % n == 0))


def _read_every(site: Site, interval_minutes: int) -> Planted:
    site.readings = read_meters(site.spec, site.flow, site.rng, interval_minutes)
    return Planted(interval_minutes)


def own_minute(site: Site) -> Planted:
    """Intervals that end some minutes after everyone else's, and are stamped so."""
    late_minutes = int(site.rng.integers(1, site.spec.interval_minutes))
    flow, whole, part = site.flow, *divmod(late_minutes, STEP_MINUTES)

    def later(exact: Floats) -> Floats:
        weight = part / STEP_MINUTES
        return np.asarray((1 - weight) * exact[whole:-1] + weight * exact[whole + 1 :])

    delayed = replace(flow, voltage_v=later(flow.voltage_v), p_kw=later(flow.p_kw), q_kvar=later(flow.q_kvar))
    site.readings = read_meters(site.spec, delayed, site.rng)
    site.readings["timestamp"] += pd.Timedelta(minutes=late_minutes)
    return Planted(late_minutes)


@dataclass(frozen=True)
class Outage:
    """The `meters`, reporting or not, and whole `transformers` that have no supply. `cause` is a field of `Faults`."""

    cause: str
    spell: Planted
    meters: list[str]
    transformers: list[str]


def plan_line_outages(spec: TownSpec, stages: Stages, reporting: pd.Series, rng: np.random.Generator) -> list[Outage]:
    """Outages of LV mains and of MV lines, each of which darkens several of the `reporting` meters."""

    def spells(cause: str, names: list[str], what: str) -> Iterator[tuple[str, Planted, Grid]]:
        for name in pick_count(rng, names, getattr(spec.faults, cause), f"Faults.{cause}", what):
            spell = draw_spell(spec, rng, OUTAGE_MINUTES)
            yield name, spell, stages[max(i for i in stages if spec.interval_end(i) <= spell.first)]

    outages = []
    if spec.faults.feeder_outages:
        mains = set.intersection(*(_shared_mains(grid, reporting) for grid in stages.values()))
        for name, spell, grid in spells("feeder_outages", sorted(mains), "mains with several reporting homes"):
            homes = grid.channels.join(grid.nodes["feeder"], on="node")
            outages.append(Outage("feeder_outages", spell, list(homes.loc[homes["feeder"] == name, "meter"]), []))
    if spec.faults.lateral_outages:
        lines = _mv_lines(stages[0], reporting)
        for name, spell, grid in spells("lateral_outages", sorted(lines), "laterals or stretches of MV line"):
            units, points = grid.transformers, grid.all_channels
            cut = units.loc[units["mv_node"].isin(lines[name]), "transformer"]
            dark = [*cut, *units.loc[units["tied_with"].isin(cut), "transformer"]]
            meters = list(points.loc[points["transformer"].isin(dark), "meter"])
            outages.append(Outage("lateral_outages", spell, meters, dark))
    return outages


def _shared_mains(grid: Grid, reporting: pd.Series) -> set[str]:
    homes = grid.channels[grid.channels["meter"].isin(reporting)].join(grid.nodes["feeder"], on="node")
    count = homes.groupby("feeder")["meter"].nunique()
    return set(count.index[count > 1]) - grid.tied_feeders


def _mv_lines(grid: Grid, reporting: pd.Series) -> dict[str, list[int]]:
    """The MV nodes of each lateral, or without laterals, of each transformer and those up to two spans beyond it."""
    heard = grid.channels.loc[grid.channels["meter"].isin(reporting), "transformer"]
    units = grid.transformers[grid.transformers["transformer"].isin(heard)]
    if (grid.transformers["lateral"] != "").any():
        laterals = grid.transformers[grid.transformers["lateral"].isin(set(units["lateral"]) - {""})]
        return {str(name): list(poles["mv_node"]) for name, poles in laterals.groupby("lateral")}
    parent = grid.nodes.loc[grid.nodes_of("mv"), "parent"]
    lines = {}
    for name, node in zip(units["transformer"], units["mv_node"], strict=True):
        near = [node, *parent.index[parent.isin([node, *parent.index[parent == node]])]]
        if units["mv_node"].isin(near).sum() > 1:
            lines[name] = near
    return lines


def shed_load(spec: TownSpec, grid: Grid, outages: list[Outage], demand: Demand, supply: Supply) -> None:
    """Take what the outages darken out of `demand` and `supply`, so that heads and neighbours feel its loss."""
    ends = pd.date_range(spec.interval_end(0), spec.interval_end(spec.intervals - 1), spec.intervals)
    for outage in outages:
        steps = np.repeat((outage.spell.first <= ends) & (ends <= outage.spell.last), spec.steps_per_interval)
        homes = np.ix_(steps, grid.channels["meter"].isin(outage.meters))
        businesses = np.ix_(steps, grid.nodes.loc[supply.other_nodes, "transformer"].isin(outage.transformers))
        demand.p_kw[homes] = demand.q_kvar[homes] = 0
        if demand.leg_kva is not None:
            demand.leg_kva[homes] = 0
        supply.other_kw[businesses] = supply.other_kvar[businesses] = 0


def draw_transformer_outages(spec: TownSpec, connections: pd.DataFrame, rng: np.random.Generator) -> Iterator[Outage]:
    """Each takes the meters of `connections` that a transformer feeds at the time, and those of one tied to it."""
    cause, names = "transformer_outages", sorted(set(connections["transformer"]))
    for name in pick_count(rng, names, spec.faults.transformer_outages, f"Faults.{cause}", "transformers"):
        spell = draw_spell(spec, rng, OUTAGE_MINUTES)
        then = connections["transformer"].mask(
            connections["changed_at"] > spell.first, connections["transformer_before"]
        )
        dark = [name, *connections.loc[connections["tied_with"] == name, "transformer"].unique()]
        yield Outage(cause, spell, list(connections.loc[then.isin(dark), "meter"]), dark)


# By the field of `Faults`. Swaps choose first, because only three-phase meters will do.
CAUSES: dict[str, tuple[Kind, Callable[[Site], Planted]]] = {
    "swapped_channels": (Kind.SWAPPED, swapped_channels),
    "spikes": (Kind.SPIKE, spikes),
    "small_spikes": (Kind.SPIKE, small_spikes),
    "outages": (Kind.OUTAGE, outage),
    "zero_channels": (Kind.ALWAYS_ZERO, zero_channel),
    "stuck": (Kind.STUCK, stuck),
    "dead": (Kind.DEAD, dead),
    "whole_volts": (Kind.ROUNDED, whole_volts),
    "scaled": (Kind.SCALED, scaled),
    "clock_offsets": (Kind.CLOCK, clock_offset),
    "time_zones": (Kind.CLOCK, time_zone),
    "months_off": (Kind.CLOCK, months_off),
    "frozen_clocks": (Kind.FROZEN_CLOCK, frozen_clock),
    "ignore_daylight_saving": (Kind.DAYLIGHT_SAVING, ignore_daylight_saving),
    "longer_intervals": (Kind.INTERVAL, longer_interval),
    "shorter_intervals": (Kind.INTERVAL, shorter_interval),
    "own_minute": (Kind.OFF_GRID, own_minute),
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
        dark = own.index[during(own.assign(timestamp=own["timestamp"] - ahead), outage.spell)]
        read_zero(readings, readings.index.isin(dark))
        for meter, channel in zip(fed["meter"], fed["channel"], strict=True):
            yield _row(meter, channel, Kind.OUTAGE, outage.cause, outage.spell)


def _table(rows: list[Row]) -> pd.DataFrame:
    return (
        pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS).sort_values(["meter", "channel"], ignore_index=True)
    )


def _row(meter: str, channel: str, kind: Kind, cause: str, planted: Planted) -> Row:
    return meter, channel, kind.value, cause, planted.amount, planted.first, planted.last
