"""All that is kept of a reconstruction, to export it."""

from dataclasses import dataclass

import pandas as pd

from voltprint.data.arrays import Floats, Ints, Texts
from voltprint.data.circuit import Circuit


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
