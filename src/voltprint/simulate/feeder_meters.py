"""The meters of a simulated MV network: where they are, and how they err."""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.model.network import Measurements
from voltprint.numerics.arrays import Bools, Floats
from voltprint.simulate.feeder_layout import Layout
from voltprint.simulate.feeder_spec import FeederSpec
from voltprint.simulate.meters import gains, gaps, rounded

SPIKE_SIZE = (0.05, 0.3)


def meter_places(spec: FeederSpec, layout: Layout, metered: Bools, customer_metered: Bools) -> pd.DataFrame:
    """The records of every place where a meter could be, with a blank `meter` where there is none.

    The feeders' source meters come first, then the heads, the primary meters, and the MV customers and generators.
    """
    units, feeders, customers = layout.transformers.transformer[: spec.transformers], layout.feeders, layout.customers
    sources = ["feeder-source"] if len(feeders) == 1 else [f"{bus}-source" for bus in feeders.bus]
    names = [*sources, *(f"{unit}-{role}" for role in ("head", "primary") for unit in units), *customers.load]
    installed = np.r_[[spec.source_meter] * len(feeders), metered, metered & spec.primary_meters, customer_metered]
    counts = [len(feeders), len(units), len(units), len(customers)]
    places = pd.DataFrame(
        {
            "meter": np.where(installed, names, "").astype(object),
            "role": np.repeat(["source", "head", "primary", "customer"], counts).astype(object),
            "transformer": [*[""] * len(feeders), *units, *units, *[""] * len(customers)],
            "bus": [*feeders.bus, *[""] * (2 * len(units)), *customers.bus],
        }
    )
    return places if len(feeders) > 1 or customer_metered.any() else places.drop(columns="bus")


def read_without_noise(
    spec: FeederSpec, places: pd.DataFrame, voltage_v: Floats, power_va: Floats, rng: np.random.Generator
) -> Measurements:
    """What each meter would read with its gain errors alone: one for voltage, and one for both P and Q."""
    installed = np.where(places.meter != "", 1.0, np.nan)[:, None]
    voltage_v = voltage_v * installed * gains(rng, installed.shape, spec.voltage_gain_error_percent)
    power_va = power_va * installed * gains(rng, installed.shape, spec.power_gain_error_percent)
    return Measurements(spec.times, places.meter.to_numpy(object), voltage_v, power_va)


def add_noise(spec: FeederSpec, clean: Measurements, rng: np.random.Generator) -> Measurements:
    """Noise in proportion to each reading, then rounding."""
    voltage_v = clean.voltage_v * gains(rng, clean.voltage_v.shape, spec.voltage_noise_percent)
    power_va = clean.power_va * gains(rng, clean.power_va.shape, spec.power_noise_percent)
    return replace(
        clean, voltage_v=rounded(voltage_v, spec.resolution_v), power_va=rounded(power_va, 1000 * spec.resolution_kw)
    )


def add_faults(spec: FeederSpec, read: Measurements, rng: np.random.Generator) -> Measurements:
    """Spikes in the voltage, readings that are all zeros, and gaps."""
    meters, intervals = shape = read.voltage_v.shape
    spike = (rng.random(shape) < spec.spike_share) * rng.choice([-1, 1], shape) * rng.uniform(*SPIKE_SIZE, shape)
    zero = rng.random(shape) < spec.zero_share
    kept = np.where(gaps(rng, intervals, meters, spec.gap_share).T, np.nan, ~zero)
    voltage_v = rounded(read.voltage_v * (1 + spike), spec.resolution_v)
    return replace(read, voltage_v=voltage_v * kept, power_va=read.power_va * kept)


def keep_inputs(role: pd.Series, read: Measurements) -> Measurements:
    """What a prediction is given: the sources' readings, and the power of the heads and the MV customers."""
    voltage_v, power_va = read.voltage_v.copy(), read.power_va.copy()
    voltage_v[role != "source"] = np.nan
    power_va[:, role == "primary"] = np.nan
    return replace(read, voltage_v=voltage_v, power_va=power_va)


def readings_table(read: Measurements) -> pd.DataFrame:
    """One row for each reading, by meter and time."""
    row, time = np.nonzero(np.isfinite(read.power_va[0]))
    p_kw, q_kvar = read.power_va[:, row, time] / 1000
    return pd.DataFrame(
        {
            "timestamp": read.times[time],
            "meter": pd.Categorical(read.meter)[row].remove_unused_categories(),
            "voltage": read.voltage_v[row, time],
            "p_kw": p_kw,
            "q_kvar": q_kvar,
        }
    )
