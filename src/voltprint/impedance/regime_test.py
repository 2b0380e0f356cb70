"""Find a record's regimes, by merging the clusters of times whose fitted parameters do not differ."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import fdtrc

from voltprint.impedance.loads import spread
from voltprint.impedance.mv_model import Conditions, Model, Taps
from voltprint.impedance.node_equations import drop
from voltprint.impedance.regimes import Regimes, clusters, electrical, peak_hours, usual_power
from voltprint.model.network import Feeder, Measurements
from voltprint.numerics.arrays import Floats, Ints, mean_or_zero, median

# Merge the clusters whose fitted parameters do not differ (section 2.4 of the paper).
#
# A cluster's parameters are two factors, on all resistances and on all reactances, fitted to the voltages beside each
# meter's own offset and impedances. Errors last for hours, so the factors' covariance comes from
# leaving out whole days.

LEVEL = 0.05
"""The chance of keeping any clusters apart that do not differ. Bonferroni's rule shares it among the pairs."""
FEWEST_DAYS = 4
"""A cluster seen on fewer days cannot be shown to differ."""
FEWEST_READINGS = 30
LEAST_CHANGE = 1e-3
"""No factor is known better than this, so that readings without noise do not make every difference count."""


def daily_equations(feeder: Feeder, measurements: Measurements, taps: Taps, cluster: Ints, count: int) -> Floats:
    """Each day's normal equations for the clusters' factors: (days, 2 * count, 2 * count + 1), right side last."""
    residual, drops = _residual_and_drops(feeder, measurements, taps)
    day = pd.factorize(measurements.times.tz_localize(None).normalize())[0]
    starts = np.flatnonzero(np.diff(day, prepend=-1))
    shared = drops.sum(axis=0).mean(axis=1) if len(residual) else 0
    equations = np.zeros((len(starts), 2 * count, 2 * count + 1))
    for error, own in zip(residual, np.moveaxis(drops, 2, 0), strict=True):
        nuisance = np.vstack([np.ones_like(error), *own, shared]).T
        factors = np.eye(count)[cluster][:, :, None] * (own.sum(axis=0) - shared).T[:, None]
        columns = np.column_stack([factors.reshape(len(error), -1), np.nan_to_num(error)])
        kept = np.abs(error) <= 8 * spread(error)
        for _ in range(2):
            left = columns - nuisance @ np.linalg.lstsq(nuisance[kept], columns[kept], rcond=1e-9)[0]
            noise = np.maximum(spread(left[kept, -1]), 1e-6)
            kept &= np.abs(left[:, -1]) < 6 * noise
        left *= kept[:, None] / noise
        equations += [part[:, :-1].T @ part for part in np.split(left, starts[1:])]
    return equations


def _residual_and_drops(feeder: Feeder, measurements: Measurements, taps: Taps) -> tuple[Floats, Floats]:
    """The books' voltage errors less what all meters share, and the drops: (lines or own, R or X, meters, times)."""
    level = np.full(len(measurements.times), feeder.nominal_v)
    source_v = np.where(np.isnan(measurements.voltage_v[0]), level, measurements.voltage_v[0])
    reading = Conditions(feeder, measurements).read(Model.booked(feeder), taps, source_v)
    rows = np.sum(~np.isnan(measurements.voltage_v), axis=1) >= FEWEST_READINGS
    residual = np.log(measurements.voltage_v[rows] / reading.voltage_v[rows])
    residual -= median(residual, 1)[:, None]
    residual[np.abs(residual) > 8 * spread(residual).max(initial=1e-6)] = np.nan
    residual -= mean_or_zero(residual, 0)
    (p, q), u, (r, x) = reading.flow.power, reading.flow.voltage, feeder.booked[:2, :, None]
    each = np.stack([drop(p, q, u, r, 0 * x)[0], drop(p, q, u, 0 * r, x)[0]]) / u
    path, line = feeder.meter_path[rows], np.arange(len(feeder.name)) < feeder.lines
    return residual, np.stack([(path * line) @ each, (path * ~line) @ each])


def merged(equations: Floats, days: Floats) -> Ints:
    """Each cluster's set. The most alike pair is merged until all differ. `days` is (clusters, days), one if seen."""
    set_of = np.arange(len(days))
    tests = len(days) * (len(days) - 1) / 2
    while set_of.max() > 0:
        chances = _chances(equations, days, set_of)
        first, second = max(chances, key=chances.__getitem__)
        if chances[first, second] < LEVEL / tests:
            break
        set_of = np.unique(np.where(set_of == second, first, set_of), return_inverse=True)[1]
    return set_of


def _chances(equations: Floats, days: Floats, set_of: Ints) -> dict[tuple[int, int], float]:
    """The p-value of Hotelling's test, with a jackknife covariance, that two sets have the same factors."""
    member = np.eye(set_of.max() + 1)[set_of]
    # The first set is the reference: what all sets share is already in the meters' own impedances.
    join = np.kron(member, np.eye(2))[:, 2:]
    rest = equations.sum(axis=0) - equations
    factors = np.linalg.solve(join.T @ rest[..., :-1] @ join + np.eye(join.shape[1]), join.T @ rest[..., -1:])
    factors = np.pad(factors.reshape(len(rest), -1, 2), ((0, 0), (1, 0), (0, 0)))
    seen = np.sum(member.T @ days > 0, axis=1)
    chances = {}
    for first, second in combinations(range(len(seen)), 2):
        gap, count = factors[:, first] - factors[:, second], min(seen[first], seen[second])
        chances[first, second] = 1.0
        if count >= FEWEST_DAYS:
            covariance = (len(gap) - 1) * np.cov(gap.T, bias=True) + LEAST_CHANGE**2 * np.eye(2)
            squared = gap.mean(axis=0) @ np.linalg.solve(covariance, gap.mean(axis=0))
            chances[first, second] = float(fdtrc(2, count - 2, squared * (count - 2) / (2 * (count - 1))))
    return chances


SUBSAMPLE = 1000
"""The most times that are clustered. The others join the nearest cluster, so the cost is linear in the record."""


def find_regimes(feeder: Feeder, measurements: Measurements, holidays: Collection[date], taps: Taps) -> Regimes:
    """The regimes of cleaned readings whose taps are known. A record of a few days is one set."""
    found = find_clusters(measurements, holidays)
    count, day = len(found.centres), pd.factorize(measurements.times.tz_localize(None).normalize())[0]
    if count == 1 or day.max() + 1 < FEWEST_DAYS:
        return replace(found, set_of=np.zeros(count, int))
    cluster = found.cluster(measurements, holidays)
    days = np.zeros((count, day.max() + 1))
    days[cluster, day] = 1
    return replace(found, set_of=merged(daily_equations(feeder, measurements, taps, cluster, count), days))


def find_clusters(measurements: Measurements, holidays: Collection[date]) -> Regimes:
    """The regimes before the test, with each cluster as a set."""
    scales = _scales(measurements)
    features = scales.features(measurements, holidays)
    drawn = np.nan_to_num(features[np.random.default_rng(0).permutation(len(features))[:SUBSAMPLE]])
    label = clusters(cdist(drawn, drawn)) if len(drawn) >= 20 else np.zeros(len(drawn), int)
    centres = np.array([drawn[label == number].mean(axis=0) for number in range(label.max() + 1)])
    centred = drawn - drawn.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1].T[:-3:-1]
    return replace(scales, centres=centres, set_of=np.arange(len(centres)), axes=_oriented(axes))


def _scales(measurements: Measurements) -> Regimes:
    """Regimes that can give features, and have no clusters yet."""
    usual_va = usual_power(measurements)
    values = electrical(measurements, usual_va)
    low, high = pd.DataFrame(values).quantile([0.005, 0.995]).to_numpy()
    half_range = np.where(high - low > 1e-9 * np.abs(high), (high - low) / 2, np.inf)
    peaks, none = peak_hours(measurements.times, values[:, 0]), np.zeros((0, 0))
    return Regimes(usual_va, peaks, np.nan_to_num((low + high) / 2), half_range, none, np.zeros(1, int), none)


def _oriented(axes: Floats) -> Floats:
    """With each axis's largest entry positive, since an eigenvector's sign is arbitrary."""
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
