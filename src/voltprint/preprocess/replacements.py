"""Meter replacements: continue a replaced meter's series with that of the meter that took its place."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from voltprint.model.faults import Fault, Kind
from voltprint.model.notes import Note, NoteCode, counted, examples
from voltprint.model.readings import Readings
from voltprint.model.records import Records
from voltprint.numerics.arrays import Floats, Ints, by_meter, median
from voltprint.numerics.common_mode import SAMPLE, common_mode, per_unit

MOST_OVERLAP = 2
"""The intervals that both meters may report, around the visit."""
COMPARED = pd.Timedelta(days=3)
"""The period on either side of a replacement over which the two meters' levels are compared."""
MOST_GAIN = 0.02
"""A larger step is not the meters' tolerance, and is left in the series."""
LONGEST_VISIT = pd.Timedelta(days=3)
"""The longest wait between one meter's last reading and another's first that can be taken for a replacement."""


def implied_points(readings: Readings, records: Records) -> dict[str, str]:
    """Service points for the source, head and primary meters that have none, and follow each other in one place."""
    points: dict[str, str] = {}
    for old, new, role, _ in _successions(readings, records):
        if role != "customer":
            points[new] = points.setdefault(old, f"place of {old}")
    return points


def idle_before_and_after(readings: Readings, records: Records) -> list[Fault]:
    """Where one customer's meter stops as another starts, set each one's power to zero outside its service, in place.

    Left blank, that power would be estimated, and the home would be counted twice. With no service point it is not
    known which meter took which one's place, so their series are not joined, and each is identified on its own.
    """
    faults = []
    for old, new, role, (last, first) in _successions(readings, records) if readings.p_kw is not None else ():
        idle = (old, slice(max(last + 1, first), None), "after it stops"), (new, slice(first), "before it starts")
        for meter, span, when in idle if role == "customer" else ():
            action = f"Took its power as zero {when}, as another meter takes turns with it. Give both a service_point."
            times = readings.times[span]
            for row in np.flatnonzero(readings.meter == meter) if len(times) else ():
                for power in (readings.p_kw, readings.q_kvar):
                    if power is not None and not np.isnan(power[row]).all():
                        power[row, span] = 0
                faults.append(Fault(meter, readings.channel[row], Kind.REPLACED, times[0], times[-1], 0, action))
    return faults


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


def _successions(readings: Readings, records: Records) -> Iterator[tuple[str, str, str, tuple[int, int]]]:
    """Pair the meters that stop early with those that start late, where neither has a service point.

    The two must have one role and the same channels, and one transformer on record unless a customer has none. The
    pairs with the most in common and the shortest wait come first.

    Yields:
        In order of time: the old meter, the new one, their role, and the old one's last step and the new one's first.
    """
    live = readings.voltage > 0
    if readings.p_kw is not None and (unheard := ~live.any(axis=1)).any():
        live[unheard] = ~np.isnan(readings.p_kw[unheard])
    live = by_meter(np.logical_or, live, readings.meter)
    first, last = live.argmax(axis=1), live.shape[1] - 1 - live[:, ::-1].argmax(axis=1)
    lasting = last - first >= MOST_OVERLAP
    stops, starts = lasting & (last < live.shape[1] - 1 - MOST_OVERLAP), lasting & (first > MOST_OVERLAP)
    if not (stops.any() and starts.any()):
        return
    meters = (
        records.of(readings.keys)
        .groupby("meter", sort=False)
        .agg({"role": "first", "transformer": "first", "phase": "first", "channel": "sum"})
    )
    free = ~meters.index.isin(list(records.installations.service_point))
    role, transformer, phase, channels = (meters[name].to_numpy(object) for name in meters)
    new, pairs = np.flatnonzero(starts & free), []
    for old in np.flatnonzero(stops & free).tolist():
        same = transformer[new] == transformer[old]
        unknown = (role[old] == "customer") & ((transformer[new] == "") | (transformer[old] == ""))
        wait, other_phase = first[new] - last[old], phase[new] != phase[old]
        fits = (role[new] == role[old]) & (channels[new] == channels[old]) & (same | unknown) & (wait > -MOST_OVERLAP)
        fits &= (readings.times[first[new]] - readings.times[last[old]] <= LONGEST_VISIT) | (role[old] != "customer")
        fits &= ~other_phase | (role[old] == "customer")
        pairs += [(not same[k], wait[k], other_phase[k], old, int(new[k])) for k in np.flatnonzero(fits)]
    heir: dict[int, int] = {}
    taken = set()
    for *_, old, successor in sorted(pairs):
        if old not in heir and successor not in taken:
            heir[old] = successor
            taken.add(successor)
    for old in sorted(heir, key=lambda old: first[old]):
        yield meters.index[old], meters.index[heir[old]], role[old], (int(last[old]), int(first[heir[old]]))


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
