"""All the checks, in the order in which each needs the one before."""

from dataclasses import replace

import numpy as np

from voltprint.data.arrays import Bools, Ints, Texts
from voltprint.data.faults import Fault
from voltprint.data.readings import Readings
from voltprint.quality.clocks import mend_clocks
from voltprint.quality.intervals import fill_slow_meters
from voltprint.quality.ledger import Ledger
from voltprint.quality.values import mend_values
from voltprint.quality.wiring import find_line_to_line


def clean(readings: Readings, wanted: Bools, recorded: Texts) -> tuple[Readings, list[Fault]]:
    """The readings with the faults of the `wanted` channels' voltages mended or left out, and the rest blank.

    Also gives those faults. `recorded` is each channel's phase on record.
    """
    rows = np.flatnonzero(wanted & ~np.isnan(readings.voltage).all(axis=1))
    if not len(rows):
        return replace(readings, voltage=np.full_like(readings.voltage, np.nan)), []
    ledger = Ledger(readings, rows)
    mend_values(ledger)
    mend_clocks(ledger)
    fill_slow_meters(ledger)
    mended = replace(ledger.readings, line_to_line=find_line_to_line(ledger, recorded[rows]))
    return (mended if len(rows) == len(wanted) else _among_the_rest(mended, rows, readings)), ledger.faults


def _among_the_rest(mended: Readings, rows: Ints, readings: Readings) -> Readings:
    whole = {
        "voltage": np.full_like(readings.voltage, np.nan),
        "outage": np.zeros(readings.voltage.shape, bool),
        "line_to_line": np.zeros(len(readings.meter), bool),
    } | {name: own.copy() for name in ("p_kw", "q_kvar") if (own := getattr(readings, name)) is not None}
    for name, values in whole.items():
        values[rows] = getattr(mended, name)
    return replace(readings, **whole)
