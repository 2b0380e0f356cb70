"""What each transformer carries, including when its meter is silent, and how that heats the conductors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from voltprint.impedance.capacitors import switching
from voltprint.model.network import Feeder, Measurements
from voltprint.numerics.arrays import Bools, Floats
from voltprint.numerics.common_mode import leading_eigenvectors

PATTERNS = 4
"""How many of the metered loads' main patterns an unmetered load may follow."""
DRIVERS = ("load", "recent load", "winter", "spring", "night", "morning")
"""What a conductor's temperature, and so its resistance, is taken to follow."""
LAG_HOURS = 3.0
"""The thermal time constant of a distribution transformer's oil."""


@dataclass(frozen=True)
class Loads:
    """Arrays of shape (2, transformers, times), for watts and vars."""

    guess: Floats
    """The head's reading, or else an estimate from the primary, nearby times and the other transformers."""
    measured: Bools
    share: Floats
    """Each load's part of whatever the source's meter shows beyond the guesses and losses; zero where measured."""
    surplus: Floats
    """The source's power less all guesses, with its gaps bridged, smoothed: (2, times)."""
    flicker: Floats
    """What the smoothing took out. A small difference of large readings, it is partly their noise."""
    steps_on: Floats
    """For each of the feeder's banks: (banks, times)."""
    banks_va: Floats
    """What they draw together, which is in neither ``surplus`` nor ``flicker``: (2, times)."""

    @property
    def unmetered(self) -> Bools:
        """The transformers whose watts are missing for most of the record."""
        return self.measured[0].mean(axis=1) < 0.5


def loads(feeder: Feeder, measurements: Measurements) -> Loads:
    """Each transformer's load at each time, from the best source that there is.

    That is its head meter, or else its primary meter less the booked losses. Failing both, it is the other
    transformers' load for each kVA of rating, plus its own departure from that, interpolated across the gap. The
    source's surplus is shared among such guesses by their variance, which grows with the square of the rating and the
    distance from a reading.

    Args:
        feeder: The network, for its ratings and booked impedances.
        measurements: Cleaned readings, in watts and vars.
    """
    rating = 1e3 * feeder.kva[:, None]
    head, primary = measurements.power_va[:, feeder.heads], measurements.power_va[:, feeder.primaries]
    r, x, g, b = feeder.booked[:, feeder.lines :, None]
    squared = feeder.hv_v[:, None] ** 2
    losses = np.stack([r, x]) * (primary**2).sum(axis=0) / squared + np.stack([g, b]) * squared
    load = np.where(np.isnan(head), primary - losses, head)
    known = ~np.isnan(load)
    source, ordinary = measurements.power_va[:, 0], ~feeder.is_customer
    with np.errstate(invalid="ignore"):
        usual = np.nansum(load[:, ordinary], axis=1) / (known * rating)[:, ordinary].sum(axis=1)
    usual = np.stack([bridged(row)[0] for row in np.where(np.isnan(usual), source / rating.sum(), usual)])
    doubt = np.zeros_like(load)
    for kind, number in np.argwhere(~known.all(axis=2)):
        like_the_rest = usual[kind] * ordinary[number]
        unusual, distance = bridged(load[kind, number] / rating[number] - like_the_rest)
        load[kind, number] = (like_the_rest + unusual) * rating[number]
        doubt[kind, number] = np.minimum(distance / 8, 1) * rating[number] ** 2
    doubt *= np.any(~np.isnan(source[:, None]), axis=2, keepdims=True)
    share = doubt / np.maximum(doubt.sum(axis=1, keepdims=True), 1e-9)
    level = source_level(feeder, measurements)
    steps_on = switching(feeder, measurements, load, level)
    step_va = np.array(
        [bank.step_siemens * feeder.zone_v[feeder.zone[bank.node]] ** 2 for bank in feeder.banks], complex
    )
    banks_va = np.stack([step_va.real, -step_va.imag]) @ steps_on * level**2
    surplus = np.stack([bridged(row)[0] for row in source - banks_va - load.sum(axis=1)])
    flicker = surplus - gaussian_filter1d(surplus, 1.5, mode="nearest")
    return Loads(load, ~np.isnan(head), share, surplus - flicker, flicker, steps_on, banks_va)


def source_level(feeder: Feeder, measurements: Measurements) -> Floats:
    """The source's voltage in per unit, with its gaps bridged. It is one where there is no source meter."""
    return bridged(measurements.voltage_v[0] / feeder.nominal_v - 1)[0] + 1


def patterns(feeder: Feeder, load: Loads) -> Floats:
    """The main patterns of the metered loads: the leading principal components of their load for each kVA.

    Returns:
        Weights over the transformers, for watts and for vars: (2, ``PATTERNS``, transformers).
    """
    weights = np.zeros((2, PATTERNS, len(feeder.kva)))
    for kind in range(2):
        rows = np.flatnonzero(load.measured[kind].mean(axis=1) > 0.5)
        if len(rows):
            per_unit = load.guess[kind, rows] / (1e3 * feeder.kva[rows, None])
            vectors = leading_eigenvectors(per_unit @ per_unit.T, PATTERNS, exact=True)[1][:, :PATTERNS].T
            weights[kind][: len(vectors), rows] = vectors / np.sqrt(len(rows))
    return weights


def shapes(feeder: Feeder, load: Loads, weights: Floats) -> Floats:
    """The per-unit series that unmetered loads are blended from: (2, PATTERNS + 2, times)."""
    rating = 1e3 * feeder.kva
    unmetered = max(rating[~load.measured[0].any(axis=1)].sum(), rating.min())
    level = np.full_like(load.surplus, 0.3)
    return np.concatenate([weights @ (load.guess / rating[:, None]), np.stack([level, load.surplus / unmetered], 1)], 1)


def drivers(feeder: Feeder, times: pd.DatetimeIndex, load: Floats) -> tuple[Floats, Floats]:
    """The series that each branch's temperature is taken to follow, as listed in ``DRIVERS``.

    Heat goes with the square of the loading k = |S| / rating, where the rating is that of all the transformers that the
    branch feeds. Oil follows it with a lag, dθ/dt = (k² - θ) / ``LAG_HOURS``. The air follows the year and the day.

    Args:
        feeder: The network.
        times: In local time.
        load: Each transformer's watts and vars, of shape (2, transformers, times).

    Returns:
        k² and θ, of shape (2, branches, times); and the cosine and sine of the year and of the day, (4, times).
    """
    feeds = feeder.path[feeder.lines :].T
    loading = ((feeds @ load) ** 2).sum(axis=0) / np.maximum(1e3 * np.abs(feeds) @ feeder.kva, 1)[:, None] ** 2
    hours = np.asarray((times - times[0]) / pd.Timedelta(hours=1))
    day = 2 * np.pi * np.asarray(times.hour + times.minute / 60) / 24
    year = (2 * np.pi * np.asarray(times.day_of_year) + day) / 365.25
    waves = np.stack([np.cos(year), np.sin(year), np.cos(day), np.sin(day)])
    return np.stack([loading, _lagged(loading, hours)]), waves


def bridged(series: Floats) -> tuple[Floats, Floats]:
    """The series with its gaps interpolated, and each point's distance in steps from a reading."""
    steps, known = np.arange(len(series)), np.flatnonzero(~np.isnan(series))
    if not len(known):
        return np.zeros(len(series)), np.full(len(series), np.inf)
    nearest = known[np.round(np.interp(steps, known, np.arange(len(known)))).astype(int)]
    return np.interp(steps, known, series[known]), np.abs(steps - nearest)


def _lagged(series: Floats, hours: Floats) -> Floats:
    """Rows through a first-order lag, which starts from their mean over one time constant."""
    keep = np.exp(-np.diff(hours) / LAG_HOURS)
    lagged = series.T.copy()
    lagged[0] = lagged[hours <= LAG_HOURS].mean(axis=0)
    for step in range(1, len(lagged)):
        lagged[step] += keep[step - 1] * (lagged[step - 1] - lagged[step])
    return lagged.T
