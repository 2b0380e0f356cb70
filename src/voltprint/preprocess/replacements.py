"""Meter replacements: continue a replaced meter's series with that of the meter that took its place."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from voltprint.model.notes import Note, NoteCode, counted, examples
from voltprint.model.readings import Readings
from voltprint.numerics.arrays import Floats, Ints, median
from voltprint.numerics.common_mode import SAMPLE, common_mode, per_unit

MOST_OVERLAP = 2
"""The intervals that both meters may report, around the visit."""
COMPARED = pd.Timedelta(days=3)
"""The period on either side of a replacement over which the two meters' levels are compared."""
MOST_GAIN = 0.02
"""A larger step is not the meters' tolerance, and is left in the series."""


def join_replaced(readings: Readings, points: Mapping[str, str], notes: list[Note]) -> dict[str, str]:
    """Write each replaced meter's readings into the rows of the latest meter at its service point, in place.

    The old voltage is multiplied by the ratio of the two meters' levels, each taken against the common mode, so that a
    difference in their gains leaves no step.

    Args:
        readings: The replaced meters' own rows are left as they were.
        points: Each meter's service point.
        notes: Gains a note on what was joined, and one on what could not be.

    Returns:
        The latest meter for each replaced one.
    """
    rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, meter in enumerate(readings.meter):
        if meter in points and _live(readings, [row]).size:
            rows[points[meter]][meter].append(row)
    shared = {point: meters for point, meters in rows.items() if len(meters) > 1}
    if not shared:
        return {}
    latest: dict[str, str] = {}
    reference, apart = _reference(readings.voltage), []
    for point, meters in shared.items():
        live = {meter: _live(readings, own) for meter, own in meters.items()}
        *earlier, last = order = sorted(meters, key=lambda meter: live[meter][0])
        alike = len({tuple(readings.channel[own]) for own in meters.values()}) == 1
        if not alike or any(live[old][-1] - live[new][0] >= MOST_OVERLAP for old, new in pairwise(order)):
            apart.append(point)
            continue
        for old, new in reversed(list(pairwise(order))):
            _prepend(readings, np.array(meters[old]), np.array(meters[last]), live[old], live[new][0], reference)
        latest |= dict.fromkeys(earlier, last)
    if latest:
        notes.append(
            Note(
                f"Continued the series of {counted(len(latest), 'replaced meter')}: {examples(sorted(latest))}.",
                NoteCode.JOINED,
            )
        )
    if apart:
        notes.append(
            Note(
                f"Kept apart the meters at {counted(len(apart), 'service point')}, as they overlap in time or have "
                f"different channels: {examples(sorted(apart))}.",
                NoteCode.DOUBTFUL_INPUT,
            )
        )
    return latest


def _live(readings: Readings, rows: list[int]) -> Ints:
    """The steps with a voltage or, where there is never one, with a power."""
    steps = np.flatnonzero((readings.voltage[rows] > 0).any(axis=0))
    return steps if steps.size or readings.p_kw is None else np.flatnonzero((abs(readings.p_kw[rows]) > 0).any(axis=0))


def _reference(voltage: Floats) -> Floats:
    """The course of the supply's voltage, from the channels that have most readings."""
    fullest = voltage[np.argsort(-(voltage > 0).sum(axis=1), kind="stable")[:SAMPLE]]
    fullest = np.where(fullest > 0, fullest, np.nan)
    return common_mode(per_unit(fullest))


def _prepend(readings: Readings, old: Ints, new: Ints, live: Ints, start: int, reference: Floats) -> None:
    """Fill the ``new`` rows before ``start``, with the old voltage brought to the new one's level."""
    span = max(COMPARED // (readings.times[1] - readings.times[0]), 1)
    before, after = live[-span:], slice(start, start + span)
    levels = [
        median(np.where(volts > 0, volts, np.nan) / reference[steps], 1)
        for volts, steps in ((readings.voltage[old][:, before], before), (readings.voltage[new, after], after))
    ]
    gain = levels[1] / levels[0]
    readings.voltage[new, :start] = (
        readings.voltage[old, :start] * np.where(abs(gain - 1) < MOST_GAIN, gain, 1)[:, None]
    )
    for power in (readings.p_kw, readings.q_kvar):
        if power is not None:
            power[new, :start] = power[old, :start]
