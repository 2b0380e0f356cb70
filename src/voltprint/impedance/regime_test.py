"""Find a record's regimes, by merging the clusters of times whose fitted parameters do not differ.

This is section 2.4 of the parameter-identification paper, which does not name its test. Here a cluster's parameters are
two factors, one on all resistances and one on all reactances. They are fitted to the voltages beside each meter's own
offset and impedances. Errors last for hours, so the factors' covariance comes from leaving out whole days in turn.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import date
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from voltprint.impedance.mv_model import Conditions, Model, Taps
from voltprint.impedance.regimes import DAY_TYPE, Regimes, clusters, electrical, peak_hours, usual_power
from voltprint.model.network import Feeder, Measurements
from voltprint.numerics.arrays import Floats, Ints, mean_or_zero, median, spread
from voltprint.numerics.common_mode import principal_components

LEVEL = 0.05
"""The chance of keeping any clusters apart that do not differ. Bonferroni's rule shares it among the pairs."""
FEWEST_DAYS = 4
"""A cluster seen on fewer days cannot be shown to differ."""
FEWEST_READINGS = 30
LEAST_CHANGE = 1e-3
"""No factor is known better than this, so that readings without noise do not make every difference count."""
SUBSAMPLE = 300
"""The most times that are clustered. The others join the nearest cluster, so the cost is linear in the record."""


def find_regimes(feeder: Feeder, measurements: Measurements, holidays: Collection[date], taps: Taps) -> Regimes:
    """Cluster the times, and merge the clusters whose fitted parameters do not differ.

    Args:
        feeder: The network as booked.
        measurements: Cleaned readings. A record of under ``FEWEST_DAYS`` days is one set.
        holidays: The dates that are not workdays, besides weekends.
        taps: The taps, which must already be known.
    """
    found = find_clusters(measurements, holidays, feeder.primaries.stop)
    return _tested(found, feeder, measurements, holidays, taps)


def calendar_regimes(feeder: Feeder, measurements: Measurements, holidays: Collection[date], taps: Taps) -> Regimes:
    """A quick stand-in for ``find_regimes``, whose clusters are simply peak or trough on a workday or a holiday."""
    scales, drawn = _features(measurements, holidays, feeder.primaries.stop)
    label = np.unique(drawn[:, DAY_TYPE], axis=0, return_inverse=True)[1]
    return _tested(_with_clusters(scales, drawn, label), feeder, measurements, holidays, taps)


def find_clusters(measurements: Measurements, holidays: Collection[date], rows: int | None = None) -> Regimes:
    """The regimes before the test, with each cluster of OPTICS as a set.

    `rows` is the number of rows for the source, heads and primaries, if the measurements have others after them.
    """
    scales, drawn = _features(measurements, holidays, rows)
    label = clusters(drawn) if len(drawn) >= 20 else np.zeros(len(drawn), int)
    axes = principal_components(drawn, 2)[1]
    return replace(_with_clusters(scales, drawn, label), axes=np.pad(axes, ((0, 2 - len(axes)), (0, 0))))


def merged(equations: Floats, days: Floats) -> Ints:
    """Merge the most alike pair of sets until all pairs differ, and return each cluster's set.

    Two sets are compared by Hotelling's T² = dᵀC⁻¹d, where d is the difference of their two factors and C its jackknife
    covariance. If they do not differ, T² (n - 2) / (2 (n - 1)) has the F distribution with 2 and n - 2 degrees of
    freedom, where n is the number of days on which the rarer set is seen.

    Args:
        equations: From ``daily_equations``.
        days: One where a cluster is seen on a day, else zero: (clusters, days).
    """
    set_of = np.arange(len(days))
    tests = len(days) * (len(days) - 1) / 2
    while set_of.max() > 0:
        chances = _chances(equations, days, set_of)
        first, second = max(chances, key=chances.__getitem__)
        if chances[first, second] < LEVEL / tests:
            break
        set_of = np.unique(np.where(set_of == second, first, set_of), return_inverse=True)[1]
    return set_of


def daily_equations(feeder: Feeder, measurements: Measurements, taps: Taps, cluster: Ints, count: int) -> Floats:
    """Each day's normal equations for the clusters' factors on R and X.

    Args:
        feeder: The network as booked.
        measurements: Cleaned readings.
        taps: The taps.
        cluster: Each time's cluster.
        count: The number of clusters.

    Returns:
        An array of shape (days, 2 * count, 2 * count + 1), whose last column is the right-hand side.
    """
    residual, drops, zones = _residual_and_drops(feeder, measurements, taps)
    starts = np.flatnonzero(np.diff(_days(measurements), prepend=-1))
    in_common = {zone: drops[:, :, zones == zone].sum(axis=0).mean(axis=1) for zone in np.unique(zones)}
    equations = np.zeros((len(starts), 2 * count, 2 * count + 1))
    for error, own, zone in zip(residual, np.moveaxis(drops, 2, 0), zones, strict=True):
        shared = in_common[zone]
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


def read_under(given: Conditions, model: Model, taps: Taps) -> tuple[Floats, Floats]:
    """Compare the readings with one power flow, whose source has its measured voltage, or else the nominal one.

    Returns:
        Each meter's voltage over the model's, (meters, times); and the watts and vars that leave each transformer,
        with no gaps, (2, transformers, times).
    """
    voltage = given.measurements.voltage_v[: given.feeder.primaries.stop]
    reading = given.read(model, taps, np.where(np.isnan(voltage[0]), given.feeder.nominal_v, voltage[0]))
    return voltage / reading.voltage_v[: len(voltage)], reading.power_va[:, given.feeder.heads]


def _residual_and_drops(feeder: Feeder, measurements: Measurements, taps: Taps) -> tuple[Floats, Floats, Ints]:
    """For the meters with a voltage: the books' errors less what their zone shares, their drops, and their zones.

    A drop is PR / U² or QX / U², with the loads that the branch feeds and no losses. The drops are of shape (lines or
    own, R or X, meters, times).
    """
    ratio, load = read_under(Conditions(feeder, measurements), Model.booked(feeder), taps)
    rows = np.flatnonzero(np.sum(~np.isnan(ratio), axis=1) >= FEWEST_READINGS)
    residual = np.log(ratio[rows])
    residual -= median(residual, 1)[:, None]
    residual[np.abs(residual) > 8 * spread(residual).max(initial=1e-6)] = np.nan
    zones = feeder.meter_zone[rows]
    for zone in np.unique(zones):
        residual[zones == zone] -= mean_or_zero(residual[zones == zone], 0)
    each = feeder.booked[:2, :, None] * (feeder.path[feeder.lines :].T @ load) / feeder.nominal_v**2
    path, lines = feeder.meter_path[rows], feeder.lines
    return residual, np.stack([path[:, :lines] @ each[:, :lines], path[:, lines:] @ each[:, lines:]]), zones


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


def _features(measurements: Measurements, holidays: Collection[date], rows: int | None) -> tuple[Regimes, Floats]:
    """Regimes that can give features, but have no clusters yet; and the features of a seeded sample of the times."""
    usual_va = usual_power(measurements)[:rows]
    values = electrical(measurements, usual_va)
    low, high = pd.DataFrame(values).quantile([0.005, 0.995]).to_numpy()
    half_range = np.where(high - low > 1e-9 * np.abs(high), (high - low) / 2, np.inf)
    peaks, none = peak_hours(measurements.times, values[:, 0]), np.zeros((0, 0))
    scales = Regimes(usual_va, peaks, np.nan_to_num((low + high) / 2), half_range, none, np.zeros(1, int), none)
    features = scales.features(measurements, holidays)
    return scales, np.nan_to_num(features[np.random.default_rng(0).permutation(len(features))[:SUBSAMPLE]])


def _with_clusters(scales: Regimes, drawn: Floats, label: Ints) -> Regimes:
    centres = np.array([drawn[label == number].mean(axis=0) for number in range(label.max() + 1)])
    return replace(scales, centres=centres, set_of=np.arange(len(centres)))


def _tested(
    found: Regimes, feeder: Feeder, measurements: Measurements, holidays: Collection[date], taps: Taps
) -> Regimes:
    count, day = len(found.centres), _days(measurements)
    if count == 1 or day.max() + 1 < FEWEST_DAYS:
        return replace(found, set_of=np.zeros(count, int))
    cluster = found.cluster(measurements, holidays)
    days = np.zeros((count, day.max() + 1))
    days[cluster, day] = 1
    return replace(found, set_of=merged(daily_equations(feeder, measurements, taps, cluster, count), days))


def _days(measurements: Measurements) -> Ints:
    return pd.factorize(measurements.times.tz_localize(None).normalize())[0]
