"""Error codes and spikes in the power: readings far above all a meter's others, which its voltage does not answer."""

import numpy as np
import pandas as pd

from voltprint.model.faults import Kind, RepairLog
from voltprint.numerics.arrays import Bools, Floats, by_meter, median
from voltprint.numerics.common_mode import SAMPLE
from voltprint.preprocess.power_repairs import PowerRepairs, thinned
from voltprint.preprocess.power_response import FEWEST_STEPS, Falls

GAP = 2.0
"""The ratio between two successive sizes of a channel's readings above which the larger ones are examined."""
WILD = 20
"""How many times both its other readings and the usual peak a reading must be, to be dropped on its size alone."""
PEAK = 0.95
"""The quantile of a channel's readings that stands for its peak, and that a few spikes do not move."""
LEAST_PEAK = 0.5
"""The usual peak is taken to be at least this share of the size, however quiet the period was."""
ANSWERED = 1 / 3
"""A real peak lowers the voltage by at least this share of what the channel's other readings imply."""
SIGMAS = 4
"""The standard errors by which a slope must be clear of a bound."""


def drop_power_spikes(repairs: PowerRepairs, falls: Falls, size: Floats) -> None:
    """Blank the error codes and spikes in P and in Q.

    A channel's readings are sorted by size, and each group above a ``GAP`` is examined, from the top down. Let s be the
    slope of the voltage's fall on the steps into and out of the group, and s₀ that on all other steps. The group is
    false if s is clearly under ``ANSWERED`` s₀, or if it is ``WILD`` and s is not clearly above zero.

    Args:
        repairs: The power, which is changed in place.
        falls: The voltages' steps.
        size: How large a load each channel is built for, in kW. Only readings above the usual peak for that
            size are examined.
    """
    some = slice(None, None, len(size) // SAMPLE + 1)
    peaks = _peaks(np.sort(np.abs(thinned(repairs.p_kw[some])))) / size[some]
    if not (peaks > 0).any():
        return
    floor = size * max(float(median(peaks[peaks > 0], 0)), LEAST_PEAK)
    dropped: dict[int, Bools] = {}
    for power in repairs.power:
        top = np.fmax(np.fmax.reduce(power, axis=1), -np.fmin.reduce(power, axis=1))
        rows = np.flatnonzero(top > GAP * floor)
        ordered = np.sort(np.abs(power[rows])).astype(float)
        below = np.maximum(ordered[:, :-1], floor[rows, None])
        at, place = np.nonzero(ordered[:, 1:] > GAP * below)
        kept = set()
        for number, rank in zip(at[::-1].tolist(), place[::-1].tolist(), strict=True):
            row, least = int(rows[number]), ordered[number, rank + 1]
            group = np.abs(power[row]) >= least
            few = 2 * group.sum() < np.sum(~np.isnan(power[row])) or len(np.unique(power[row, group])) == 1
            wild = least > WILD * below[number, rank]
            if row not in kept and few and _is_false(power[row], falls.local[row], group, wild):
                power[row, group], dropped[row] = np.nan, group | dropped.get(row, False)
            else:
                kept.add(row)
    for row, when in sorted(dropped.items()):
        action = "Left out those powers, which are far above its others while its voltage shows no such load."
        repairs.log.note(row, Kind.POWER_SPIKE, action, when)


def drop_silence(log: RepairLog) -> None:
    """Blank the power, in place, wherever a meter reads zero for everything, as one does that did not answer."""
    voltage, meter = log.voltage, pd.factorize(log.readings.meter)[0]
    powers = [power for power in (log.readings.p_kw, log.readings.q_kvar) if power is not None]
    anything = np.any([np.abs(values) > 0 for values in (voltage, *powers)], axis=0)
    silent = by_meter(np.logical_or, voltage == 0, meter) & ~by_meter(np.logical_or, anything, meter)
    for power in powers:
        power[silent[meter]] = np.nan


def _peaks(ordered: Floats) -> Floats:
    rank = (PEAK * np.maximum(np.sum(~np.isnan(ordered), axis=1) - 1, 0)).astype(int)
    return ordered[np.arange(len(ordered)), rank]


def _is_false(power: Floats, fall: Floats, group: Bools, wild: bool) -> bool:
    step = np.diff(np.clip(power.astype(float), -1e15, 1e15))
    seen, edge = ~np.isnan(step + fall), group[1:] != group[:-1]
    usual, edge = seen & ~group[1:] & ~group[:-1], seen & edge
    if usual.sum() < FEWEST_STEPS or not edge.any():
        return wild
    noise = float(np.std(fall[usual])) + 1e-6
    (own, own_error), (other, other_error) = (
        (abs(step[part] @ fall[part]) / square, noise / np.sqrt(square))
        for part in (edge, usual)
        for square in [step[part] @ step[part] + 1e-12]
    )
    if other > SIGMAS * other_error and own + SIGMAS * own_error < ANSWERED * other:
        return True
    return bool(wild and own < SIGMAS * own_error)
