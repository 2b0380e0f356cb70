"""Step 5: read the exact values through imperfect meters."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.simulate.clock import STEP_MINUTES
from voltprint.simulate.draws import pick_share
from voltprint.simulate.grid import Grid
from voltprint.simulate.meter_errors import gains, gaps, rounded
from voltprint.simulate.power_flow import Flow
from voltprint.simulate.spec import TownSpec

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
    """The long table of readings, by meter, channel and time. Power is always the interval's mean.

    `interval_minutes` overrides the spec's.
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


def _read_voltage(spec: TownSpec, within_v: Floats, meter: Ints, rng: np.random.Generator) -> Floats:
    snapshot = pick_share(rng, meter.max() + 1, spec.snapshot_share)[meter]
    read_v = np.where(snapshot, within_v[:, -1], within_v.mean(axis=1)) * gains(
        rng, len(meter), spec.gain_error_percent
    )
    read_v += spec.noise_v * rng.standard_normal(read_v.shape)
    return rounded(read_v, spec.resolution_v)


def _by_interval(exact: Floats, steps: int) -> Floats:
    intervals = len(exact) // steps
    return exact[: intervals * steps].reshape(intervals, steps, exact.shape[1])
