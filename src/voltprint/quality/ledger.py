"""The readings under repair, and the list of what was done to them."""

from dataclasses import replace

import numpy as np

from voltprint.data.arrays import Bools, Floats, Ints, median
from voltprint.data.faults import Fault, Kind
from voltprint.data.readings import Readings


class Ledger:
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
