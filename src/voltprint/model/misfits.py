"""Where a feeder's model does not explain its readings, and the likely cause."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Bools


class Cause(StrEnum):
    """The ``cause`` column of ``misfits.csv``."""

    SWAPPED_HEADS = "swapped heads"
    OTHER_BUS = "on another bus"
    OTHER_FEEDER = "on another feeder"
    OPEN_POINT = "moved open point"
    VOLTAGE_CONTROL = "unmodelled regulator or capacitor"
    UNMETERED_PLANT = "unmodelled load or generation"
    RING = "closed ring"
    UNIT = "unit slip"
    REACTIVE = "doubtful reactive power"
    UNEXPLAINED = "unexplained"


APART = (Cause.SWAPPED_HEADS, Cause.OTHER_BUS, Cause.OTHER_FEEDER, Cause.OPEN_POINT, Cause.VOLTAGE_CONTROL)
"""The causes for which the voltages beyond a branch are no longer compared with the others."""
MISPLACED = APART[:-1]
"""Those among them for which the load beyond it may also flow another way than the books say."""
IMPLAUSIBLE = (Cause.UNIT, Cause.RING, Cause.REACTIVE)
"""The causes that show in the estimates, and not in the residuals."""
LARGE = 0.003
"""Another supply or a regulator moves a voltage by more than this share. Load on another path seldom does."""


@dataclass(frozen=True)
class Misfit:
    """One thing that the model does not explain."""

    cause: Cause
    branch: int
    """The branch at or beyond which it is, or -1 for the source's meter or the feeder as a whole."""
    size: float
    """The unexplained part of the voltage as a share of it; the watts of unmodelled plant; or a unit's factor."""
    other: int | None = None
    """The node that the readings point to, or the branch of the transformer whose head it was swapped with."""

    @property
    def hides_level(self) -> bool:
        """Whether the voltages beyond it are too far from the model's to show a tap, or to be predicted."""
        return self.cause in APART and (self.size > LARGE or self.cause == Cause.SWAPPED_HEADS)

    def meters(self, feeder: Feeder) -> Bools:
        """The rows of ``Measurements`` that lie beyond it."""
        if self.branch < 0:
            return np.arange(feeder.primaries.stop) == 0
        return np.r_[False, np.tile(feeder.tree[feeder.lines :, self.branch] > 0, 2)]


def parted(feeder: Feeder, misfits: Iterable[Misfit]) -> tuple[Feeder, Bools]:
    """The feeder that is fitted in spite of these misfits, and the meters whose voltage is of no use to it.

    There is a zone of its own beyond each line that is apart. A misplaced transformer is moved to where it seems to be.
    """
    regulators, parent, lost = dict(feeder.regulators), feeder.parent.copy(), np.zeros(feeder.primaries.stop, bool)
    if not (apart := [misfit for misfit in misfits if misfit.cause in APART]):
        return feeder, lost
    for misfit in apart:
        if 0 <= misfit.branch < feeder.lines:
            regulators[misfit.branch] = float(feeder.zone_v[feeder.zone[misfit.branch]])
        else:
            lost |= misfit.meters(feeder)
        if misfit.other is not None:
            parent[misfit.branch] = feeder.parent[misfit.other] if misfit.cause == Cause.SWAPPED_HEADS else misfit.other
        elif misfit.cause == Cause.OTHER_FEEDER:
            parent[misfit.branch] = -1
    return replace(feeder, parent=parent, regulators=regulators), lost


def in_doubt(feeder: Feeder, misfits: Sequence[Misfit], heard: Bools) -> dict[int, Misfit]:
    """The branches whose estimates cannot be trusted, each with the misfit that is to blame.

    Args:
        feeder: The network as booked.
        misfits: What the model does not explain.
        heard: The rows of ``Measurements`` that have a voltage.
    """
    blamed: dict[int, Misfit] = {}
    beyond = np.abs(feeder.path[feeder.lines :]).T > 0.1
    loose = [misfit for misfit in misfits if misfit.cause == Cause.UNEXPLAINED]
    off = np.isin(np.arange(feeder.lines, len(feeder.name)), [misfit.branch for misfit in loose])
    for branch in np.flatnonzero(
        2 * (beyond & off).sum(axis=1) >= np.maximum((beyond & heard[feeder.heads]).sum(axis=1), 1)
    ):
        blamed[int(branch)] = next(misfit for misfit in loose if beyond[branch, misfit.branch - feeder.lines])
    for misfit in misfits:
        if misfit.cause == Cause.UNIT and misfit.branch < 0:
            return dict.fromkeys(range(len(feeder.name)), misfit)
        if misfit.cause in (*APART, Cause.RING) and 0 <= misfit.branch < feeder.lines:
            along = (feeder.tree[misfit.branch] + feeder.tree[:, misfit.branch])[: feeder.lines]
            blamed |= dict.fromkeys(np.flatnonzero(along).tolist(), misfit)
        elif misfit.branch >= 0:
            blamed[misfit.branch] = misfit
        elif misfit.cause == Cause.OPEN_POINT:
            blamed |= dict.fromkeys(range(feeder.lines), misfit)
    return blamed
