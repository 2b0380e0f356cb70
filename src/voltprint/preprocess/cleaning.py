"""Clean the readings: first the values, then the clocks. Every command that reads voltages comes through here.

An LV network has many meters at one voltage, so it gets further checks that compare each meter with the crowd. An MV
feeder has a handful of meters at different voltages, but has ratings to check its powers against.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.model.faults import Fault, Kind, RepairLog
from voltprint.model.network import Feeder, Measurements
from voltprint.model.readings import Readings
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts, by_meter, median
from voltprint.preprocess.clocks import drop_unrelated, fill_slow_meters, mend_clocks, note_sampling
from voltprint.preprocess.values import mend_values
from voltprint.preprocess.wiring import find_line_to_line

FEEDER_MATCH = 0.3
"""The least correlation with the other meters that justifies moving the clock of one of a feeder's meters."""
OVERLOAD = 10
"""How many times its booked rating a transformer could be seen to carry, allowing that the books may be wrong."""


def clean(readings: Readings, wanted: Bools, recorded: Texts) -> tuple[Readings, list[Fault]]:
    """Mend or leave out the faulty voltages of an LV network's channels.

    Args:
        readings: These are not changed.
        wanted: The channels to clean. The voltages of the others are blank in the result.
        recorded: Each channel's phase on record.

    Returns:
        The cleaned readings, and the faults that were found.
    """
    rows = np.flatnonzero(wanted & ~np.isnan(readings.voltage).all(axis=1))
    if not len(rows):
        return replace(readings, voltage=np.full_like(readings.voltage, np.nan)), []
    log = RepairLog(readings, rows)
    mend_values(log)
    alignment = mend_clocks(log)
    note_sampling(log, alignment)
    drop_unrelated(log, alignment)
    fill_slow_meters(log)
    mended = replace(log.readings, line_to_line=find_line_to_line(log, recorded[rows]))
    return (mended if len(rows) == len(wanted) else _among_the_rest(mended, rows, readings)), log.faults


def clean_feeder(readings: Readings, feeder: Feeder, meters: Texts) -> tuple[Readings, list[Fault]]:
    """Mend or leave out the faulty voltages and powers of an MV feeder's meters.

    No voltage is rescaled or interpolated, because the fit works with the small differences between them. The source
    is never taken for stuck: a regulated busbar may hold still, and a study may assume that it does.

    Args:
        readings: These are not changed.
        feeder: The network, for its ratings.
        meters: The meter for each row of ``Measurements``, blank where there is none. Other meters are dropped.

    Returns:
        The cleaned readings, and the faults that were found.
    """
    rating = dict(zip(meters, feeder.meter_kva, strict=True))
    log = RepairLog(readings, np.flatnonzero([meter in rating for meter in readings.meter]))
    meter = log.readings.meter
    if not len(meter):
        return log.readings, []
    _drop_impossible_power(log, np.array([rating[own] for own in meter]))
    mend_values(log, on_feeder=True, steady=meter == meters[0])
    mend_clocks(log, FEEDER_MATCH)
    # The mean of the other two phases would not be the meter's voltage.
    lost = [fault.meter for fault in log.faults if fault.fatal and fault.channel]
    log.voltage[np.isin(meter, lost) & (log.readings.channel != "")] = np.nan
    return log.readings, log.faults


def clean_measurements(feeder: Feeder, measurements: Measurements) -> Measurements:
    """``clean_feeder`` for evenly spaced readings that are already three-phase values, such as the simulator's."""
    rows, (watts, vars_) = np.flatnonzero(measurements.meter != ""), measurements.power_va / 1e3
    blank = np.full(len(watts), "", object)
    readings = Readings(measurements.times, measurements.meter, blank, measurements.voltage_v, watts, vars_)
    mended = clean_feeder(readings.take(rows), feeder, measurements.meter)[0]
    voltage, power = measurements.voltage_v.copy(), measurements.power_va.copy()
    voltage[rows], power[:, rows] = mended.voltage, 1e3 * np.array([mended.p_kw, mended.q_kvar])
    return replace(measurements, voltage_v=voltage, power_va=power)


def _among_the_rest(mended: Readings, rows: Ints, readings: Readings) -> Readings:
    whole = {
        "voltage": np.full_like(readings.voltage, np.nan),
        "outage": np.zeros(readings.voltage.shape, bool),
        "line_to_line": np.zeros(len(readings.meter), bool),
    } | {name: own.copy() for name in ("p_kw", "q_kvar") if (own := getattr(readings, name)) is not None}
    for name, values in whole.items():
        values[rows] = getattr(mended, name)
    return replace(readings, **whole)


def _drop_impossible_power(log: RepairLog, kva: Floats) -> None:
    """Blank the zeros of a meter that did not answer, and powers far beyond the rating that each channel serves."""
    readings = log.readings
    powers = [power for power in (readings.p_kw, readings.q_kvar) if power is not None]
    meter = pd.factorize(readings.meter)[0]
    anything = np.any([np.abs(values) > 0 for values in (log.voltage, *powers)], axis=0)
    silent = by_meter(np.logical_or, log.voltage == 0, meter) & ~by_meter(np.logical_or, anything, meter)
    most = OVERLOAD * kva / np.where(readings.channel == "", 1, 3)
    wrong = np.zeros_like(anything)
    for power in powers:
        # A meter that usually reads so much is in the wrong unit, which ``feeder_meters.measure`` refuses.
        beyond = (np.abs(power) > most[:, None]) & (median(np.abs(powers[0]), 1) <= most)[:, None]
        power[beyond | silent[meter]] = np.nan
        wrong |= beyond
    for row in np.flatnonzero(wrong.any(axis=1)):
        log.note(row, Kind.SPIKE, f"Left out those powers, which are over {OVERLOAD} times the rating.", wrong[row])
