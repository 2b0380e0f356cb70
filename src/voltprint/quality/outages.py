"""Find the interval means that include a power cut, and so are neither zero nor the grid's voltage."""

import numpy as np

from voltprint.data.arrays import Bools, Floats, Ints, median, tally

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
SIDE = np.arange(1, 4)
"""The readings before and after a dip whose median is the level around it."""


def partial_cuts(ratio: Floats, off: Bools, p_kw: Floats | None) -> tuple[Bools, Bools]:
    """The readings that include a cut; and those of them that nothing but their depth speaks for.

    `ratio` is each voltage over its channel's median, and is NaN where missing or `off`. A dip is measured from the
    lower of the levels before and after it, so a step that lasts is none.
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
    # The level on the far side of a gap may be hours old.
    before, after = (np.where(gaps[k] & ~gaps[1 - k], np.nan, levels[k]) for k in (0, 1))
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
