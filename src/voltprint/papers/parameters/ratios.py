"""The taps and the meters' voltage gains, of which the paper has none.

Both scale a meter's voltage whatever the load, so both are read from its ratio to the voltage of a power flow. Whole
steps of that ratio are the tap, and the rest is the gain.
"""

from itertools import pairwise

import numpy as np
import pandas as pd

from voltprint.impedance.mv_model import TapChange, Taps
from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Floats, median, spread
from voltprint.numerics.change_points import best_split
from voltprint.numerics.common_mode import common_mode

FEWEST = 12
"""The fewest readings from which a tap is read."""
JUMP = 6
"""A step in the ratio of this many robust standard deviations is a fault or a tap change, and not the load's work."""


def read_taps(feeder: Feeder, times: pd.DatetimeIndex, assumed: Floats, ratio: Floats, load: Floats) -> Taps:
    """Each transformer's tap: the whole step nearest to each day's median of

        tap(t) = (100 + assumed tap) · c(t) / ratio(t) - 100,

    once the part that follows its own load is taken out. Here c is the median ratio of the meters on the HV side, or of
    the heads if there are none.

    Args:
        feeder: The network, for its tap steps.
        times: The times of the readings.
        assumed: The taps of the power flow, in percent. A transformer with no head meter keeps its own.
        ratio: Each meter's voltage over that of the power flow: (meters, times).
        load: Each transformer's watts and vars: (2, transformers, times).
    """
    untapped = np.vstack([ratio[:1], ratio[feeder.primaries]])
    common = common_mode(ratio[feeder.heads] if np.isnan(untapped).all() else untapped)
    moved = (100 + assumed[:, None]) * (common / ratio[feeder.heads] - 1)
    first, changes, day = assumed.astype(float), [], times.tz_localize(None).normalize()
    for number, step in enumerate(feeder.tap_step_percent):
        read = np.flatnonzero(~np.isnan(moved[number]))
        if step > 0 and len(read) >= FEWEST:
            steps = _without_load(moved[number, read], load[:, number, read]) / step
            (_, start), *later = _positions(steps, min(day[read].nunique(), len(read) // FEWEST))
            first[number] += start * step
            changes += [TapChange(number, times[read[at]], float(assumed[number] + to * step)) for at, to in later]
    return Taps(first, tuple(sorted(changes, key=lambda change: change.at)))


def _without_load(series: Floats, load: Floats) -> Floats:
    """The series at no load. The slopes come from the steps between readings, which a tap change hardly affects."""
    steps, load_steps = np.diff(series), np.diff(load)
    usual = np.abs(steps - median(steps, 0)) <= JUMP * spread(steps)
    return series - np.linalg.lstsq(load_steps.T[usual], steps[usual], rcond=1e-3)[0] @ load


def _positions(steps: Floats, days: int) -> list[tuple[int, int]]:
    """The reading at which each position begins, and that position in whole steps."""
    parts = np.array_split(np.arange(len(steps)), days)
    levels = np.array([np.median(steps[part]) for part in parts])
    usual = np.quantile(levels, 0.5, method="nearest")
    gain = usual - np.round(usual)  # Taken off first, so that a gain of half a step does not flicker between two taps.
    held = np.round(levels - gain).astype(int).tolist()
    found = [(0, held[0])]
    for (before, old), (after, new) in pairwise(zip(parts, held, strict=True)):
        if new != old:
            start = max(int(before[0]), found[-1][0])
            near = steps[start : after[-1]] - gain
            found.append((start + best_split(np.abs(near - old) - np.abs(near - new)), new))
    return found


def voltage_gains(ratio: Floats, otherwise: Floats) -> Floats:
    """What each meter reads over the true voltage, which is taken to be what the median meter reads.

    Args:
        ratio: Each meter's voltage over that of the solved power flow: (meters, times).
        otherwise: The gains of the meters that have no readings.
    """
    gain = otherwise
    for _ in range(2):  # A gap shifts the median of meters whose gains differ, but not once they are divided out.
        found = median(ratio / common_mode(ratio / gain[:, None]), 1)
        gain = np.where(np.isnan(found), otherwise, found)
    return gain
