"""Meter readings on a regular time grid."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools, Floats, Ints, Texts

CHANNELS = ("", "L1", "L2", "L3")
LINE_CHANNELS = ("L1-L2", "L2-L3", "L3-L1")
"""Voltages between two terminals. On a meter with all three, each carries the power of its first terminal."""


@dataclass(frozen=True)
class Readings:
    """One row for each channel, sorted by meter and channel, and one column for each time."""

    times: pd.DatetimeIndex
    """A regular grid, in the input's zone or without one."""
    meter: Texts
    """Each channel's meter id."""
    channel: Texts
    """One of ``CHANNELS`` or ``LINE_CHANNELS``: blank on a single-phase meter."""
    voltage: Floats
    """Volts, as float32 of shape (channels, times). A missing reading is NaN."""
    p_kw: Floats | None = None
    """Active power, consumption positive, shaped like ``voltage``."""
    q_kvar: Floats | None = None
    """Reactive power, consumption positive, shaped like ``voltage``."""
    outage: Bools | None = None
    """The readings that showed a power cut, shaped like ``voltage``. Cleaning finds this and the next."""
    line_to_line: Bools | None = None
    """Whether each channel reads between two phases, on a network where others read to neutral."""

    @property
    def keys(self) -> pd.DataFrame:
        """Each row's ``meter`` and ``channel``."""
        return pd.DataFrame({"meter": self.meter, "channel": self.channel}, dtype=str)

    def take(self, rows: Ints | Bools) -> "Readings":
        """The chosen channels, on the same grid."""
        arrays = {name: own[rows] for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **arrays)
