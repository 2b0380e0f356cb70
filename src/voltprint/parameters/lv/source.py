"""The voltage at the top of the cables, across each connection."""

import numpy as np

from voltprint.data.arrays import Bools, Floats, median
from voltprint.data.circuit import BETWEEN_LEGS, LEGS, PAIRED, Area, phasors
from voltprint.parameters.loads import bridged

CLOSURE = 2 - 3 * np.eye(3)
"""Where three phasors add up to zero, this takes their squared lengths to those of their differences."""


def headed(area: Area) -> Bools:
    """The connections whose voltage the head gives. A head's three voltages to neutral give those between phases too.

    The reverse does not hold, as the transformer's zero-sequence drop is in no voltage between phases.
    """
    read = _read(area)
    return read | (PAIRED & read[~PAIRED].all())


def unread(area: Area) -> Bools:
    """When each connection that the head gives lacks a reading."""
    gaps, read = np.isnan(area.head_v), _read(area)
    return np.where(read[:, None], gaps, gaps[read].any(axis=0))


def following(area: Area) -> Bools:
    """The connections whose voltage at the top is not measured, but follows roughly from that of the others.

    These are the legs of a split-phase supply, and a few pairs among many channels to neutral with no head.
    """
    count, known = np.bincount(area.phase[area.heard], minlength=len(PAIRED)), headed(area)
    if area.split_phase:
        return np.isin(np.arange(len(PAIRED)), LEGS) & ~known & (known[BETWEEN_LEGS] | (count[BETWEEN_LEGS] > 0))
    return PAIRED & ~known & (known | (count > 0))[~PAIRED].all() & (count[~PAIRED].sum() > count[PAIRED].sum())


def first_source(area: Area) -> Floats:
    """The head's voltage, or else the highest that the customers suggest: (connections, times). NaN with neither."""
    size, level = np.abs(phasors(1, area.split_phase)), median(area.voltage_v, 1)
    shape = 1 + np.nan_to_num(median(area.voltage_v / level[:, None] - 1, 0))
    source = np.outer(size * np.fmax.reduce(level / size[area.phase]), shape)
    for connection in np.flatnonzero(_read(area)):
        source[connection] = shape * bridged(area.head_v[connection] / shape)[0]
    return completed(area, source)


def completed(area: Area, source_v: Floats) -> Floats:
    """With each connection that neither the head nor its own customers settle worked out from the others."""
    used = np.isin(np.arange(len(PAIRED)), area.phase[area.heard])
    known = _read(area) | (used & ~headed(area) & ~following(area))
    if not known.any():
        return source_v
    size = np.abs(phasors(1, area.split_phase))[:, None]
    source_v = np.where(known[:, None], source_v, size * np.mean((source_v / size)[known], axis=0))
    if area.split_phase:
        return source_v
    lead = PAIRED if known[PAIRED].sum() > known[~PAIRED].sum() else ~PAIRED
    closed = np.sqrt(np.abs(CLOSURE @ (source_v / size)[lead] ** 2) / 3) * size[~lead]
    source_v[~lead] = np.where(known[~lead, None], source_v[~lead], closed)
    return source_v


def angles_deg(source_v: Floats) -> Floats:
    """How far each phase lies from A in the order of rotation, given the voltage across each connection at one time."""
    first, second = np.roll(source_v[~PAIRED], -1), np.roll(source_v[~PAIRED], -2)
    gap = np.arccos(np.clip((first**2 + second**2 - source_v[PAIRED] ** 2) / (2 * first * second), -1, 1))
    _, c_to_a, a_to_b = 360 * gap / gap.sum()
    return np.array([0, a_to_b, -c_to_a])


def _read(area: Area) -> Bools:
    return np.mean(~np.isnan(area.head_v), axis=1) > 0.5
