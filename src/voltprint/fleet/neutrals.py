"""Keep the meters beyond a failing neutral in one part of a run, where their phases can be compared.

Their swings drown the supply's voltage, by which all other meters are shared out. But the steps of two phases beyond
such a fault correlate at about -0.5, which those of two unrelated supplies never do.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from voltprint.fleet.supplies import Sketch
from voltprint.model.readings import Readings
from voltprint.numerics.arrays import Bools, Floats, Ints, tally
from voltprint.numerics.grouped import commonest
from voltprint.preprocess.neutral import EVENTS
from voltprint.preprocess.values import rough_levels

RISE = 1.05
"""A channel that seldom rises this far over its median has swings too small to hide its supply."""
OPPOSED = -0.3
"""The correlation below which two clusters swing against each other."""
MOST_CLUSTERS = 3000
"""That are compared. Those with the most high readings come first."""


@dataclass(frozen=True)
class Restless:
    """The channels of one part that often rise far over their medians."""

    meter: Ints
    """Each one's meter, by its number in the run."""
    cluster: Ints
    series: Floats
    """Each cluster's steps, as in its ``Sketch``."""
    highs: Ints
    """Each channel's count of high readings."""


def restless(readings: Readings | None, sketch: Sketch) -> Restless:
    """Those of the sketched `readings`. There are none where the readings could not be used."""
    highs = np.zeros(len(sketch.meter), int)
    if readings is not None:
        highs = tally(readings.voltage > RISE * rough_levels(readings.voltage)[:, None], 1)
    rows = np.flatnonzero(highs >= EVENTS)
    kept, cluster = np.unique(sketch.cluster[rows], return_inverse=True)
    return Restless(sketch.meter[rows], cluster, sketch.series[kept], highs[rows])


def reunited(part: Ints, found: list[Restless], fixed: Bools) -> Ints:
    """Each meter's part, once those that swing against each other are with their `fixed` one, or with the most."""
    if not any(len(own.meter) for own in found):
        return part
    starts = np.cumsum([0, *(len(own.series) for own in found)])
    cluster = np.concatenate([own.cluster + start for own, start in zip(found, starts, strict=False)])
    meter, highs, series = (np.concatenate([getattr(own, n) for own in found]) for n in ("meter", "highs", "series"))
    chosen = np.argsort(-np.bincount(cluster, highs), kind="stable")[:MOST_CLUSTERS]
    series = series[chosen].astype(np.float32)
    opposed, group = series @ series.T < OPPOSED, np.full(starts[-1], -1)
    group[chosen] = np.where(opposed.any(axis=1), connected_components(opposed)[1], -1)
    meter, group = meter[group[cluster] >= 0], group[cluster][group[cluster] >= 0]
    part = part.copy()
    if len(meter):
        group = np.unique(group, return_inverse=True)[1]
        home = commonest(group, part[meter], 1 + len(meter) * fixed[meter].astype(float))
        part[meter] = np.where(fixed[meter], part[meter], home[group])
    return part
