"""Plant faults in a town's readings: bad values, wrong clocks, other intervals and outages. `Faults` describes each."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.model.faults import Kind
from voltprint.numerics.arrays import Bools, Floats
from voltprint.simulate.changes import Stages
from voltprint.simulate.demand import Demand
from voltprint.simulate.draws import MINUTES_PER_DAY, STEP_MINUTES, interval_of_change, pick_count
from voltprint.simulate.grid import Grid
from voltprint.simulate.meters import read_meters, rounded
from voltprint.simulate.power_flow import Flow
from voltprint.simulate.spec import Faults, TownSpec
from voltprint.simulate.supply import Supply

VALUES = ("voltage", "p_kw", "q_kvar")
SPIKE_SHARE = 0.005
FEWEST_SPIKES = 3
SCALES = (10.0, 100.0, math.sqrt(3))
OUTAGE_MINUTES = (60, 480)
STUCK_MINUTES = (2 * MINUTES_PER_DAY, 5 * MINUTES_PER_DAY)


OFFSET_INTERVALS = (1, 2, 3)
ZONE_HOURS = (1, 2, 5, 8)
MONTHS_OFF_DAYS = (60, 300)
HIDE_OUTAGES = (Kind.DEAD, Kind.STUCK, Kind.FROZEN_CLOCK)
NEED_VOLTAGE = (Kind.SPIKE, Kind.ROUNDED, Kind.SCALED)
FAULT_COLUMNS = dict.fromkeys(["meter", "channel", "kind", "cause"], "object") | {
    "amount": "float64",
    "first": "datetime64[ns]",
    "last": "datetime64[ns]",
}
Row = tuple[str, str, str, str, float, pd.Timestamp | None, pd.Timestamp | None]


@dataclass(eq=False)
class FaultyMeter:
    """A meter that is given a fault, which alters or replaces its `readings`.

    `turn` counts the earlier meters that were given the same fault.
    """

    spec: TownSpec
    flow: Flow
    readings: pd.DataFrame
    turn: int
    rng: np.random.Generator


@dataclass(frozen=True)
class Fault:
    """A fault's size, its time if it does not hold throughout, and its channels if it does not touch them all."""

    amount: float = np.nan
    first: pd.Timestamp | None = None
    last: pd.Timestamp | None = None
    channels: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Outage:
    """The `meters`, reporting or not, and whole `transformers` that have no supply. `cause` is a field of `Faults`."""

    cause: str
    period: Fault
    meters: list[str]
    transformers: list[str]


def plant_faults(
    spec: TownSpec,
    flow: Flow,
    readings: pd.DataFrame,
    connections: pd.DataFrame,
    outages: list[Outage],
    energy_only: list[str],
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give meters the faults that the spec asks for. A meter that moves is never drawn.

    Args:
        spec: Gives the number of each fault.
        flow: The exact values, from which a meter with another interval is read again.
        readings: The table from `read_meters`.
        connections: Each metered channel's transformer, and its move if it has one.
        outages: The outages of mains and MV lines, from `plan_line_outages`.
        energy_only: The meters that give no voltage, and so can have no fault in it.
        rng: The random stream.

    Returns:
        The readings with their faults, and a table with a row for each fault on each channel.
    """
    if spec.faults == Faults():
        return readings, _table([])
    rows: list[Row] = []
    spoiled: dict[str, pd.DataFrame] = {}
    for cause, turn, meter in _choose(spec, connections, energy_only, rng):
        kind, plant = CAUSES[cause]
        own = flow.at((flow.points["meter"] == meter).to_numpy())
        faulty = FaultyMeter(spec, own, readings[readings["meter"] == meter].copy(), turn, rng)
        planted = plant(faulty)
        spoiled[meter] = faulty.readings.astype(readings.dtypes.to_dict())
        rows += [_row(meter, channel, kind, cause, planted) for channel in planted.channels or own.points["channel"]]
    if spoiled:
        readings = pd.concat([readings[~readings["meter"].isin(list(spoiled))], *spoiled.values()])
        readings = readings.sort_values(["meter", "channel", "timestamp"], ignore_index=True)
    faults = _table(rows)
    awake = connections[~connections["meter"].isin(faults.loc[faults["kind"].isin(HIDE_OUTAGES), "meter"])]
    rows += _read_outages(readings, [*_draw_transformer_outages(spec, awake, rng), *outages], awake, faults)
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


def _row(meter: str, channel: str, kind: Kind, cause: str, planted: Fault) -> Row:
    return meter, channel, kind.value, cause, planted.amount, planted.first, planted.last


def _table(rows: list[Row]) -> pd.DataFrame:
    return (
        pd.DataFrame(rows, columns=list(FAULT_COLUMNS))
        .astype(FAULT_COLUMNS)
        .sort_values(["meter", "channel"], ignore_index=True)
    )


def _read_outages(
    readings: pd.DataFrame, outages: list[Outage], connections: pd.DataFrame, faults: pd.DataFrame
) -> Iterator[Row]:
    """Zeros on every meter of `connections` that an outage darkens, each by its own clock."""
    ahead_minutes = faults[faults["kind"] == Kind.CLOCK].groupby("meter")["amount"].first()
    for outage in outages:
        fed = connections[connections["meter"].isin(outage.meters)]
        own = readings[readings["meter"].isin(fed["meter"])]
        ahead = pd.to_timedelta(ahead_minutes.reindex(own["meter"].astype(str), fill_value=0).to_numpy(), "m")
        dark = own.index[_during(own.assign(timestamp=own["timestamp"] - ahead), outage.period)]
        _read_zero(readings, readings.index.isin(dark))
        for meter, channel in zip(fed["meter"], fed["channel"], strict=True):
            yield _row(meter, channel, Kind.OUTAGE, outage.cause, outage.period)


def _during(readings: pd.DataFrame, period: Fault) -> Bools:
    return np.asarray(readings["timestamp"].between(period.first, period.last))


def _read_zero(readings: pd.DataFrame, rows: Bools) -> None:
    readings.loc[rows, _values(readings)] = 0.0


def _values(readings: pd.DataFrame) -> list[str]:
    return [name for name in VALUES if name in readings]


def _draw_transformer_outages(spec: TownSpec, connections: pd.DataFrame, rng: np.random.Generator) -> Iterator[Outage]:
    """Each takes the meters of `connections` that a transformer feeds at the time, and those of one tied to it."""
    cause, names = "transformer_outages", sorted(set(connections["transformer"]))
    for name in pick_count(rng, names, spec.faults.transformer_outages, f"Faults.{cause}", "transformers"):
        period = _draw_period(spec, rng, OUTAGE_MINUTES)
        then = connections["transformer"].mask(
            connections["changed_at"] > period.first, connections["transformer_before"]
        )
        dark = [name, *connections.loc[connections["tied_with"] == name, "transformer"].unique()]
        yield Outage(cause, period, list(connections.loc[then.isin(dark), "meter"]), dark)


def _draw_period(spec: TownSpec, rng: np.random.Generator, minutes: tuple[int, int]) -> Fault:
    """A run of intervals that covers at most half of the record."""
    length = max(1, min(math.ceil(rng.uniform(*minutes) / spec.interval_minutes), spec.intervals // 2))
    first = int(rng.integers(spec.intervals - length + 1))
    return Fault(first=spec.interval_end(first), last=spec.interval_end(first + length - 1))


def plan_line_outages(spec: TownSpec, stages: Stages, reporting: pd.Series, rng: np.random.Generator) -> list[Outage]:
    """Outages of LV mains and of MV lines, each of which darkens several of the `reporting` meters."""

    def periods(cause: str, names: list[str], what: str) -> Iterator[tuple[str, Fault, Grid]]:
        for name in pick_count(rng, names, getattr(spec.faults, cause), f"Faults.{cause}", what):
            period = _draw_period(spec, rng, OUTAGE_MINUTES)
            yield name, period, stages[max(i for i in stages if spec.interval_end(i) <= period.first)]

    outages = []
    if spec.faults.feeder_outages:
        mains = set.intersection(*(_shared_mains(grid, reporting) for grid in stages.values()))
        for name, period, grid in periods("feeder_outages", sorted(mains), "mains with several reporting homes"):
            homes = grid.channels.join(grid.nodes["feeder"], on="node")
            outages.append(Outage("feeder_outages", period, list(homes.loc[homes["feeder"] == name, "meter"]), []))
    if spec.faults.lateral_outages:
        lines = _mv_lines(stages[0], reporting)
        for name, period, grid in periods("lateral_outages", sorted(lines), "laterals or stretches of MV line"):
            units, points = grid.transformers, grid.all_channels
            cut = units.loc[units["mv_node"].isin(lines[name]), "transformer"]
            dark = [*cut, *units.loc[units["tied_with"].isin(cut), "transformer"]]
            meters = list(points.loc[points["transformer"].isin(dark), "meter"])
            outages.append(Outage("lateral_outages", period, meters, dark))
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
    ends = spec.interval_ends
    for outage in outages:
        steps = np.repeat((outage.period.first <= ends) & (ends <= outage.period.last), spec.steps_per_interval)
        homes = np.ix_(steps, grid.channels["meter"].isin(outage.meters))
        businesses = np.ix_(steps, grid.nodes.loc[supply.other_nodes, "transformer"].isin(outage.transformers))
        demand.p_kw[homes] = demand.q_kvar[homes] = 0
        if demand.leg_kva is not None:
            demand.leg_kva[homes] = 0
        supply.other_kw[businesses] = supply.other_kvar[businesses] = 0


def _spikes(meter: FaultyMeter) -> Fault:
    return _add_spikes(meter, (0.25, 0.9))


def _add_spikes(meter: FaultyMeter, size_pu: tuple[float, float]) -> Fault:
    """Single readings, too high or too low, on all of the meter's channels at once."""
    readings, rng = meter.readings, meter.rng
    time, times = pd.factorize(readings["timestamp"])
    hit = rng.permutation(len(times)) < max(FEWEST_SPIKES, SPIKE_SHARE * len(times))
    factor = 1 + hit * rng.choice([-1, 1], len(times)) * rng.uniform(*size_pu, len(times))
    readings["voltage"] = rounded(readings["voltage"].to_numpy() * factor[time], meter.spec.resolution_v)
    return Fault(first=times[hit].min(), last=times[hit].max())


def _small_spikes(meter: FaultyMeter) -> Fault:
    return _add_spikes(meter, (0.06, 0.18))


def _outage(meter: FaultyMeter) -> Fault:
    period = _draw_period(meter.spec, meter.rng, OUTAGE_MINUTES)
    _read_zero(meter.readings, _during(meter.readings, period))
    return period


def _zero_channel(meter: FaultyMeter) -> Fault:
    channel = str(meter.rng.choice(meter.flow.points["channel"]))
    _read_zero(meter.readings, (meter.readings["channel"] == channel).to_numpy())
    return Fault(channels=(channel,))


def _stuck(meter: FaultyMeter) -> Fault:
    period = _draw_period(meter.spec, meter.rng, STUCK_MINUTES)
    _hold(meter.readings, _during(meter.readings, period))
    return period


def _hold(readings: pd.DataFrame, rows: Bools) -> None:
    names = _values(readings)
    readings.loc[rows, names] = readings[rows].groupby("channel", observed=True)[names].transform("first")


def _dead(meter: FaultyMeter) -> Fault:
    """One voltage and no power, from start to end."""
    every = np.ones(len(meter.readings), bool)
    _hold(meter.readings, every)
    meter.readings[_values(meter.readings)[1:]] = 0.0
    return Fault()


def _whole_volts(meter: FaultyMeter) -> Fault:
    meter.readings["voltage"] = rounded(meter.readings["voltage"].to_numpy(), 1.0)
    return Fault()


def _scaled(meter: FaultyMeter) -> Fault:
    factor = SCALES[meter.turn % len(SCALES)]
    meter.readings["voltage"] = rounded(meter.readings["voltage"].to_numpy() * factor, meter.spec.resolution_v)
    return Fault(factor)


def _swapped_channels(meter: FaultyMeter) -> Fault:
    """Two channels trade their wires, and stay so."""
    one, other = meter.rng.choice(meter.flow.points["channel"], 2, replace=False).tolist()
    first = meter.spec.interval_end(interval_of_change(meter.rng, meter.spec.intervals))
    later, channel = meter.readings["timestamp"] >= first, meter.readings["channel"].copy()
    meter.readings.loc[later & (channel == one), "channel"] = other
    meter.readings.loc[later & (channel == other), "channel"] = one
    return Fault(first=first, channels=(one, other))


def _clock_offset(meter: FaultyMeter) -> Fault:
    return _shift(meter, meter.rng.choice(OFFSET_INTERVALS) * meter.spec.interval_minutes)


def _shift(meter: FaultyMeter, size_minutes: int) -> Fault:
    ahead_minutes = int(size_minutes * meter.rng.choice([-1, 1]))
    meter.readings["timestamp"] += pd.Timedelta(minutes=ahead_minutes)
    return Fault(ahead_minutes)


def _time_zone(meter: FaultyMeter) -> Fault:
    return _shift(meter, meter.rng.choice(ZONE_HOURS) * 60)


def _months_off(meter: FaultyMeter) -> Fault:
    return _shift(meter, int(meter.rng.integers(*MONTHS_OFF_DAYS)) * MINUTES_PER_DAY)


def _frozen_clock(meter: FaultyMeter) -> Fault:
    meter.readings["timestamp"] = meter.spec.interval_end(0)
    return Fault()


def _ignore_daylight_saving(meter: FaultyMeter) -> Fault:
    """Nothing to alter: this meter is passed over when the others' stamps become local time."""
    return Fault()


def _longer_interval(meter: FaultyMeter) -> Fault:
    factor = min(int(meter.rng.choice([2, 4])), meter.spec.intervals)
    return _read_every(meter, factor * meter.spec.interval_minutes)


def _read_every(meter: FaultyMeter, interval_minutes: int) -> Fault:
    meter.readings = read_meters(meter.spec, meter.flow, meter.rng, interval_minutes)
    return Fault(interval_minutes)


def _shorter_interval(meter: FaultyMeter) -> Fault:
    """The longest shorter interval that divides the town's."""
    usual = meter.spec.interval_minutes
    return _read_every(meter, max(n for n in range(STEP_MINUTES, usual, STEP_MINUTES) if usual % n == 0))


def _own_minute(meter: FaultyMeter) -> Fault:
    """Intervals that end some minutes after everyone else's, and are stamped so."""
    late_minutes = int(meter.rng.integers(1, meter.spec.interval_minutes))
    flow, whole, part = meter.flow, *divmod(late_minutes, STEP_MINUTES)

    def later(exact: Floats) -> Floats:
        weight = part / STEP_MINUTES
        return np.asarray((1 - weight) * exact[whole:-1] + weight * exact[whole + 1 :])

    delayed = replace(flow, voltage_v=later(flow.voltage_v), p_kw=later(flow.p_kw), q_kvar=later(flow.q_kvar))
    meter.readings = read_meters(meter.spec, delayed, meter.rng)
    meter.readings["timestamp"] += pd.Timedelta(minutes=late_minutes)
    return Fault(late_minutes)


# By the field of `Faults`. Swaps choose first, because only three-phase meters will do.
CAUSES: dict[str, tuple[Kind, Callable[[FaultyMeter], Fault]]] = {
    "swapped_channels": (Kind.SWAPPED, _swapped_channels),
    "spikes": (Kind.SPIKE, _spikes),
    "small_spikes": (Kind.SPIKE, _small_spikes),
    "outages": (Kind.OUTAGE, _outage),
    "zero_channels": (Kind.ALWAYS_ZERO, _zero_channel),
    "stuck": (Kind.STUCK, _stuck),
    "dead": (Kind.DEAD, _dead),
    "whole_volts": (Kind.ROUNDED, _whole_volts),
    "scaled": (Kind.SCALED, _scaled),
    "clock_offsets": (Kind.CLOCK, _clock_offset),
    "time_zones": (Kind.CLOCK, _time_zone),
    "months_off": (Kind.CLOCK, _months_off),
    "frozen_clocks": (Kind.FROZEN_CLOCK, _frozen_clock),
    "ignore_daylight_saving": (Kind.DAYLIGHT_SAVING, _ignore_daylight_saving),
    "longer_intervals": (Kind.INTERVAL, _longer_interval),
    "shorter_intervals": (Kind.INTERVAL, _shorter_interval),
    "own_minute": (Kind.OFF_GRID, _own_minute),
}
