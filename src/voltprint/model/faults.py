"""What can be wrong with a channel's readings, and the log of their repair."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from voltprint.model.notes import Note, NoteCode, counted, examples
from voltprint.model.readings import Readings
from voltprint.model.records import PowerRepair, Repairs
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.numerics.common_mode import per_unit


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
    POWER_UNUSABLE = "power unusable"
    POWER_SIGN = "power reversed"
    POWER_SCALE = "power scaled"
    POWER_TIME = "power offset in time"
    CLOCK = "clock offset"
    SCALED = "scaled"
    STUCK = "stuck"
    OUTAGE = "outage"
    SPIKE = "spike"
    POWER_SPIKE = "power spike"
    REPLACED = "meter replaced"
    CONFLICT = "conflicting readings"
    STRAY = "stray timestamps"
    DAYLIGHT_SAVING = "daylight saving"
    INTERVAL = "other interval"
    OFF_GRID = "polled at its own minute"
    SAMPLING = "means mixed with snapshots"
    ROUNDED = "whole volts"


RANK = {str(kind): number for number, kind in enumerate(Kind)}
CONVERSIONS = (Kind.CLOCK, Kind.SCALED, Kind.POWER_SIGN, Kind.POWER_SCALE, Kind.POWER_TIME)
"""The faults whose readings are mended, and not left out."""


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


def fault_notes(faults: Sequence[Fault]) -> list[Note]:
    """One note for each kind of fault and repair, gravest first, for the commands that write no ``quality.csv``."""
    alike: dict[tuple[Kind, str], list[Fault]] = defaultdict(list)
    for fault in sorted(faults, key=lambda fault: RANK[fault.kind]):
        alike[fault.kind, fault.action].append(fault)
    notes = []
    for (kind, action), own in alike.items():
        meters, readings = sorted({fault.meter for fault in own}), sum(fault.readings for fault in own)
        where = f"{counted(readings, 'reading')} of {counted(len(meters), 'meter')}: {examples(meters)}"
        code = NoteCode.CONVERTED if kind in CONVERSIONS else NoteCode.LEFT_OUT
        notes.append(Note(f"Found the fault {str(kind)!r} in {where}. {action}", code))
    return notes


class RepairLog:
    """A working copy of some readings, and the faults that have been found in it.

    Each check changes ``voltage`` in place and adds to ``faults``, so that no repair goes unreported.
    """

    def __init__(self, readings: Readings, rows: Ints | None = None) -> None:
        """Copy the channels in `rows`, or all of them."""
        readings = readings.take(np.arange(len(readings.meter)) if rows is None else rows)
        self.outage = np.zeros(readings.voltage.shape, bool)
        self.readings = replace(readings, outage=self.outage)
        self.voltage = self.readings.voltage
        self.faults: list[Fault] = []
        self.moved = np.zeros(len(self.voltage), int)
        """The intervals by which each channel's whole clock has been moved later."""

    def widen(self, readings: Readings, rows: Ints) -> None:
        """Take in the other channels of the `readings` whose `rows` were copied, with their power but no voltage."""
        whole = {
            "voltage": np.full_like(readings.voltage, np.nan),
            "outage": np.zeros(readings.voltage.shape, bool),
            "line_to_line": np.zeros(len(readings.meter), bool),
        } | {name: own.copy() for name in ("p_kw", "q_kvar") if (own := getattr(readings, name)) is not None}
        for name, values in whole.items() if len(rows) else ():
            values[rows] = getattr(self.readings, name)
        moved = np.zeros(len(readings.meter), int)
        moved[rows] = self.moved
        self.readings, self.moved = replace(readings, **whole), moved
        self.voltage, self.outage = whole["voltage"], whole["outage"]

    def rows_of(self, repairs: Repairs) -> Iterator[tuple[int, PowerRepair]]:
        """Each channel that has one of the `repairs`, with that repair."""
        for row, (meter, channel) in enumerate(zip(self.readings.meter, self.readings.channel, strict=True)):
            if channel in repairs.get(meter, ()):
                yield row, repairs[meter][channel]

    def note(
        self,
        row: int | np.integer,
        kind: Kind,
        action: str,
        when: Bools | None = None,
        *,
        fatal: bool = False,
        count: int = 0,
    ) -> None:
        """List a fault on the readings `when`, or on them all. A `fatal` one also blanks the channel's voltage.

        `count` is the number of readings, where that is not the number of voltages.
        """
        readings = self.readings
        steps = np.flatnonzero(~np.isnan(self.voltage[row]) if when is None else when)
        first, last = (None, None) if when is None else (readings.times[steps[0]], readings.times[steps[-1]])
        self.faults.append(
            Fault(readings.meter[row], readings.channel[row], kind, first, last, count or len(steps), action, fatal)
        )
        if fatal:
            self.voltage[row] = np.nan

    def drop(self, wrong: Bools, kind: Kind) -> None:
        """Leave out the voltages that are `wrong`, which has the shape (channels, times)."""
        for row in np.flatnonzero(wrong.any(axis=1)):
            self.note(row, kind, "Left those readings out.", wrong[row])
        self.voltage[wrong] = np.nan

    def rescale(self, wrong: Bools, name: str, factor: float) -> None:
        """Divide the `wrong` channels' voltages by `factor`. `name` spells that, or its inverse if it is below one."""
        for row in np.flatnonzero(wrong):
            self.voltage[row] /= factor
            verb = "Divided" if factor > 1 else "Multiplied"
            self.note(row, Kind.SCALED, f"{verb} its voltage by {name}, to match the other meters.")

    def relative(self) -> Floats:
        """Each voltage over its channel's median, less one."""
        return per_unit(self.voltage) - 1
