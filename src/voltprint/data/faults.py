"""What can be wrong with a channel's readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import pandas as pd


class Kind(StrEnum):
    """The ``fault`` column of ``quality.csv``, gravest first."""

    NO_READINGS = "no readings"
    ALWAYS_ZERO = "always zero"
    DEAD = "dead"
    FROZEN_CLOCK = "frozen clock"
    UNRELATED = "unrelated to other meters"
    UNKNOWN_SUPPLY = "unknown supply"
    MISPLACED_HEAD = "head on another transformer"
    ROTATED_HEAD = "head wired in another order"
    SWAPPED = "channels swapped"
    CLOCK = "clock offset"
    SCALED = "scaled"
    STUCK = "stuck"
    OUTAGE = "outage"
    SPIKE = "spike"
    CONFLICT = "conflicting readings"
    STRAY = "stray timestamps"
    DAYLIGHT_SAVING = "daylight saving"
    INTERVAL = "other interval"
    OFF_GRID = "polled at its own minute"
    SAMPLING = "means mixed with snapshots"
    ROUNDED = "whole volts"


RANK = {str(kind): number for number, kind in enumerate(Kind)}


@dataclass(frozen=True)
class Fault:
    """One kind of fault on one channel."""

    meter: str
    """Blank where all meters share the fault."""
    channel: str
    kind: Kind
    first: pd.Timestamp | None
    """With ``last``, when it was seen; None where it holds throughout."""
    last: pd.Timestamp | None
    readings: int
    """How many readings it touches."""
    action: str
    """What was done about it, in a sentence."""
    fatal: bool = False
    """Whether it leaves the channel with nothing to use."""


def fault_table(faults: Sequence[Fault]) -> pd.DataFrame:
    """The rows of ``quality.csv``, gravest first. A channel with a fatal fault is listed for that alone."""
    lost = {(fault.meter, fault.channel) for fault in faults if fault.fatal}
    faults = [fault for fault in faults if fault.fatal or (fault.meter, fault.channel) not in lost]
    ordered = sorted(faults, key=lambda fault: (RANK[fault.kind], fault.meter, fault.channel))
    rows = [(f.meter, f.channel, str(f.kind), f.first, f.last, f.readings or None, f.action) for f in ordered]
    table = pd.DataFrame(rows, columns=["meter", "channel", "fault", "first", "last", "readings", "action"])
    return table.astype({"readings": "Int64"})
