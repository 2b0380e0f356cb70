"""All the checks, in the order in which each needs the one before."""

from dataclasses import replace

import numpy as np

from voltprint.model.faults import Fault, RepairLog
from voltprint.model.readings import Readings
from voltprint.numerics.arrays import Bools, Ints, Texts
from voltprint.preprocess.clocks import fill_slow_meters, mend_clocks
from voltprint.preprocess.values import mend_values
from voltprint.preprocess.wiring import find_line_to_line


def clean(readings: Readings, wanted: Bools, recorded: Texts) -> tuple[Readings, list[Fault]]:
    """The readings with the faults of the `wanted` channels' voltages mended or left out, and the rest blank.

    Also gives those faults. `recorded` is each channel's phase on record.
    """
    rows = np.flatnonzero(wanted & ~np.isnan(readings.voltage).all(axis=1))
    if not len(rows):
        return replace(readings, voltage=np.full_like(readings.voltage, np.nan)), []
    log = RepairLog(readings, rows)
    mend_values(log)
    mend_clocks(log)
    fill_slow_meters(log)
    mended = replace(log.readings, line_to_line=find_line_to_line(log, recorded[rows]))
    return (mended if len(rows) == len(wanted) else _among_the_rest(mended, rows, readings)), log.faults


def _among_the_rest(mended: Readings, rows: Ints, readings: Readings) -> Readings:
    whole = {
        "voltage": np.full_like(readings.voltage, np.nan),
        "outage": np.zeros(readings.voltage.shape, bool),
        "line_to_line": np.zeros(len(readings.meter), bool),
    } | {name: own.copy() for name in ("p_kw", "q_kvar") if (own := getattr(readings, name)) is not None}
    for name, values in whole.items():
        values[rows] = getattr(mended, name)
    return replace(readings, **whole)
