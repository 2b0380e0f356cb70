"""Over- and undervoltage: each channel's nominal voltage, the band about it, and why a channel leaves that band."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from voltprint.model.readings import Readings
from voltprint.numerics.arrays import Bools, Floats, Ints, median, tally
from voltprint.preprocess.values import borne_out, jumps, rough_levels

OVER, UNDER = "overvoltage", "undervoltage"
SUPPLY, CABLE, METER = "the whole transformer", "part of the network", "one meter, all the time"


class Band(NamedTuple):
    """A nominal voltage and its limits, in volts."""

    nominal: float
    low: float
    high: float


def _ten_percent(*nominals: float) -> Floats:
    return np.array([Band(own, round(0.9 * own, 1), round(1.1 * own, 1)) for own in nominals])


EN_50160 = _ten_percent(230, 400)
"""±10%. It also serves a run with 240 V meters alone, which its voltages do not tell from a 230 V one."""
OLDER_IEC = _ten_percent(127, 220, 380)
ANSI_RANGE_B = np.array(
    [Band(120, 110, 127), Band(208, 191, 220), Band(240, 220, 254), Band(277, 254, 293), Band(480, 440, 508)], float
)
"""The service voltages of ANSI C84.1."""
IN_USE = 0.06
"""A nominal voltage is in use if ``CROWD`` channels have a median within this share of it."""
CROWD = 3
FURTHEST = 0.35
"""A channel whose median is further than this from every nominal voltage has a wrong scale, and is not judged."""
JUMP = 0.03
"""A single reading that stands this far from those around it needs something to bear it out."""
NEARLY = 0.015
"""The whole transformer is the cause when its median channel comes this close to the limit, as a share of it."""
APART = 0.07
"""A meter stands alone if its median is this far beyond every other's on its transformer: more than a service drops."""
COLUMNS = ["alarm", "cause", "row", "first", "last", "lowest_v", "highest_v", "readings", "nominal_v", "limit_v"]


def bands(level: Floats) -> Floats:
    """The ``Band`` of each channel, as an array's rows, from all the channels' median voltages. NaN if it has none.

    A run follows ANSI C84.1 if several channels read 120 V, and otherwise EN 50160. It is a 220 V or 127 V system
    if most channels read nearer to 220 V than to 230 V, or more read 127 V than 120 V.
    """

    def near(volts: float, share: float) -> int:
        return int(np.sum(np.abs(level / volts - 1) < share))

    few = min(CROWD, max(int(np.sum(level > 0)) // 2, 1))
    older = near(220, 0.022) + near(380, 0.022) > np.sum(level > 0) / 2 or near(128, 0.03) > near(120, IN_USE) + few
    american = near(120, IN_USE) + near(277, IN_USE) >= few and near(120, IN_USE) + near(480, IN_USE) > 0
    table = OLDER_IEC if older else ANSI_RANGE_B if american else EN_50160
    in_use = np.array([near(nominal, IN_USE) >= few for nominal in table[:, 0]])
    off = np.nan_to_num(np.abs(level[:, None] / table[:, 0] - 1), nan=np.inf)
    # A 240 V meter that reads 15% high is not a 277 V supply, unless there are others.
    chosen = np.where(off < FURTHEST, off + ~in_use, np.inf)
    return np.where(np.isfinite(chosen.min(axis=1, keepdims=True)), table[chosen.argmin(axis=1)], np.nan)


def all_within_band(readings: Readings) -> bool:
    """Whether no channel ever leaves its band, which is quick to tell."""
    _, low, high = bands(rough_levels(readings.voltage)).T
    return not np.any((np.fmin.reduce(readings.voltage, 1) < low) | (np.fmax.reduce(readings.voltage, 1) > high))


def excursions(readings: Readings, rows: Ints, transformer: Ints) -> pd.DataFrame:
    """A row for each channel that goes above its band, and one for each that goes below.

    Args:
        readings: Without their power cuts and spikes.
        rows: The channels to judge.
        transformer: A number for each one's transformer, or -1 if that is not known.

    Returns:
        The ``COLUMNS``. ``first`` and ``last`` are positions among the times, and the voltages are those outside.
    """
    voltage = readings.voltage
    level = rough_levels(voltage)[rows]
    nominal, *limits = bands(level).T
    found, meter = [], readings.meter[rows]
    for alarm, sign, limit, extreme in ((UNDER, -1, limits[0], np.fmin), (OVER, 1, limits[1], np.fmax)):
        hit = np.flatnonzero(sign * (extreme.reduce(voltage, axis=1)[rows] - limit) > 0)
        outside = _real(readings, rows[hit], sign * (voltage[rows[hit]] - limit[hit, None]) > 0)
        for number in np.unique(transformer[hit]):
            others = np.flatnonzero((transformer == number) & (number >= 0) & (limit > 0))
            shared = np.zeros(voltage.shape[1], bool)
            if len(set(meter[others])) > 1:
                shared = sign * (median(voltage[rows[others]] / limit[others, None], 0) - 1) > -NEARLY
            for k in np.flatnonzero((transformer[hit] == number) & outside.any(axis=1)):
                own, steps = hit[k], np.flatnonzero(outside[k])
                cause = SUPPLY if shared[steps].mean() > 0.5 else CABLE
                if sign * (level[own] - limit[own]) > 0:
                    rest = (level / nominal)[others[meter[others] != meter[own]]]
                    cause = METER if np.all(sign * (level[own] / nominal[own] - rest) > APART) else cause
                volts = voltage[rows[own], steps]
                figures = volts.min(), volts.max(), len(steps), nominal[own], limit[own]
                found.append((alarm, cause, rows[own], steps[0], steps[-1], *figures))
    return pd.DataFrame(found, columns=COLUMNS).astype(dict.fromkeys(["row", "first", "last"], int))


def _real(readings: Readings, rows: Ints, outside: Bools) -> Bools:
    """Less the lone jumps, too small for cleaning to take for spikes, of channels that seldom leave their band."""
    which, steps = np.nonzero(outside & (tally(outside, 1) < CROWD)[:, None])
    lone = np.abs(jumps(readings.voltage, rows[which], steps)) > JUMP * readings.voltage[rows[which], steps]
    which, steps = which[lone], steps[lone]
    outside[which, steps] = np.logical_or(*borne_out(readings, rows[which], steps))
    return outside
