"""What each channel's voltage is across: a phase and neutral, two phases, or one leg of a split-phase winding.

The records seldom say, so it is worked out from the channel's level and from how its neighbours move.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.model.faults import Kind, RepairLog
from voltprint.model.readings import LINE_CHANNELS, Readings
from voltprint.model.supply import PAIRS, PHASES, THREE_PHASE
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, Texts, median, unit
from voltprint.numerics.common_mode import local_steps
from voltprint.numerics.grouped import highest

LEG_V = (95, 140)
"""One leg of a 120/240 V winding, or one phase of a 120/208 V network."""
LINE_V = (360, 440)
"""No standard supply has this voltage to neutral."""
TOO_LOW_V = (129, 145)
"""230 V over √3, which is above the standard voltages to neutral."""
NETWORK = (0.08, 0.4)
"""A meter's two channels are two phases, not two legs, if other meters explain this share of their difference.

The first figure holds where its neighbours are on a three-phase transformer, and the second elsewhere."""
ROOT_3 = "the square root of 3"
UNKNOWN_V = (145, 178)
"""No standard supply has this voltage at all."""
LINE_RATIO = (1.58, 1.86)
"""Nearer to √3 times a lower level than to 1.5 times or twice it."""
UNEQUAL = 1.4
"""The ratio between two channels of one meter from which they are not phases of one system."""


def join_legs(readings: Readings, recorded: Texts) -> tuple[Readings, Texts]:
    """Add up the two legs of each split-phase meter to one 240 V channel.

    A 120/208 V network meter also has two channels near 120 V, but they are two phases, and stay apart. Two legs share
    one primary voltage, so their difference is only the shift of their own neutral. The difference between two phases
    shows in other meters' voltages too.

    Args:
        readings: These are not changed.
        recorded: Each channel's phase on record.

    Returns:
        The new readings, and the meters whose legs were added up.
    """
    meter = pd.factorize(readings.meter)[0]
    channels = np.bincount(meter)[meter]
    if not (channels == 2).any():
        return readings, readings.meter[:0]
    voltage = np.where(readings.voltage > 0, readings.voltage, np.nan)
    level = median(voltage, 1)
    low = _within(level, LEG_V)
    leg = low & (recorded != THREE_PHASE) & (readings.channel != "")
    first, second = np.flatnonzero((channels == 2) & (np.bincount(meter, leg)[meter] == 2)).reshape(-1, 2).T
    if not len(first):
        return readings, readings.meter[:0]

    steps = np.nan_to_num(local_steps(voltage / level[:, None]))
    difference, steps[first] = steps[first] - steps[second], steps[first] + steps[second]
    witness = (~low | (channels == 3) | np.isin(np.arange(len(meter)), first)) & (meter != meter[first, None])
    explained = _explained(difference, steps, witness)
    # On a 120/208 V transformer its likest neighbours read 208 V or have three channels, and on a pole they read 240 V.
    wye = (channels == 3) | _within(level / median(level[first], 0), LINE_RATIO)
    alike = unit(steps[first]) @ unit(steps).T
    lead = np.subtract(*((alike * kind).max(axis=1) for kind in (wye, ~wye & ~low)))
    split = explained < np.where(lead > 0, *NETWORK) * np.where(np.isin(recorded[first], PHASES), 1.5, 1)
    first, second = first[split], second[split]

    def added(values: Floats | None) -> Floats | None:
        if values is not None:
            values = values.copy()
            values[first] += values[second]
        return values

    voltage, channel = readings.voltage.copy(), readings.channel.copy()
    voltage[first] = np.where(np.minimum(voltage[first], voltage[second]) <= 0, 0, voltage[first] + voltage[second])
    channel[first] = ""
    joined = replace(
        readings, channel=channel, voltage=voltage, p_kw=added(readings.p_kw), q_kvar=added(readings.q_kvar)
    )
    return joined.take(np.delete(np.arange(len(meter)), second)), readings.meter[first]


def find_line_to_line(log: RepairLog, recorded: Texts) -> Bools:
    """Find the channels that read between two phases on a network where others read to neutral.

    Such a channel's level is √3 times that of the others. A single-phase meter that reads 400 V is taken to be wrongly
    scaled, and is mended, unless its record names two phases. A few channels that read √3 too low are mended too,
    unless they may be 120 V supplies. A meter whose level fits no known supply is left out.

    Args:
        log: The readings, which are changed in place, and the list of what was found.
        recorded: Each channel's phase on record.
    """
    readings, level = log.readings, median(log.voltage, 1)
    meter, heard = pd.factorize(readings.meter)[0], ~np.isnan(level)
    pairs, letters = (heard & np.isin(recorded, names) for names in (PAIRS, PHASES))
    star = pairs.sum() <= 0.1 * letters.sum()
    low = star & _within(level / median(level, 0) * 3**0.5, (0.92, 1.08)) & _within(level, TOO_LOW_V)
    # Beside 120 V supplies, such a level is as likely one of them that is 15% too high.
    low &= (low.sum() < 0.1 * heard.sum()) & ~_within(level, (LEG_V[0], TOO_LOW_V[0])).any()
    log.rescale(low, ROOT_3, 3**-0.5)
    level[low] *= 3**0.5
    line = _within(level / _level_below(level), LINE_RATIO)
    high = line & (readings.channel == "") & ~pairs & ~_within(level, (180, 240))
    log.rescale(high, ROOT_3, 3**0.5)
    level[high] /= 3**0.5
    _drop_unknown_supplies(log, level, meter)
    named = np.isin(readings.channel, LINE_CHANNELS) & star & letters.any()
    return heard & ((line & ~high) | _within(level, LINE_V) | named)


def _within(values: Floats, ends: tuple[float, float]) -> Bools:
    return (values > ends[0]) & (values < ends[1])


def _level_below(level: Floats) -> Floats:
    """For each channel, the median level of those at about a half or 1/√3 of its own; NaN if there are not two."""
    ordered = np.append(np.sort(level[~np.isnan(level)]), np.nan)
    start, stop = (np.searchsorted(ordered[:-1], level / ratio) for ratio in (2.25, 1.55))
    return ordered[np.where(stop > start + 1, (start + stop) // 2, -1)]


def _explained(targets: Floats, series: Floats, allowed: Bools) -> Floats:
    """The share of each target that two of the `allowed` series explain, each chosen to fit what is left."""
    units, left = unit(series), targets
    for _ in range(2):
        alike = left @ units.T * allowed
        likest = np.abs(alike).argmax(axis=1)
        left = left - alike[np.arange(len(left)), likest, None] * units[likest]
    return np.sum(targets**2 - left**2, axis=1) / (np.sum(targets**2, axis=1) + TINY)


def _drop_unknown_supplies(log: RepairLog, level: Floats, meter: Ints) -> None:
    top = highest(meter, np.nan_to_num(level), meter.max() + 1)[meter]
    unequal = np.bincount(meter, top > UNEQUAL * level)[meter] > 0
    odd = _within(level, UNKNOWN_V)
    odd &= odd.sum() < 0.5 * np.sum(~np.isnan(level))
    for row in np.flatnonzero((unequal | odd) & ~np.isnan(level)):
        own = level[(meter == meter[row]) & ~np.isnan(level)]
        volts = ", ".join(f"{each:.3g}" for each in own)
        log.note(row, Kind.UNKNOWN_SUPPLY, f"Left out: it reads {volts} V, which fits no known supply.", fatal=True)
