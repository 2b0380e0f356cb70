"""Mean power from energy, given for each interval or as a running register."""

import numpy as np

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.data.samples import Samples
from voltprint.data.timeline import HOUR
from voltprint.data.wording import counted, examples

RISING = 0.9
"""A series is a register if more than this share of its changes are rises."""
CREEPING = 0.002
"""Or if its usual change is less than this share of its size, as in a register of net energy."""
FEWEST_CHANGES = 20
"""A channel with fewer changes is judged with all the others."""
STEADY_RUN = 8
"""So many equal gaps in a row are the meter's interval there, whatever it is elsewhere."""
LARGEST_ROLLOVER = 3
"""Times the channel's highest power. A fall that would imply more is a reset."""


def mean_power(samples: Samples, energy: Floats, form: str, one_way: bool, notes: list[str]) -> Floats:
    """For each row, the mean power since the time before. ``form`` is as in ``Measure``."""
    power = np.full(len(energy), np.nan, np.float32)
    if (blank := np.isnan(energy)).all():
        return power
    rows = np.flatnonzero(~blank) if blank.any() else slice(None)
    channel, instant, given = samples.channel_of[rows], samples.instant_of[rows], energy[rows]
    first, repeat_of = _distinct(channel.astype(np.int64) * len(samples.instants) + instant)
    channel, value = channel[first], given[first]
    starts = np.flatnonzero(np.append(True, channel[1:] != channel[:-1]))
    hours, step = _changes(samples.instants.take(instant[first]), starts) / HOUR, _changes(value, starts)
    interval = _interval(hours, starts)
    register = _is_register(value, step, starts) if form == "energy" else np.full(len(starts), form == "register")
    rate, reset = value / interval, np.zeros(len(value), bool)
    if register.any():
        running = _spread(register, starts, len(value))
        step, reset = _mend(value, step, starts, one_way)
        step[hours > 1.5 * interval] = np.nan
        interval, reset = np.where(running, hours, interval), reset & running
        rate = np.where(running, step, value) / interval

    # A repeated row that differs gets a different power, so that the conflict is reported with all others.
    power[rows] = rate[repeat_of] + (given - value[repeat_of]) / interval[repeat_of]
    for chosen, what in ((register, "a running register"), (~register, "the amount in each interval")):
        if chosen.any():
            note = f"Worked out power from energy, read as {what}."
            notes += [] if note in notes else [note]
    if reset.any():
        meters = examples(np.unique(samples.meter[channel[reset]]))
        notes.append(f"Left the power blank at {counted(int(reset.sum()), 'reset')} of an energy register: {meters}.")
    return power


def _distinct(stamps: Ints) -> tuple[Ints | slice, Ints | slice]:
    """The first row of each stamp, in order, and each row's place among those."""
    if (stamps[1:] > stamps[:-1]).all():
        return slice(None), slice(None)
    return np.unique(stamps, return_index=True, return_inverse=True)[1:]


def _changes(values: Floats | Ints, starts: Ints) -> Floats:
    """Each value less the one before in its channel. Here and below, each channel's rows begin at one of ``starts``."""
    changes = np.empty(len(values))
    changes[1:] = values[1:] - values[:-1]
    changes[starts] = np.nan
    return changes


def _spread(values: np.ndarray, starts: Ints, rows: int) -> np.ndarray:
    """Each channel's value in all its rows."""
    return np.repeat(values, np.diff(starts, append=rows))


def _quantile(values: Floats, starts: Ints, share: float) -> Floats:
    """For each channel, the value that has this share of the others below it, not counting NaN."""
    ranks = (share * (np.add.reduceat(~np.isnan(values), starts, dtype=int) - 1)).astype(int).tolist()
    return np.array([np.sort(own)[rank] for own, rank in zip(np.split(values, starts[1:]), ranks, strict=True)])


def _interval(hours: Floats, starts: Ints) -> Floats:
    """The length of the interval that ends at each reading, which a missing reading does not change."""
    runs = np.flatnonzero(np.append(True, hours[1:] != hours[:-1]))
    usual = _quantile(hours, starts, 0.4)[np.searchsorted(starts, runs, "right") - 1]
    lengths = np.diff(runs, append=len(hours))
    own = np.where(lengths >= STEADY_RUN, hours[runs], usual)
    own = np.where(np.isnan(hours[runs]) & ~np.isnan(usual), np.roll(own, -1), own)
    if (alone := np.isnan(own)).any() and not alone.all():
        own[alone] = np.median(np.repeat(own[~alone], lengths[~alone]))
    return np.repeat(own, lengths)


def _is_register(value: Floats, step: Floats, starts: Ints) -> Bools:
    """For each channel."""
    change = np.abs(step)
    changes, rises = (np.add.reduceat(own > 0, starts, dtype=int) for own in (change, step))
    change[change == 0] = np.nan
    creeping = _quantile(change, starts, 0.5) < CREEPING * _quantile(np.abs(value), starts, 0.5)
    together = rises.sum() >= RISING * changes.sum()
    return np.where(changes >= FEWEST_CHANGES, (rises > RISING * changes) | creeping, together)


def _mend(value: Floats, step: Floats, starts: Ints, one_way: bool) -> tuple[Floats, Bools]:
    """A register's steps, carried over each rollover and blank at each reset; and where the resets are."""
    before = value - step
    fell = step < 0
    if not one_way:  # a register of net energy also falls, but by little
        usual = _spread(_quantile(np.abs(step), starts, 0.9), starts, len(step))
        fell &= (-step > 10 * usual) | (value == 0)
    rebound = np.roll(fell, 1) & (value >= np.roll(before, 1))
    highest = _spread(np.fmax.reduceat(np.where(fell | rebound, np.nan, step), starts), starts, len(step))
    carried = step + 10 ** np.ceil(np.log10(np.where(before > 0, before, np.nan)))
    rolled = fell & (carried <= LARGEST_ROLLOVER * highest) & (carried < 0.1 * before) & ~np.roll(rebound, -1)
    reset = fell & ~rolled
    return np.where(rolled, carried, np.where(reset | rebound, np.nan, step)), reset
