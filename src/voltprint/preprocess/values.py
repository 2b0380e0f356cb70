"""Faults in the voltages themselves: power cuts, spikes, stuck and dead meters, wrong scales and rounding.

Each test compares a channel with its own median and its own usual steps, so it needs no nominal voltage. An
extreme reading that the neighbours or the meter's own load bear out is real, and stays.
"""

import numpy as np

from voltprint.model.faults import Kind, RepairLog
from voltprint.model.readings import Readings
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, median, tally, unit
from voltprint.numerics.common_mode import SAMPLE, common_mode
from voltprint.numerics.grouped import members
from voltprint.preprocess.roster import FEWEST_READINGS

SHALLOWEST = 0.02
"""The least dip that is taken for a cut, as a share of the voltage: 18 seconds of a quarter of an hour."""
LARGE_STEP = 0.98
"""The quantile of a channel's steps that stands for what its load and its regulators do."""
ALONE, BESIDE_GAP, IN_COMPANY = 3.0, 1.5, 0.7
"""How many large steps deep a cut is: with no other sign; next to missing readings; when others have the same cut."""
GAP = 2.2
"""Usual intervals between two readings that make a gap. One lost reading is too common to be a sign of a cut."""
COMPANY = 3
"""The channels that must show a cut plainly before it is looked for on the others."""
DEEPEST_FROM_LOAD = 0.12
"""The deepest dip that a customer's own load can explain, as a share of the voltage."""
SIDE = np.arange(1, 4)
"""The readings before and after a dip whose median is the level around it."""
SCALES = (10, 100, 1000)
"""The factors by which a wrong unit or decimal point scales a voltage."""
POSSIBLE = (0.6, 1.3)
"""The range of a voltage over its channel's median."""
SPIKE = 0.06
"""The least jump, as a share of the voltage, that can be a spike."""
SPIKE_STEPS = 20
"""How many of a channel's usual steps such a jump must also exceed."""
REAL = (0.3, 1.9)
"""The range of a voltage over its channel's median that others can bear out. An open neutral gives at most √3."""
NEIGHBOURLY = 0.35
"""The least correlation between the directions in which two neighbours' voltages step, beside the common mode."""
STUCK_HOURS = 4
"""The shortest run of one value that can mean a stuck meter."""


def mend_values(log: RepairLog, *, on_feeder: bool = False, steady: Bools | None = None) -> None:
    """Leave out the readings of power cuts, spikes and stuck meters, and put wrong scales right.

    Args:
        log: The readings, which are changed in place, and the list of what was found.
        on_feeder: Whether these are an MV feeder's meters. They are at different voltages, so none is rescaled, and
            their tap changes are to be dated, so the readings next to a step are kept.
        steady: The channels whose voltage may truly hold still, and is never taken for stuck.
    """
    voltage = log.voltage
    for row in np.flatnonzero((voltage <= 0).any(axis=1) & ~(voltage > 0).any(axis=1)):
        log.note(row, Kind.ALWAYS_ZERO, "Left out: it only ever reads zero.", fatal=True)
    off = voltage <= 0
    voltage[off] = np.nan
    level = median(voltage, 1)
    rounded = np.all((voltage == np.round(voltage)) | np.isnan(voltage), axis=1) & (level < 500)
    ratio = voltage / level[:, None]
    wild = _voltage_spikes(ratio)
    cut, lone = partial_cuts(ratio, off, log.readings.p_kw, across_gaps=on_feeder)
    if not on_feeder:
        rows, steps = np.divmod(np.flatnonzero(wild | lone), voltage.shape[1])
        by_others, by_load = borne_out(log.readings, rows, steps)
        wild[rows, steps] &= ~(by_others | by_load)
        cut[rows[by_load], steps[by_load]] = lone[rows[by_load], steps[by_load]] = False
    # A cut only ever lowers a reading, so the lone dips of a channel that also jumps up are spikes like the rest.
    garbled = (wild & ((ratio > 1) | (lone & (ratio < POSSIBLE[0])))).any(axis=1)
    wild[garbled] |= lone[garbled]
    cut[garbled] &= ~lone[garbled]
    log.outage[:] = (off | cut) & ~np.isnan(level)[:, None]
    _drop_showing(log, off | cut, Kind.OUTAGE, shown=not on_feeder)
    _drop_showing(log, wild & ~cut, Kind.SPIKE, shown=True)
    _drop_stuck(log, steady)
    if not on_feeder:
        alive = ~np.isnan(voltage).all(axis=1)
        _rescale(log, np.where(alive, level, np.nan))
        for row in np.flatnonzero(rounded & alive):
            log.note(row, Kind.ROUNDED, "Used as it is; coarse readings need more days.")


def borne_out(readings: Readings, rows: Ints, steps: Ints) -> tuple[Bools, Bools]:
    """Whether each of some extreme voltages is borne out by another meter, and whether by the meter's own load.

    A reading's excess is its distance from the readings around it or, if it lasts, from the channel's median. Another
    meter bears it out if it has half to twice that excess at the same time, and its voltage usually steps the same way.
    The load bears it out if R ΔP is half to twice the excess, where R is the slope of the channel's other steps.

    Args:
        readings: Their voltages are NaN where the supply was off.
        rows: Each reading's channel.
        steps: Each reading's time.
    """
    by_others, by_load = np.zeros((2, len(rows)), bool)
    if not len(rows):
        return by_others, by_load
    voltage, level = readings.voltage, rough_levels(readings.voltage)
    apart, jump = voltage[rows, steps] / level[rows] - 1, jumps(voltage, rows, steps) / level[rows]
    lasts = np.abs(jump) < np.abs(apart) / 4
    excess, likely = np.where(lasts, apart, jump), (apart > REAL[0] - 1) & (apart < REAL[1] - 1)

    # Only a channel that is itself far from its median can be a witness, and at most times few are.
    asked = np.flatnonzero(likely)
    times, column = np.unique(steps[asked], return_inverse=True)
    then = voltage[:, times].T / level - 1
    moment, witness = np.nonzero(np.abs(then) > SPIKE / 2)
    share = then[moment, witness], jumps(voltage, witness, times[moment]) / level[witness]
    which, pair = members(moment, column)
    which = asked[which]
    alike = _about(np.where(lasts[which], share[0][pair], share[1][pair]), excess[which])
    which, other = which[alike], witness[pair[alike]]
    apart_meters = readings.meter[other] != readings.meter[rows[which]]
    which, other = which[apart_meters], other[apart_meters]
    if len(which):
        common = common_mode(np.diff(voltage[:: len(level) // SAMPLE + 1]) / level[:: len(level) // SAMPLE + 1, None])
        (own, first), (others, second) = (np.unique(each, return_inverse=True) for each in (rows[which], other))
        ways = [unit(np.nan_to_num(np.sign(np.diff(voltage[k]) / level[k, None] - common))) for k in (own, others)]
        by_others[which[(ways[0] @ ways[1].T)[first, second] > NEIGHBOURLY]] = True
        # What most of an area shows at once is real, however little its meters have in common.
        by_others |= np.bincount(which, minlength=len(rows)) > max(np.sum(level > 0) / 2, COMPANY)

    if readings.p_kw is not None:
        busy, number = np.unique(rows, return_inverse=True)
        others_v = voltage[busy]
        others_v[number, steps] = np.nan
        fall, rise = np.diff(others_v), np.diff(readings.p_kw[busy])
        slope = np.nansum(fall * rise, axis=1) / (np.nansum((rise + 0 * fall) ** 2, axis=1) + TINY) / level[busy]
        by_load = likely & ~lasts & _about(np.minimum(slope, 0)[number] * jumps(readings.p_kw, rows, steps), excess)
    return by_others, by_load


def rough_levels(voltage: Floats) -> Floats:
    """Each channel's median, from about ``SAMPLE`` of its times unless it has no reading at those."""
    level = median(voltage[:, :: voltage.shape[1] // SAMPLE + 1], 1)
    level[np.isnan(level)] = median(voltage[np.isnan(level)], 1)
    return level


def jumps(series: Floats, rows: Ints, steps: Ints) -> Floats:
    """Each of some readings less the median of the seven that are centred on it. The record is mirrored at its ends."""
    last = series.shape[1] - 1
    around = np.abs(last - np.abs(last - np.abs(steps[:, None] + np.arange(-3, 4)))).clip(0, last)
    return series[rows, steps] - median(series[rows[:, None], around], 1)


def _about(values: Floats, targets: Floats) -> Bools:
    return (values * targets > targets**2 / 2) & (values * targets < 2 * targets**2)


def _drop_showing(log: RepairLog, wrong: Bools, kind: Kind, *, shown: bool) -> None:
    """Leave readings out. If they are `shown`, the log keeps their range, so that no extreme value goes unseen."""
    for row in np.flatnonzero(wrong.any(axis=1)):
        volts, action = log.voltage[row, wrong[row]], "Left those readings out."
        if shown and len(volts := volts[volts > 0]):
            ends = " to ".join(dict.fromkeys(f"{own:.6g}" for own in np.round([volts.min(), volts.max()], 1)))
            action += f" {'Zeros aside, they' if len(volts) < wrong[row].sum() else 'They'} read {ends} V."
        log.note(row, kind, action, wrong[row])
    log.voltage[wrong] = np.nan


def partial_cuts(ratio: Floats, off: Bools, p_kw: Floats | None, *, across_gaps: bool = False) -> tuple[Bools, Bools]:
    """Find the readings that are low because the supply was off for part of their interval.

    A meter that reports the mean of an interval reads (1 - f) V if it was off for a share f of it. The depth of a dip
    is 1 - V(t) / min(level before, level after), so a step that lasts, such as a tap change, has none. A dip is a cut
    if it is several times the channel's own large steps and its load does not explain it, or if it lies beside a zero,
    or if other channels dip as deeply at the same time.

    Args:
        ratio: Each voltage over its channel's median. NaN where it is missing or `off`.
        off: The readings of zero volts.
        p_kw: Each channel's power in kW, if that is known.
        across_gaps: Whether the level beyond a gap counts too. It may be hours old, but without it the one reading
            between a tap change and a gap looks like a dip.

    Returns:
        The readings that include a cut, and those among them whose depth is the only sign of it.
    """
    cut, lone = np.zeros_like(off), np.zeros_like(off)
    seen = ~np.isnan(ratio)
    values = ratio[seen]
    step = np.diff(values, prepend=values[:1], append=values[-1:])
    if not len(values) or not len(low := np.flatnonzero((step[:-1] < -SHALLOWEST) | (step[1:] > SHALLOWEST))):
        return cut, lone
    cell, length, count = np.flatnonzero(seen), ratio.shape[1], tally(seen, 1)
    rows, steps = np.divmod(cell[low], length)
    end = np.cumsum(count)
    spacing = (cell[end[rows] - 1] - cell[(end - count)[rows]] + 1) / count[rows]
    levels, gaps, zeros = [], [], []
    for sign in (-1, 1):
        around = low[:, None] + sign * SIDE
        own = (around >= (end - count)[rows, None]) & (around < end[rows, None])
        around = np.clip(around, 0, len(values) - 1)
        levels.append(median(np.where(own, values[around], np.nan), 1))
        zeros.append(off[rows, np.clip(steps + sign, 0, length - 1)])
        gaps.append(zeros[-1] | own[:, 0] & (np.abs(cell[around[:, 0]] - cell[low]) > GAP * spacing))
    before, after = levels if across_gaps else (np.where(gaps[k] & ~gaps[1 - k], np.nan, levels[k]) for k in (0, 1))
    depth = 1 - values[low] / np.fmin(before, after)
    deep = depth > SHALLOWEST
    rows, steps, depth = rows[deep], steps[deep], depth[deep]
    beside_gap, beside_zero = (gaps[0] | gaps[1])[deep], (zeros[0] | zeros[1])[deep]
    busy, which = np.unique(rows, return_inverse=True)
    large = np.array([_large_step(step[end[row] - count[row] + 1 : end[row]]) for row in busy])[which]
    unexplained = (depth > DEEPEST_FROM_LOAD) | ~_load_rises(p_kw, rows, steps)
    plain = unexplained & (depth > np.where(beside_gap, BESIDE_GAP, ALONE) * large)
    shared = _as_deep_as_others(steps, depth, plain) & (depth > IN_COMPANY * large)
    cut[rows, steps] = beside_zero | plain | shared
    lone[rows, steps] = plain & ~(beside_zero | beside_gap | shared)
    if len(ratio) > 2 * COMPANY:  # A cut of most of the area also hit those whose own load hides it.
        cut |= seen & (tally(cut, 0) > np.maximum(tally(seen, 0) / 2, COMPANY))
    return cut, lone


def spikes(series: Floats, least: Floats | float = 0.0, usual_steps: float = 5) -> Bools:
    """The readings that stand far from those around them.

    A reading x(t) is a spike if |x(t) - m(t)| > max(least, k d). Here m is the median of the seven readings centred
    on it, and d is the series' median step from one reading to the next. A running median follows a step that lasts,
    so a tap change is no spike.

    Args:
        series: Of any shape, with time last and NaN for gaps.
        least: The smallest jump that counts, in the series' unit. It broadcasts against `series`.
        usual_steps: The multiple k.
    """
    rows, least = (
        series.reshape(-1, series.shape[-1]),
        np.broadcast_to(least, series.shape).reshape(-1, series.shape[-1]),
    )
    row, step = np.nonzero(~np.isnan(rows))
    found = np.zeros(rows.shape, bool)
    found[row, step] = _stand_out(rows, row, step, least[row, step], usual_steps)
    return found.reshape(series.shape)


def _voltage_spikes(ratio: Floats) -> Bools:
    """Impossible values, and the spikes in what is left of each channel beside the common mode."""
    wrong = (ratio < POSSIBLE[0]) | (ratio > POSSIBLE[1])
    local = np.where(wrong, np.nan, ratio)
    local -= common_mode(local, sampled=True)
    rows, steps = np.divmod(np.flatnonzero(np.abs(local) > SPIKE), local.shape[1])
    lone = _stand_out(local, rows, steps, SPIKE, SPIKE_STEPS)
    wrong[rows[lone], steps[lone]] = True
    return wrong


def _stand_out(series: Floats, rows: Ints, steps: Ints, least: Floats | float, usual_steps: float) -> Bools:
    """The test of ``spikes``, on the given readings only."""
    jump = np.abs(jumps(series, rows, steps))
    busy, which = np.unique(rows, return_inverse=True)
    usual = np.nan_to_num(median(np.abs(np.diff(series[busy])), 1))
    return jump > np.maximum(least, usual_steps * usual[which])


def _large_step(steps: Floats) -> float:
    """In a short record the few largest steps are passed over, as they may be the cuts' own."""
    rank = max(min(int(LARGE_STEP * len(steps)), len(steps) - 7), len(steps) // 2)
    return float(np.partition(np.abs(steps), rank)[rank])


def _load_rises(p_kw: Floats | None, rows: Ints, steps: Ints) -> Bools:
    """Whether the channel draws clearly more than just before and after. In a cut it would draw less."""
    if p_kw is None:
        return np.zeros(len(rows), bool)
    around = median(p_kw[rows[:, None], np.clip(steps[:, None] + np.r_[-SIDE, SIDE], 0, p_kw.shape[1] - 1)], 1)
    return p_kw[rows, steps] > around + 0.5 * np.abs(around) + 1


def _as_deep_as_others(steps: Ints, depth: Floats, plain: Bools) -> Bools:
    """A cut takes the same share from every meter that it hits, whereas a load's dip fades with distance."""
    shared = np.zeros(len(steps), bool)
    for step in np.flatnonzero(np.bincount(steps[plain]) >= COMPANY):
        then = steps == step
        shared |= then & (depth > 0.6 * np.median(depth[then & plain]))
    return shared


def _drop_stuck(log: RepairLog, steady: Bools | None) -> None:
    """Runs of one value that are far longer than rounding explains; a channel that is nothing else is dead."""
    voltage, times = log.voltage, log.readings.times
    seen = ~np.isnan(voltage)
    if steady is not None:
        seen[steady] = False
    values, count = voltage[seen], tally(seen, 1)
    if not len(values):
        return
    starts = np.r_[True, values[1:] != values[:-1]]
    offsets = (np.cumsum(count) - count)[count > 0]
    starts[offsets] = True
    first = np.append(np.flatnonzero(starts), len(values))
    runs = np.diff(np.searchsorted(first, np.r_[0, np.cumsum(count)]))
    repeats = np.clip(np.median(1 - runs[count > 0] / count[count > 0]), 0.01, 0.95)
    longest = max(STUCK_HOURS * 3600 / (times[1] - times[0]).total_seconds(), -25 / np.log(repeats), FEWEST_READINGS)
    lengths = np.diff(first)
    stuck = np.zeros_like(seen)
    if lengths.max() > longest:
        stuck[seen] = np.repeat(lengths > longest, lengths)
    dead = (count >= FEWEST_READINGS) & (
        (runs == 1) | (stuck.any(axis=1) & (count - tally(stuck, 1) < FEWEST_READINGS))
    )
    for row in np.flatnonzero(dead):
        log.note(row, Kind.DEAD, "Left out: its voltage never changes.", fatal=True)
    log.drop(stuck & ~dead[:, None], Kind.STUCK)


def _rescale(log: RepairLog, level: Floats) -> None:
    ratio = level / median(level, 0)
    for scale in SCALES:
        for factor in (scale, 1 / scale):
            log.rescale(np.abs(ratio / factor - 1) < 0.08, str(scale), factor)
