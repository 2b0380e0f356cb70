"""Clean the readings: first the voltages, then the clocks, then the power. Every command comes through here.

An LV network has many meters at one voltage, so it gets further checks that compare each meter with the crowd. An MV
feeder has a handful of meters at different voltages, but has ratings to check its powers against.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.model.faults import Fault, RepairLog
from voltprint.model.network import Feeder, Measurements
from voltprint.model.readings import LINE_CHANNELS, Readings
from voltprint.model.records import LV_ROLES, Repairs
from voltprint.numerics.arrays import TINY, Texts, median
from voltprint.preprocess.clocks import drop_unrelated, fill_slow_meters, mend_clocks, note_sampling, repeat_clocks
from voltprint.preprocess.power import MOST_REACH, Nameplates, Sites, check_power
from voltprint.preprocess.power_scales import OVERLOAD as OVERLOAD
from voltprint.preprocess.power_spikes import drop_silence
from voltprint.preprocess.values import mend_values
from voltprint.preprocess.wiring import find_line_to_line

FEEDER_MATCH = 0.3
"""The least correlation with the other meters that justifies moving the clock of one of a feeder's meters."""


def clean(readings: Readings, booked: pd.DataFrame) -> tuple[Readings, list[Fault]]:
    """Mend or leave out the faulty voltages and powers of an LV network's channels.

    Args:
        readings: These are not changed.
        booked: Each channel's record, from ``Records.of``. Only customers and heads are cleaned, and the voltages of
            the others are blank in the result.

    Returns:
        The cleaned readings, and the faults that were found.
    """
    wanted = booked.role.isin(LV_ROLES).to_numpy()
    rows = np.flatnonzero(wanted & ~np.isnan(readings.voltage).all(axis=1))
    log = RepairLog(readings, rows)
    if len(rows):
        _mend_voltages(log, booked.phase.to_numpy(object)[rows])
    if len(rows) < len(wanted):  # A channel with no voltage may still have power.
        log.widen(readings, rows)
    if readings.p_kw is not None:
        check_power(log, _customer_sites(log.readings, booked))
    return log.readings, log.faults


def clean_feeder(readings: Readings, feeder: Feeder, meters: Texts) -> tuple[Readings, list[Fault]]:
    """``mend_feeder``, where no repairs are given or kept."""
    return mend_feeder(readings, feeder, meters)[:2]


def mend_feeder(
    readings: Readings, feeder: Feeder, meters: Texts, earlier: Repairs | None = None, name: str = "readings"
) -> tuple[Readings, list[Fault], Repairs]:
    """Mend or leave out the faulty voltages and powers of an MV feeder's meters.

    No voltage is rescaled or interpolated, because the fit works with the small differences between them. The source
    is never taken for stuck: a regulated busbar may hold still, and a study may assume that it does.

    Args:
        readings: These are not changed.
        feeder: The network, for its ratings and impedances.
        meters: The meter for each row of ``Measurements``, blank where there is none. Other meters are dropped.
        earlier: A calibration's repairs, which are made again unless these readings show that a fault is gone.
        name: What to call the readings in a message.

    Returns:
        The cleaned readings, the faults that were found, and the repairs to keep for later readings.

    Raises:
        InputError: All the power is out of scale by a factor that is no unit.
    """
    log = RepairLog(readings, np.flatnonzero(np.isin(readings.meter, meters)))
    meter = log.readings.meter
    if not len(meter):
        return log.readings, [], {}
    drop_silence(log)
    mend_values(log, on_feeder=True, steady=meter == meters[0])
    earlier = repeat_clocks(log, mend_clocks(log, FEEDER_MATCH), earlier or {})
    # The mean of the other two phases would not be the meter's voltage.
    lost = [fault.meter for fault in log.faults if fault.fatal and fault.channel]
    log.voltage[np.isin(meter, lost) & (log.readings.channel != "")] = np.nan
    repairs = check_power(log, _feeder_sites(log.readings, feeder, meters), earlier, name)
    return log.readings, log.faults, repairs


def clean_measurements(feeder: Feeder, measurements: Measurements) -> Measurements:
    """``clean_feeder`` for evenly spaced readings that are already three-phase values, such as the simulator's."""
    rows, (watts, vars_) = np.flatnonzero(measurements.meter != ""), measurements.power_va / 1e3
    blank = np.full(len(watts), "", object)
    readings = Readings(measurements.times, measurements.meter, blank, measurements.voltage_v, watts, vars_)
    mended = clean_feeder(readings.take(rows), feeder, measurements.meter)[0]
    voltage, power = measurements.voltage_v.copy(), measurements.power_va.copy()
    voltage[rows], power[:, rows] = mended.voltage, 1e3 * np.array([mended.p_kw, mended.q_kvar])
    return replace(measurements, voltage_v=voltage, power_va=power)


def _mend_voltages(log: RepairLog, recorded: Texts) -> None:
    mend_values(log)
    alignment = mend_clocks(log)
    note_sampling(log, alignment)
    drop_unrelated(log, alignment)
    fill_slow_meters(log)
    log.readings = replace(log.readings, line_to_line=find_line_to_line(log, recorded))


def _customer_sites(readings: Readings, booked: pd.DataFrame) -> Sites:
    """A customer's parent is the head on its recorded transformer, if there is just one."""
    number, head = pd.factorize(readings.meter)[0], (booked.role == "head").to_numpy()
    heads = pd.DataFrame({"transformer": booked.transformer.to_numpy(object)[head], "number": number[head]})
    heads = heads[heads.transformer != ""].drop_duplicates().drop_duplicates("transformer", keep=False)
    parent = np.append(heads.number, -1)[pd.Index(heads.transformer).get_indexer(booked.transformer)]
    customer = (booked.role == "customer").to_numpy()
    between = np.isin(readings.channel, LINE_CHANNELS)
    between |= False if readings.line_to_line is None else readings.line_to_line
    return Sites(np.where(customer, parent, -1), customer, between)


def _feeder_sites(readings: Readings, feeder: Feeder, meters: Texts) -> Sites:
    """A meter's parent is the next one upstream that has power. A step in voltage level marks a transformer."""
    number, names = pd.factorize(readings.meter)
    place = np.array([list(meters).index(name) for name in names])[number]
    counts = np.zeros(len(number), bool) if readings.p_kw is None else ~np.isnan(readings.p_kw).all(axis=1)
    counting, above = dict(zip(place[counts].tolist(), number[counts].tolist(), strict=True)), feeder.meter_parent

    def parent(row: int) -> int:
        return -1 if (up := int(above[row])) < 0 else counting[up] if up in counting else parent(up)

    volts = feeder.meter_nominal_v
    path = 1e3 * feeder.meter_ohm / volts**2
    judged = ((above >= 0) & (volts < volts[above] / 2))[place]
    own, share = (path - path[:, above])[:, place] * judged, np.where(readings.channel == "", 1, 1 / 3)
    reach = np.clip(np.hypot(*path[:, place]) / (np.hypot(*own) + TINY), 1, MOST_REACH)
    plates = Nameplates(np.maximum(feeder.meter_kva[place], 1) * share, own / share, reach)
    between = median(readings.voltage, 1) > 0.8 * volts[place]
    return Sites(np.array([parent(row) for row in place]), judged, between, plates)
