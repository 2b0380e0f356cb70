"""Regimes: the sets of times within which a feeder's parameters hold still.

Each time is described by its load, its voltage and its place in the calendar, and the times are clustered. The method
is that of "A Data Preprocessing Based on Cluster and Testing of Parameter Identification Method in Power Distribution
Network", Energies 15(21), 8007, 2022. ``regime_test`` then merges the clusters into sets.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from voltprint.model.network import Measurements
from voltprint.numerics.arrays import Bools, Floats, Ints

DAY_TYPE = slice(3, 7)
MONTHS = slice(7, None)
"""The columns are P, Q, U, peak, trough, workday, holiday, and then the twelve months."""
MONTH_WEIGHT = 0.5
"""No month of a year holds the tenth of its samples that a cluster needs, so months count for less."""
LEVELS = 40
"""How many radii are tried."""
FURTHEST = 1.5
"""Scaled P, Q and U are clipped here, so that a spike is no cluster of its own."""


@dataclass(frozen=True)
class Regimes:
    """All that is needed to put any time, old or new, into its set."""

    usual_va: Floats
    """From ``usual_power``, for the source, the heads and the primaries. Any rows after those are not used."""
    peaks: Floats
    """From ``peak_hours``."""
    middle: Floats
    """With ``half_range``, scales P, Q and U to about (-1, 1)."""
    half_range: Floats
    centres: Floats
    """Each cluster's mean features: (clusters, features)."""
    set_of: Ints
    """The set that each cluster was merged into."""
    axes: Floats
    """The first two principal axes: (2, features)."""

    @property
    def count(self) -> int:
        """The number of sets."""
        return int(self.set_of.max()) + 1

    def features(self, measurements: Measurements, holidays: Collection[date]) -> Floats:
        """(times, features), with NaN for what is not known."""
        scaled = (electrical(measurements, self.usual_va) - self.middle) / self.half_range
        return np.hstack([np.clip(scaled, -FURTHEST, FURTHEST), calendar(measurements.times, holidays, self.peaks)])

    def cluster(self, measurements: Measurements, holidays: Collection[date]) -> Ints:
        """Each time's nearest cluster, by what is known of it. A month that the record did not have is ignored."""
        features = self.features(measurements, holidays)
        seen = self.centres[:, MONTHS].sum(axis=0) > 0
        features[~seen[measurements.times.month - 1], MONTHS] = np.nan
        return np.argmin([np.nansum((features - centre) ** 2, axis=1) for centre in self.centres], axis=0)

    def assign(self, measurements: Measurements, holidays: Collection[date]) -> Ints:
        """Each time's set."""
        return self.set_of[self.cluster(measurements, holidays)]

    def project(self, measurements: Measurements, holidays: Collection[date]) -> Floats:
        """Each time's first two principal components: (times, 2)."""
        return np.nan_to_num(self.features(measurements, holidays) - self.centres.mean(axis=0)) @ self.axes.T

    def describe(self, measurements: Measurements, holidays: Collection[date]) -> pd.DataFrame:
        """One row for each set, numbered from zero. P and Q are the sum of the metered loads, or else the source's."""
        times, (p, q, u) = measurements.times, electrical(measurements, self.usual_va).T
        heads, primaries = self.usual_va[1:].reshape(2, -1)
        usual_kva = (np.where(heads > 0, heads, primaries).sum() or self.usual_va[0]) / 1e3
        samples = pd.DataFrame(
            {
                "mean_p_kw": p * usual_kva,
                "mean_q_kvar": q * usual_kva,
                "mean_voltage_v": u,
                "peak_share": self.peaks[times.hour],
                "workday_share": workdays(times, holidays),
            }
        )
        which, sets = self.assign(measurements, holidays), range(self.count)
        table = samples.groupby(which).mean().reindex(sets)
        table.insert(0, "samples", np.bincount(which, minlength=self.count))
        table.insert(1, "clusters", np.bincount(self.set_of))
        table["months"] = [" ".join(map(str, np.unique(times.month[which == number]))) for number in sets]
        return table.rename_axis("regime").reset_index()


def clusters(points: Floats) -> Ints:
    """Cluster by density with OPTICS, as in equations 10 to 14 of the paper.

    OPTICS orders the points by reachability, with a tenth of them as the fewest that make a cluster (Ankerst, Breunig,
    Kriegel and Sander, SIGMOD, 1999). The ordering is cut at the radius that gives the best mean silhouette,
    (b - a) / max(a, b), where a is a point's mean distance within its cluster and b that to the nearest other cluster.

    Args:
        points: Of shape (points, features).

    Returns:
        Each point's cluster, numbered from zero. A point that OPTICS leaves as noise joins the nearest one.
    """
    from sklearn import config_context  # Importing it takes most of a second.
    from sklearn.cluster import OPTICS, cluster_optics_dbscan
    from sklearn.metrics import silhouette_score

    distance, least = cdist(points, points), max(len(points) // 10, 2)
    with config_context(assume_finite=True, skip_parameter_validation=True):  # It would check again at every point.
        optics = OPTICS(min_samples=least, metric="precomputed", cluster_method="dbscan").fit(distance)
    reach, core = optics.reachability_, optics.core_distances_
    cuts = {}
    for radius in np.unique(np.quantile(core, np.linspace(0.1, 1, LEVELS))):
        label = cluster_optics_dbscan(reachability=reach, core_distances=core, ordering=optics.ordering_, eps=radius)
        large = [number for number in range(label.max() + 1) if np.sum(label == number) >= least / 2]
        if 1 < len(large) < len(points):
            member = label[:, None] == large
            nearest = (distance @ member / member.sum(axis=0)).argmin(axis=1)
            label = np.where(member.any(axis=1), member.argmax(axis=1), nearest)
            cuts[label.tobytes()] = label
    if not cuts:
        return np.zeros(len(points), int)
    return max(cuts.values(), key=lambda label: silhouette_score(distance, label, metric="precomputed"))


def usual_power(measurements: Measurements) -> Floats:
    """Each meter's median apparent power; zero where it has none."""
    return pd.DataFrame(np.hypot(*measurements.power_va).T).median().fillna(0).to_numpy()


def electrical(measurements: Measurements, usual_va: Floats) -> Floats:
    """The load's watts and vars over its usual size, and the source's volts: (times, 3), NaN where unknown.

    The load is read from whichever transformers report, and from the source when none does, so that it means the same
    with gaps and when predicting.
    """
    power = measurements.power_va[:, : len(usual_va)]
    reports = ~np.isnan(power) & (usual_va > 0)[:, None]
    reports[:, 0] &= ~reports[:, 1:].any(axis=1)
    usual = usual_va @ reports
    load = np.sum(power, axis=1, where=reports) / np.where(usual > 0, usual, np.nan)
    return np.column_stack([*load, measurements.voltage_v[0]])


def peak_hours(times: pd.DatetimeIndex, watts: Floats) -> Floats:
    """One for each hour of the day whose load is above that of the median hour, else zero."""
    hourly = pd.Series(watts).groupby(np.asarray(times.hour)).median().dropna()
    return np.isin(np.arange(24), hourly.index[hourly > hourly.median()]).astype(float)


def workdays(times: pd.DatetimeIndex, holidays: Collection[date]) -> Bools:
    """Whether each time falls on a Monday to Friday that is not one of the `holidays`."""
    day, days = pd.factorize(times.tz_localize(None).normalize())
    return np.array([one.weekday() < 5 and one.date() not in holidays for one in days], bool)[day]


def calendar(times: pd.DatetimeIndex, holidays: Collection[date], peaks: Floats) -> Floats:
    """One-hot peak or trough, workday or holiday, and month."""
    peak, work = peaks[times.hour], workdays(times, holidays)
    return np.column_stack([peak, 1 - peak, work, ~work, MONTH_WEIGHT * np.eye(12)[times.month - 1]])
