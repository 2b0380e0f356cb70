"""The equipment that is really in a simulated MV network: its impedances, its heating, and its off-load taps."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from voltprint.model.books import impedances
from voltprint.model.network import PARAMETERS, Network
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.simulate.draws import pick_share
from voltprint.simulate.feeder_layout import OVERSIZE_STEPS, SIZES_KVA, Layout, nameplates, routes
from voltprint.simulate.feeder_spec import FeederSpec
from voltprint.simulate.grid import TAP_STEP_PERCENT

CHANGE_WINDOW = (0.15, 0.85)  # The part of the record in which a tap may change.
CHARGING_SCATTER_PERCENT, CAPACITOR_SCATTER_PERCENT = 10.0, 3.0


class Thermal(NamedTuple):
    """How a kind of branch heats up."""

    booked_c: float  # the temperature at which the books give its resistance
    idle_rise_c: float  # above the air, with no load
    load_rise_c: float  # further, at full load
    metal_c: float  # how far below 0 °C its metal's resistance extrapolates to nothing
    lag_minutes: float


LINE = Thermal(20.0, 0.0, 40.0, 228.0, 20.0)
TRANSFORMER = Thermal(75.0, 10.0, 55.0, 235.0, 150.0)


@dataclass(frozen=True, eq=False)
class Plant:
    """What is really there."""

    network: Network
    """With resistances at the books' temperatures, every tap neutral, and no loads."""
    gross_error: list[str]
    """The lines that have another conductor than booked, and the transformers that are larger."""


def branch_values(network: Network) -> Floats:
    """R and X in Ω, and G and B in S, for the lines and then the transformers. A line's G and B are zero."""
    return pd.concat([network.lines, network.transformers])[list(PARAMETERS)].fillna(0).to_numpy(float).T


def draw_plant(
    spec: FeederSpec, radial: Layout, layout: Layout, rng: np.random.Generator, for_further: np.random.Generator
) -> Plant:
    """Draw the equipment that is really there.

    A gross error is a transformer that is one or two sizes larger than booked, or a line with half or twice the booked
    R. Every value but that line's R then scatters log-normally:

        true = booked · exp(e · scatter_percent / 100),    e ~ N(0, 1)

    A line's R and X share part of their error, as they would if its length were wrong.

    Args:
        spec: Gives the scatter.
        radial: The feeders alone, which draw from `rng`, and have the gross errors.
        layout: The feeders with their further plant, which draws from `for_further`.
        rng: The random stream.
        for_further: Another.
    """
    oversize = pick_share(rng, spec.transformers, spec.gross_error_share)
    steps = oversize * rng.integers(1, OVERSIZE_STEPS + 1, spec.transformers)
    kva = SIZES_KVA[np.searchsorted(SIZES_KVA, radial.transformers.kva) + steps]

    lines, count = radial.lines, len(layout.lines)
    wrong = (lines.r_ohm > 0).to_numpy(copy=True)
    wrong[wrong] = pick_share(rng, wrong.sum(), spec.gross_error_share)
    if spec.wrong_conductors_matter:
        wrong = lines.index.isin(by_drop(radial)[: wrong.sum()])

    values, units = branch_values(layout.network), count + np.arange(spec.transformers)
    values[0, : len(lines)] *= np.where(wrong, rng.choice([0.5, 2.0], len(lines)), 1)
    values[:, units] = impedances(pd.DataFrame(nameplates(kva)))
    scatter_percent = np.full(values.shape, float(spec.line_scatter_percent))
    scatter_percent[:, count:] = [[getattr(spec, f"transformer_{letter}_scatter_percent")] for letter in "rxgb"]
    scatter_percent[0, np.flatnonzero(wrong)] = 0  # Scatter could undo the error.
    error = _draw_errors(count, len(layout.transformers), for_further)
    error[:, np.r_[line_order(radial), units]] = _draw_errors(len(lines), len(units), rng)
    values *= np.exp(error * scatter_percent / 100)

    def scattered(booked: pd.Series, percent: float) -> pd.Series:
        return booked * np.exp(for_further.normal(size=len(booked)) * percent / 100)

    network = layout.network
    network = replace(
        network,
        lines=network.lines.assign(
            charging_siemens=scattered(network.lines.charging_siemens, CHARGING_SCATTER_PERCENT)
        ),
        transformers=network.transformers.assign(kva=np.r_[kva, network.transformers.kva[len(kva) :]]),
        shunts=network.shunts.assign(b_siemens=scattered(network.shunts.b_siemens, CAPACITOR_SCATTER_PERCENT)),
    )
    return Plant(with_values(network, values), [*lines.line[wrong], *radial.transformers.transformer[oversize]])


def with_values(network: Network, values: Floats) -> Network:
    """The inverse of `branch_values`."""
    lines, units = np.split(values, [len(network.lines)], axis=1)
    return replace(
        network,
        lines=network.lines.assign(r_ohm=lines[0], x_ohm=lines[1]),
        transformers=network.transformers.assign(**dict(zip(PARAMETERS, units, strict=True))),
    )


def _draw_errors(lines: int, transformers: int, rng: np.random.Generator) -> Floats:
    error = rng.normal(size=(len(PARAMETERS), lines + transformers))
    length = rng.normal(size=lines)  # A wrong length scales a line's R and X alike.
    error[:2, :lines] = 0.6 * error[:2, :lines] + 0.8 * length
    return error


def line_order(radial: Layout) -> Ints:
    """The rows of the lines, breadth first."""
    return radial.routes.order[radial.routes.order < len(radial.lines)]


def by_drop(layout: Layout) -> Ints:
    """The rows of the lines, starting with the one whose resistance drops the most voltage."""
    return np.argsort(-layout.lines.r_ohm.to_numpy() * layout.carried_kva)


def resistance_ohm(
    spec: FeederSpec, network: Network, bus: Ints, kva: Floats, load_va: Floats, ambient_c: Floats
) -> Floats:
    """Each branch's resistance at its temperature θ, as branches by times.

        R = R_booked (metal_c + θ) / (metal_c + booked_c)
        θ = ambient_c + idle_rise_c + load_rise_c · lagged (S / S_rated)²

    The constants are those of `Thermal`, and the lag is of first order. A branch's S and S_rated are the sums over the
    loads whose shortest way it is on.

    Args:
        spec: Gives the interval.
        network: The true plant.
        bus: The row of each load's bus.
        kva: The rating of each load, or of its transformer.
        load_va: W and var, of shape (2, loads, times).
        ambient_c: The air's temperature at each time.
    """
    r_ohm = np.repeat(branch_values(network)[0][:, None], len(ambient_c), axis=1)
    if not spec.thermal:
        return r_ohm
    feeds, lines = routes(network).path[bus].T, len(network.lines)
    heating = np.sum((feeds @ load_va) ** 2, axis=0) / np.maximum(1000 * feeds @ kva, 1)[:, None] ** 2
    for rows, kind in ((slice(lines), LINE), (slice(lines, None), TRANSFORMER)):
        booked_c, idle_rise_c, load_rise_c, metal_c, lag_minutes = kind
        kept = np.exp(-spec.interval_minutes / lag_minutes)
        lagged, _ = lfilter([1 - kept], [1, -kept], heating[rows], zi=kept * heating[rows, :1])
        r_ohm[rows] *= (metal_c + ambient_c + idle_rise_c + load_rise_c * lagged) / (metal_c + booked_c)
    return r_ohm


def draw_taps(spec: FeederSpec, may_change: Bools, rng: np.random.Generator) -> Floats:
    """Tap percent as transformers by times. A unit that `may_change` does so at most once, by one step."""
    count = spec.transformers
    position = pick_share(rng, count, spec.off_nominal_tap_share) * rng.choice(
        [-2, -1, 1, 2], count, p=[0.1, 0.4, 0.4, 0.1]
    )
    positions = np.repeat(position[:, None], len(spec.times), axis=1)
    for unit in rng.choice(np.flatnonzero(may_change), spec.tap_changes, replace=False):
        first = max(1, int(rng.uniform(*CHANGE_WINDOW) * spec.intervals))
        positions[unit, first:] -= np.sign(position[unit]) or rng.choice([-1, 1])
    return positions * TAP_STEP_PERCENT
