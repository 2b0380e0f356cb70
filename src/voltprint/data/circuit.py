"""The cables below one transformer, and the readings that they are fitted to.

A channel is across two conductors. Its connection is a row of ``ACROSS``, in the order of ``supply.CONNECTIONS``.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from voltprint.data.arrays import Bools, Floats, Ints, Texts

Phasors: TypeAlias = NDArray[np.complexfloating[Any, Any]]

ACROSS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, -1], [-1, 0, 1], [1, -1, 0]], np.float32)
"""The incidence of A, B, C, BC, CA and AB on the three phases. The neutral carries what a row's sum leaves over."""
PAIRED = ACROSS.sum(axis=1) == 0
"""Which connections are between two phases."""
LEGS, BETWEEN_LEGS = (0, 1), 5
"""A split-phase supply's two legs take the places of A and B, so that its 240 V channels are across AB."""


def phasors(rotation: int, split_phase: bool = False) -> Phasors:
    """Each connection's voltage on a balanced supply of one volt to neutral."""
    phases = np.array([1, -1, 1j]) if split_phase else np.exp(-2j * np.pi / 3 * rotation * np.arange(3))
    return (ACROSS @ phases).astype(np.complex64)


@dataclass(frozen=True)
class Area:
    """The customer channels of one transformer, or of some tied ones. Series are (channels, times), NaN in gaps."""

    transformer: str
    meter: Texts
    channel: Texts
    phase: Ints
    """The connection across which each channel reads its voltage."""
    drawn: Ints
    """The connection through which it draws its power. A three-phase meter may read pairs and count by terminal."""
    voltage_v: Floats
    power_va: Floats
    """Watts and vars: (2, channels, times). All NaN where the meters report none."""
    head_v: Floats
    """(connections, times), all NaN where no head meter reads it."""
    head_va: Floats
    """(2, 3, times) for each phase, or (2, 1, times) for a total."""
    split_phase: bool = False

    @cached_property
    def heard(self) -> Bools:
        """Which channels have a voltage."""
        return np.count_nonzero(~np.isnan(self.voltage_v), axis=1) > 0

    @cached_property
    def single_phase(self) -> bool:
        """Whether nothing shows that the transformer has more than one phase."""
        read, counted = (np.flatnonzero(~np.isnan(series).all(axis=1)) for series in (self.head_v, self.head_va[0]))
        return self.split_phase or (len({*self.phase, *read}) == 1 and len(counted) <= 1)

    @cached_property
    def home(self) -> Ints:
        """Each channel's meter, numbered from 0."""
        return np.unique(self.meter, return_inverse=True)[1]


@dataclass(frozen=True)
class Circuit:
    """A tree of segments, each numbered after the one that feeds it. Every meter ends a segment of its own."""

    parent: Ints
    """The segment that feeds each, or -1 at the reference point."""
    loop_ohm: Floats
    """R and X of phase plus neutral, or of two phases where there is no neutral: (2, segments)."""
    neutral_share: Floats
    """The part of the loop's R, and of its X, that the phases share."""
    rotation: int
    """1 if phase B lags A, and -1 if it leads."""
    end: Ints
    """The segment at whose end each channel of the ``Area`` is."""
    split_phase: bool = False

    @property
    def phasors(self) -> Phasors:
        return phasors(self.rotation, self.split_phase)

    @cached_property
    def path(self) -> Floats:
        return paths(self.parent)


def paths(parent: Ints) -> Floats:
    """``[i, j]`` is one where branch j lies between the root and the far end of branch i, else zero."""
    path = np.eye(len(parent))
    for branch, above in enumerate(parent):
        if above >= 0:
            path[branch] += path[above]
    return path
