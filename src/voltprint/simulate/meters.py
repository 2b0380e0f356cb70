"""The meters: which are installed, what they report, their errors, and the theft that bypasses them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.simulate.draws import STEP_MINUTES, energy_kwh, pick_count, pick_share, pulses
from voltprint.simulate.grid import Grid
from voltprint.simulate.power_flow import Flow
from voltprint.simulate.spec import TownSpec

MEAN_GAP_INTERVALS = 4


POWER_DECIMALS = 3


def install_meters(spec: TownSpec, grid: Grid, points: pd.DataFrame, rng: np.random.Generator) -> Bools:
    """Mark the points with a reporting meter. At least one home always reports."""
    meters = points.drop_duplicates("meter")
    homes, heads = (meters.loc[meters["role"] == role, "meter"] for role in ("customer", "head"))
    if spec.street_meters is not None:
        homes = _streets(spec.street_meters, meters.loc[homes.index].join(grid.nodes["feeder"], on="node"), rng)
    reporting = homes[pick_share(rng, len(homes), max(spec.reporting_share, 1 / len(homes)))]
    installed = heads[pick_share(rng, len(heads), spec.head_share)]
    return points["meter"].isin([*reporting, *installed]).to_numpy()


def _streets(sizes: tuple[int, int], homes: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
    """The meters of one street on each transformer: some of the homes on its LV feeder with the most."""
    streets = []
    for _, own in homes.groupby("transformer"):
        street = own.loc[own["feeder"] == own["feeder"].mode()[0], "meter"]
        streets.append(street.iloc[rng.permutation(len(street))[: rng.integers(*sizes, endpoint=True)]])
    return pd.concat(streets)


def choose_energy_only(spec: TownSpec, points: pd.DataFrame, rng: np.random.Generator) -> list[str]:
    """The homes among `points` whose meters give active power and nothing else."""
    homes = points.loc[points["role"] == "customer", "meter"].unique()
    return list(homes[~pick_share(rng, len(homes), spec.voltage_share)])


def total_heads(flow: Flow, connections: pd.DataFrame) -> tuple[Flow, pd.DataFrame]:
    """Each head as one blank channel, with its mean voltage and its total power. Both arguments have the same rows."""
    is_head = flow.points["role"] == "head"
    kept = (~(is_head & flow.points["meter"].duplicated())).to_numpy()
    first = np.flatnonzero(kept)
    sum_v, p_kw, q_kvar = (np.add.reduceat(table, first, axis=1) for table in (flow.voltage_v, flow.p_kw, flow.q_kvar))
    points, connections = (
        table.assign(channel=table["channel"].mask(is_head, ""))[kept].reset_index(drop=True)
        for table in (flow.points, connections)
    )
    return Flow(points, sum_v / np.diff(first, append=len(kept)), p_kw, q_kvar), connections


def read_meters(spec: TownSpec, flow: Flow, rng: np.random.Generator, interval_minutes: int = 0) -> pd.DataFrame:
    """Read the exact flow through imperfect meters.

        voltage = round(gain · V + noise),    P = gain · mean P,    Q = gain · mean Q

    V is the interval's mean or, on a meter that takes snapshots, its last step. Each channel has one constant gain for
    voltage and another for power. Power is rounded to 1 W.

    Args:
        spec: Gives the sizes of the errors, and the share of the readings that is lost.
        flow: The exact values at the meters, at every five-minute step.
        rng: The random stream.
        interval_minutes: If not 0, this takes the place of the spec's interval.

    Returns:
        The long table of readings, by meter, channel and time. A gap is a missing row.
    """
    interval_minutes = interval_minutes or spec.interval_minutes
    steps = interval_minutes // STEP_MINUTES
    meter, names = pd.factorize(flow.points["meter"])
    present = ~gaps(rng, len(flow.voltage_v) // steps, len(names), spec.gap_share)[:, meter]
    values = {"voltage": _read_voltage(spec, _by_interval(flow.voltage_v, steps), meter, rng)}
    if spec.gives_power:
        gain = gains(rng, len(meter), spec.gain_error_percent)
        for name, exact in (("p_kw", flow.p_kw), ("q_kvar", flow.q_kvar)):
            values[name] = np.round(gain * _by_interval(exact, steps).mean(axis=1), POWER_DECIMALS)
    point, interval = np.nonzero(present.T)
    return pd.DataFrame(
        {
            "timestamp": spec.start_time + (interval + 1) * np.timedelta64(interval_minutes, "m"),
            "meter": pd.Categorical(flow.points["meter"])[point],
            "channel": pd.Categorical(flow.points["channel"])[point],
            **{name: table[interval, point] for name, table in values.items()},
        }
    )


def gaps(rng: np.random.Generator, intervals: int, meters: int, share: float) -> Bools:
    """Mark runs of lost readings, as intervals by meters.

    Runs start at random and have geometric lengths. They may overlap, so -ln(1 - share) of them cover a reading on
    average, which leaves the given `share` of the readings lost.
    """
    runs = rng.poisson(-np.log1p(-share) * intervals * meters / MEAN_GAP_INTERVALS)
    start, length = rng.integers(intervals, size=runs), rng.geometric(1 / MEAN_GAP_INTERVALS, runs)
    return pulses((intervals, meters), rng.integers(meters, size=runs), start, length, np.ones(runs)) > 0


def _read_voltage(spec: TownSpec, within_v: Floats, meter: Ints, rng: np.random.Generator) -> Floats:
    snapshot = pick_share(rng, meter.max() + 1, spec.snapshot_share)[meter]
    read_v = np.where(snapshot, within_v[:, -1], within_v.mean(axis=1)) * gains(
        rng, len(meter), spec.gain_error_percent
    )
    read_v += spec.noise_v * rng.standard_normal(read_v.shape)
    return rounded(read_v, spec.resolution_v)


def gains(rng: np.random.Generator, shape: int | tuple[int, ...], error_percent: float) -> Floats:
    """Factors around 1, with the given standard deviation."""
    return 1 + error_percent / 100 * rng.standard_normal(shape)


def rounded(values: Floats, resolution: float) -> Floats:
    """The nearest multiples of `resolution`; 0 means no rounding."""
    if resolution == 0:
        return values
    return np.round(np.round(values / resolution) * resolution, 9)  # 230.1, not 230.10000000000002


def _by_interval(exact: Floats, steps: int) -> Floats:
    intervals = len(exact) // steps
    return exact[: intervals * steps].reshape(intervals, steps, exact.shape[1])


def choose_thefts(spec: TownSpec, flow: Flow, spared: list[str], rng: np.random.Generator) -> pd.DataFrame:
    """On each of some transformers with a head, the heaviest user among the homes that are not `spared`."""
    points = flow.points.assign(used_kwh=energy_kwh(flow.p_kw))
    is_head = points["role"] == "head"
    watched = points["transformer"].isin(points.loc[is_head, "transformer"])
    free = points[watched & ~is_head & ~points["meter"].isin(spared)]
    homes = free.groupby(["meter", "transformer"], as_index=False)[["used_kwh"]].sum()
    heaviest = homes[homes["used_kwh"] > 0].sort_values("used_kwh").drop_duplicates("transformer", keep="last")
    names = pick_count(rng, sorted(heaviest["transformer"]), spec.thefts, "TownSpec.thefts", "transformers with heads")
    thefts = heaviest[heaviest["transformer"].isin(names)].sort_values("meter", ignore_index=True)
    return thefts[["meter", "transformer"]].assign(stolen_kwh=(1 - spec.theft_recorded_share) * thefts["used_kwh"])


def hide_stolen_power(spec: TownSpec, flow: Flow, thefts: pd.DataFrame) -> Flow:
    """The flow as the meters see it. Voltages still follow the whole load."""
    if thefts.empty:
        return flow
    recorded = np.where(flow.points["meter"].isin(thefts["meter"]), spec.theft_recorded_share, 1.0)
    return replace(flow, p_kw=recorded * flow.p_kw, q_kvar=recorded * flow.q_kvar)
