"""What each channel's voltage is across, as its level and its neighbours show: two phases, or a leg of a winding."""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.data.arrays import TINY, Bools, Floats, Ints, Texts, median, unit
from voltprint.data.faults import Kind
from voltprint.data.readings import LINE_CHANNELS, Readings
from voltprint.data.spelling import PAIRS, THREE_PHASE
from voltprint.model.supply import PHASES
from voltprint.numerics.grouped import highest
from voltprint.quality.ledger import Ledger

LEG_V = (95, 140)
"""One leg of a 120/240 V winding, or one phase of a 120/208 V network."""
LINE_V = (360, 440)
"""No standard supply has this voltage to neutral."""
UNKNOWN_V = (145, 178)
"""No standard supply has this voltage at all."""
LINE_RATIO = (1.58, 1.86)
"""Nearer to √3 times a lower level than to 1.5 times or twice it."""
UNEQUAL = 1.4
"""The ratio between two channels of one meter from which they are not phases of one system."""


def join_legs(readings: Readings, recorded: Texts) -> tuple[Readings, Texts]:
    """The readings with the two legs of each split-phase meter added up to one channel; and those meters.

    A 120/208 V network meter has two such channels too, but they are two phases, and stay apart.

    Args:
        recorded: Each channel's phase on record.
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

    # Two legs have one primary voltage, so only the neutral parts them. Two phases differ as others' voltages do.
    steps = _local_steps(voltage / level[:, None])
    difference, steps[first] = steps[first] - steps[second], steps[first] + steps[second]
    witness = (~low | (channels == 3) | np.isin(np.arange(len(meter)), first)) & (meter != meter[first, None])
    one_letter = np.isin(recorded[first], PHASES) & (recorded[first] == recorded[second])
    split = _two_likest(difference, steps, witness, signed=False)[2] < np.where(one_letter, 0.8, 0.5)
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


def find_line_to_line(ledger: Ledger, recorded: Texts) -> Bools:
    """The channels that read between two phases on a network where others read to neutral.

    A channel at √3 times its neighbours' level that follows only one of their phases is wrongly scaled, and is mended.
    One that fits no known supply is left out.
    """
    readings, level = ledger.readings, median(ledger.voltage, 1)
    meter, heard = pd.factorize(readings.meter)[0], ~np.isnan(level)
    pairs, letters = (heard & np.isin(recorded, names) for names in (PAIRS, PHASES))
    lower = _level_below(level)
    line = _within(level / lower, LINE_RATIO)
    # A few channels that read √3 too low do not put all the others between phases.
    few = heard & ~line & (level < LINE_RATIO[1] / LINE_RATIO[0] * np.nanmax(lower[line], initial=0))
    if (
        line.sum() > 10 * few.sum()
        and pairs[line].sum() <= letters[line].sum()
        and not _within(level[few], (100, 128)).any()
    ):
        ledger.rescale(few, "the square root of 3", 3**-0.5)
        line[:], level[few] = False, level[few] * 3**0.5
    if line.any():
        single, scaled = _follows_one_phase(ledger.relative(), level, line, meter)
        scaled &= ~np.isin(readings.channel, LINE_CHANNELS)
        ledger.rescale(scaled, "the square root of 3", 3**0.5)
        line, level[scaled] = line & ~single, level[scaled] / 3**0.5
    named = np.isin(readings.channel, LINE_CHANNELS) & (letters.sum() > 9 * pairs.sum())
    line |= _within(level, LINE_V) | named
    _drop_unknown_supplies(ledger, level, meter)
    return line & heard


def _within(values: Floats, ends: tuple[float, float]) -> Bools:
    return (values > ends[0]) & (values < ends[1])


def _level_below(level: Floats) -> Floats:
    """For each channel, the median level of those at about a half or 1/√3 of its own; NaN if there are none."""
    ordered = np.append(np.sort(level[~np.isnan(level)]), np.nan)
    start, stop = (np.searchsorted(ordered[:-1], level / ratio) for ratio in (2.25, 1.55))
    return ordered[np.where(stop > start, (start + stop) // 2, -1)]


def _follows_one_phase(relative: Floats, level: Floats, line: Bools, meter: Ints) -> tuple[Bools, Bools]:
    """Those of the `line` channels that do; and those of them that are at √3 times that phase's level.

    A voltage between two phases moves by the mean of the two, so its fit on them has equal weights.
    """
    steps, rows = _local_steps(relative), np.flatnonzero(line)
    others = ~line & (meter != meter[rows, None])
    likest, weights, explained = _two_likest(steps[rows], steps, others, signed=True)
    one_phase = np.einsum("it,it->i", *unit(steps)[likest.T]) > 0.5
    single = (explained > 0.5) & (one_phase | (weights[:, 1] < 0.25 * weights[:, 0]))
    found = np.zeros((2, len(line)), bool)
    found[0, rows] = (np.bincount(meter[rows], single) > 0.9 * np.bincount(meter[rows]))[meter[rows]]
    found[1, rows] = found[0, rows] & _within(level[rows] / level[likest[:, 0]], LINE_RATIO)
    return found[0], found[1]


def _local_steps(relative: Floats) -> Floats:
    """Each channel's steps less the median step of all; zero where there is none."""
    steps = np.diff(relative)
    return np.nan_to_num(steps - median(steps[:: len(steps) // 200 + 1], 0))


def _two_likest(targets: Floats, series: Floats, allowed: Bools, *, signed: bool) -> tuple[Ints, Floats, Floats]:
    """Each target's fit on two of the `allowed` series, chosen in turn: their rows, weights, and the share explained."""
    units, left, chosen = unit(series), targets, []
    for _ in range(2):
        alike = left @ units.T
        chosen.append(np.where(allowed, alike if signed else np.abs(alike), -np.inf).argmax(axis=1))
        regressors = series[np.transpose(chosen)] * allowed.any(axis=1)[:, None, None]
        inverse = np.linalg.pinv(regressors @ regressors.transpose(0, 2, 1), rcond=1e-4, hermitian=True)
        weights = (inverse @ (regressors @ targets[..., None]))[..., 0]
        left = targets - np.einsum("ik,ikt->it", weights, regressors)
    return (
        np.transpose(chosen),
        weights,
        1 - np.sum(left**2, axis=1) / (np.sum(targets**2, axis=1) + TINY) - ~targets.any(axis=1),
    )


def _drop_unknown_supplies(ledger: Ledger, level: Floats, meter: Ints) -> None:
    top = highest(meter, np.nan_to_num(level), meter.max() + 1)[meter]
    unequal = np.bincount(meter, top > UNEQUAL * level)[meter] > 0
    odd = _within(level, UNKNOWN_V)
    odd &= odd.sum() < 0.5 * np.sum(~np.isnan(level))
    for row in np.flatnonzero((unequal | odd) & ~np.isnan(level)):
        own = level[(meter == meter[row]) & ~np.isnan(level)]
        volts = ", ".join(f"{each:.3g}" for each in own)
        ledger.note(row, Kind.UNKNOWN_SUPPLY, f"Left out: it reads {volts} V, which fits no known supply.", fatal=True)
