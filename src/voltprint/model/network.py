"""The network: MV feeders, and the cables below each transformer."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voltprint.numerics.arrays import Bools, Floats, Ints, Texts

# The cables below one transformer, and the readings that they are fitted to.
#
# A channel is across two conductors. Its connection is a row of ``ACROSS``, in the order of ``supply.CONNECTIONS``.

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


PARAMETERS = ("r_ohm", "x_ohm", "g_siemens", "b_siemens")
"""The rows of an impedance array. A line's G and B are zero."""


@dataclass(frozen=True)
class Feeder:
    """A tree of branches: first the lines, each after the one that feeds it, then the transformers."""

    name: Texts
    parent: Ints
    """The line that feeds each branch, or -1 for a branch that starts at the source."""
    booked: Floats
    """``PARAMETERS`` by branch, for one phase, seen from the HV side, with B positive."""
    kva: Floats
    """This and the rest have one entry for each transformer. Voltages are line to line."""
    hv_v: Floats
    lv_v: Floats
    tap_percent: Floats
    """HV turns above nominal."""
    tap_step_percent: Floats

    @property
    def lines(self) -> int:
        """The number of lines, which is also the branch number of the first transformer."""
        return len(self.name) - len(self.kva)

    @cached_property
    def path(self) -> Floats:
        """``path[i, j]`` is one where branch j lies between the source and the far end of branch i, else zero."""
        return paths(self.parent)

    @property
    def heads(self) -> slice:
        """The rows of the head meters in ``Measurements``, in the transformers' order. Row 0 is the source."""
        return slice(1, 1 + len(self.kva))

    @property
    def primaries(self) -> slice:
        """The rows of the primary meters."""
        return slice(1 + len(self.kva), 1 + 2 * len(self.kva))

    @property
    def nominal_v(self) -> float:
        """The feeder's voltage level, line to line."""
        return float(np.median(self.hv_v))

    @property
    def meter_nominal_v(self) -> Floats:
        """The nameplate voltage at each meter."""
        return np.concatenate([[self.nominal_v], self.lv_v, self.hv_v])

    @property
    def meter_kva(self) -> Floats:
        """The rating of all the transformers that each meter's power passes."""
        return np.concatenate([[self.kva.sum()], self.kva, self.kva])

    @cached_property
    def meter_path(self) -> Floats:
        """``path`` for each meter: the branches whose voltage drop it sees."""
        heads = self.path[self.lines :]
        return np.vstack([np.zeros(len(self.name)), heads, heads - np.eye(len(self.name))[self.lines :]])


@dataclass(frozen=True)
class Measurements:
    """A row for the source, then one for each transformer's head, then each one's primary; NaN for no reading.

    Voltage is line to line, and power is the three-phase total that flows towards the customers.
    """

    times: pd.DatetimeIndex
    """Ascending, and in local time where they have a zone. Not always evenly spaced."""
    meter: Texts
    """Each row's meter id, blank where there is no such meter."""
    voltage_v: Floats
    power_va: Floats
    """Watts and vars, of shape (2, meters, times)."""

    def at(self, columns: Ints | Bools | slice) -> "Measurements":
        """The chosen times."""
        return replace(
            self, times=self.times[columns], voltage_v=self.voltage_v[:, columns], power_va=self.power_va[..., columns]
        )


def node_names(circuit: Circuit, meter: Texts) -> list[str]:
    """The far end of each segment, as in "meter 0042" or "junction 3". `meter` has one entry for each channel."""
    at, junctions = dict(zip(circuit.end.tolist(), meter, strict=True)), count(1)
    return [f"meter {at[k]}" if k in at else f"junction {next(junctions)}" for k in range(len(circuit.parent))]


@dataclass(frozen=True)
class LvNetwork:
    """The cables below one transformer, with its customers' load at the time of its peak."""

    transformer: str
    circuit: Circuit
    meter: Texts
    """This and the next two have one entry for each channel."""
    channel: Texts
    phase: Ints
    """The connection through which it draws its power."""
    peak_at: pd.Timestamp
    source_v: Floats
    """Each phase's voltage to neutral at the reference point, then."""
    power_va: Floats
    """Each channel's watts and vars, then: (2, channels)."""
    source_deg: Floats | None = None
    """How far each phase is from A, in the order of rotation. None for 0, 120 and -120."""
    primary: int = 0
    """The MV connection that feeds a split-phase network."""


@dataclass(frozen=True)
class LvModel:
    networks: tuple[LvNetwork, ...]
