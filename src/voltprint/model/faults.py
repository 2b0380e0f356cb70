"""What can be wrong with a channel's readings, and the log of their repair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from voltprint.model.readings import Readings
from voltprint.numerics.arrays import Bools, Floats, Ints, median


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


class RepairLog:
    def __init__(self, readings: Readings, rows: Ints | None = None) -> None:
        """For a copy of these channels, or of all."""
        readings = readings.take(np.arange(len(readings.meter)) if rows is None else rows)
        self.outage = np.zeros(readings.voltage.shape, bool)
        self.readings = replace(readings, outage=self.outage)
        self.voltage = self.readings.voltage
        self.faults: list[Fault] = []

    def note(
        self, row: int | np.integer, kind: Kind, action: str, when: Bools | None = None, *, fatal: bool = False
    ) -> None:
        """List a fault on the readings `when`, or on them all."""
        readings = self.readings
        steps = np.flatnonzero(~np.isnan(self.voltage[row]) if when is None else when)
        first, last = (None, None) if when is None else (readings.times[steps[0]], readings.times[steps[-1]])
        self.faults.append(
            Fault(readings.meter[row], readings.channel[row], kind, first, last, len(steps), action, fatal)
        )
        if fatal:
            self.voltage[row] = np.nan

    def drop(self, wrong: Bools, kind: Kind) -> None:
        """Leave out these readings, of any channels."""
        for row in np.flatnonzero(wrong.any(axis=1)):
            self.note(row, kind, "Left those readings out.", wrong[row])
        self.voltage[wrong] = np.nan

    def rescale(self, wrong: Bools, name: str, factor: float) -> None:
        """Divide these channels' voltages by a factor, which is called `name` or is one over that."""
        for row in np.flatnonzero(wrong):
            self.voltage[row] /= factor
            verb = "Divided" if factor > 1 else "Multiplied"
            self.note(row, Kind.SCALED, f"{verb} its voltage by {name}, to match the other meters.")

    def relative(self) -> Floats:
        """Each voltage over its channel's median, less one."""
        return self.voltage / median(self.voltage, 1)[:, None] - 1
