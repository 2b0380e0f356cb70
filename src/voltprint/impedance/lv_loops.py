"""Each channel's loop impedance with its interval, and the test of a fit on the days that were held back from it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd
from scipy import sparse

from voltprint.impedance.lv_conductors import loop_of_patterns, pattern_ohm
from voltprint.impedance.lv_fit import Fitted, Solved
from voltprint.impedance.lv_flow import Demand
from voltprint.impedance.lv_likelihood import FEWEST_READINGS, FLOOR_V
from voltprint.impedance.lv_tree import USUAL_X
from voltprint.impedance.mv_calibration import Z90
from voltprint.model.network import Area, Circuit
from voltprint.numerics.arrays import TINY, Bools, Floats, Texts, mean_or_zero, unit

HELD_BACK = 4
"""One day in this many is held back."""
UNMODELLED = np.array([[0.005], [0.025]])
"""Relative error in R and X from the meters' gains, and from load that varies within an interval.

This and the next four were set on simulated towns, so that nine intervals in ten hold.
"""
HIDDEN = np.array([[0.06], [0.08]])
"""The further relative error for each unit of ``Trial.hidden``."""
UNHEARD = np.array([[0.04], [0.25]])
"""The same for each unit of the share of channels with no voltage, whose places in the tree are less sure."""
SNAPSHOTS = np.array([[1.8], [4.2]])
"""The same for each unit of the standard error of the snapshots' lead."""
MOVED_WITH_SNAPSHOTS = 0.3
"""With snapshots the last step weighs the readings better, so only this share of a loop's squared move is doubt."""
WINDING_OHM = 0.003
"""The further error of a connection whose source voltage is not measured, for its own part of the winding."""
X_IN_R = 0.2
"""Without vars, their drop is taken for resistance, which can make it too high by this share."""
VAGUE = 0.5
"""A value whose standard error is over this share of it is not given."""
SMALL_OHM = 0.02
"""A shorter loop counts as this long, where an error is compared with it."""
STRAY = 3
"""A voltage is not explained if the residuals that no other meter shares are this many times the usual meter's, and
larger than its drop.
"""
UNSTEADY = (0.25, 5)
"""A loop is not steady if the held-back days change it by this share, and by this many standard errors."""


class Doubt(StrEnum):
    """Why a channel gets no impedance, in the words of its note."""

    NONE = ""
    UNTESTED = "It has too few voltages on the held-back days to test its impedance."
    STRAY = (
        "The model does not explain its voltage on the held-back days. It may be on another phase or transformer, "
        "have a wrong clock, or be next to load that no meter shows."
    )
    UNSTEADY = (
        "Its voltage answers its own load differently on the held-back days. "
        "A connection may be loose, or the meter may miss some of the load."
    )
    VAGUE = "Its own load varies too little, or it has no neighbour to compare with."
    RISEN = "Its resistance rose during the record, as joints.csv shows."
    UNDERCOUNTED = "Its load lowers its neighbour's voltage more than its readings explain. It may miss some load."
    MISCOUNTED = "Its meter does not count the power that the head sees it draw, as losses.csv shows."


@dataclass(frozen=True)
class Trial:
    """How a fit did on the days that it had not seen."""

    hidden: float
    """The voltage drops that the metered loads do not explain, as a multiple of those that they do."""
    doubt: Texts
    """Each channel's ``Doubt``."""


@dataclass(frozen=True)
class Loops:
    """R and X for each channel, (2, channels); NaN where the readings cannot tell."""

    value: Floats
    low: Floats
    high: Floats
    doubt: Texts
    """Each channel's ``Doubt``."""


def held_back_days(times: pd.DatetimeIndex, usable: Bools) -> Bools:
    """Every fourth day's worth of the `usable` times. In a record of under four days, an eighth stands for a day."""
    day = int(pd.Timedelta(days=1) / (times[1:] - times[:-1]).min()) if len(times) > 1 else 1
    block = day if usable.sum() >= HELD_BACK * day else usable.sum() // (2 * HELD_BACK)
    return (np.cumsum(usable) - 1) // max(block, 1) % HELD_BACK == HELD_BACK // 2


def tried(area: Area, load: Demand, solved: Solved, held_back: Bools) -> Trial:
    """Test a fit on the `held_back` times, to which it was not fitted.

    ``hidden`` is √(Σ r(t) r(t - 1) / Σ d(t) d(t - 1)), for the residuals r and the modelled drops d about their mean.
    Products of successive readings leave out the meters' own noise, which does not last. A channel whose voltage is not
    explained at all is left out of the sums.
    """
    residual, drop = np.where(held_back, solved.residual_v, np.nan), solved.drop_v(area)
    drop = np.where(np.isnan(residual), np.nan, drop)
    drop -= mean_or_zero(drop, 1)[:, None]
    rough, shown = (mean_or_zero(np.diff(series) ** 2, 1) for series in (residual, drop))
    steps = unit(np.nan_to_num(np.diff(residual)))
    error = rough * (1 - np.max((steps @ steps.T) ** 2 * (area.home[:, None] != area.home), axis=1))
    tested = np.sum(~np.isnan(np.diff(residual)), axis=1) >= FEWEST_READINGS
    stray = error > np.maximum(STRAY**2 * np.median(error[tested]) if tested.any() else 0, shown)
    change, its_error = own_slope(own_current_a(area, load, solved), residual)
    loop = np.maximum(loop_ohm(area, solved.circuit)[0], SMALL_OHM)
    unsteady = np.abs(change) > np.maximum(UNSTEADY[0] * loop, UNSTEADY[1] * its_error)
    rows = ~stray & ~load.following[area.phase]
    hidden, metered = (np.nansum(x[rows, 1:] * x[rows, :-1]) for x in (residual, drop))
    doubt = np.select([~tested, stray, unsteady], [Doubt.UNTESTED, Doubt.STRAY, Doubt.UNSTEADY], Doubt.NONE)
    return Trial(float(np.sqrt(max(hidden, 0) / (max(metered, 0) + TINY))), doubt.astype(object))


def own_current_a(area: Area, load: Demand, solved: Solved) -> Floats:
    """Each channel's active current, of shape (channels, times)."""
    return load.power_va[0] / solved.source_v[area.drawn]


def own_slope(current: Floats, residual: Floats) -> tuple[Floats, Floats]:
    """The further ohms that each channel's residuals show against its own current, from their steps.

    Returns:
        The slope b, and its standard error √(Σ x² e²) / Σ x², for the current's steps x and the errors e that b leaves.
        That is never below what errors of constant size would give.
    """
    drop = -np.diff(residual)
    seen = ~np.isnan(drop)
    change, drop = (np.diff(current) * seen).astype(float), np.nan_to_num(drop)
    energy = np.sum(change**2, axis=1) + 1e-6
    slope = np.sum(change * drop, axis=1) / energy
    left = (drop - slope[:, None] * change) ** 2 + FLOOR_V**2 * seen
    weighted, plain = np.sum(change**2 * left, axis=1), energy * left.sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
    return slope, np.sqrt(np.maximum(weighted, plain)) / energy


def loop_ohm(area: Area, circuit: Circuit) -> Floats:
    """Each channel's loop R and X: aᵀ Z a for its connection a, summed over the segments above it."""
    loop = np.sum(circuit.path[circuit.end] * (loop_of_patterns()[area.phase] @ pattern_ohm(circuit)), axis=1)
    return np.maximum([loop.real, loop.imag], 0)


def loops(area: Area, load: Demand, fitted: Fitted, trial: Trial) -> Loops:
    """Each channel's loop impedance in ohms, from the transformer and back, with its 90% interval.

    The loop goes out along one of the two conductors that the channel is across, and returns along the other. Its
    variance has three parts:

    - That of the fit.
    - How far the loops moved when the held-back days were added, beyond that. The fit's covariance takes the tree as
      given, and this shows how much the tree matters.
    - Relative errors for what the model leaves out.

    Args:
        area: The transformer's channels.
        load: From ``lv_flow.demand``.
        fitted: From ``lv_fit.fit``.
        trial: From ``tried``.
    """
    circuit, value = fitted.circuit, loop_ohm(area, fitted.circuit)
    above, of_pattern = sparse.csr_array(circuit.path[circuit.end]), loop_of_patterns()[area.phase]
    variance = np.zeros_like(value)
    for part, weights in enumerate((of_pattern.real, of_pattern.imag)):
        slope = sparse.hstack([above * weight[:, None] for weight in weights.T]) @ fitted.unknowns.slope
        variance[part] = (slope * (slope @ fitted.covariance)).sum(axis=1)
    vague = np.sqrt(variance[0]) > VAGUE * np.maximum(value[0], SMALL_OHM)
    doubt = np.where((trial.doubt == Doubt.NONE) & vague, Doubt.VAGUE, trial.doubt)
    given = area.heard & (doubt == Doubt.NONE)

    moved = np.maximum((value - loop_ohm(area, fitted.trial.circuit)) ** 2 - variance, 0)
    moved *= MOVED_WITH_SNAPSHOTS if load.snapshots else 1
    # What is left out shifts drop between R and X, so a low X is no surer than a usual one.
    size = np.maximum(value, USUAL_X * value[0])
    relative = (HIDDEN * trial.hidden) ** 2 + (UNHEARD * np.mean(~area.heard)) ** 2 + (SNAPSHOTS * load.lead_error) ** 2
    variance += moved + (UNMODELLED * value) ** 2 + relative * size**2
    derived = load.following | (load.headed & np.isnan(area.head_v).all(axis=1))
    error = np.sqrt(variance + WINDING_OHM**2 * derived[area.phase])
    low, high = np.maximum(value - Z90 * error, 0), value + Z90 * error
    low[0] *= 1 - X_IN_R * (not load.reactive)
    known = np.stack([given, given & load.reactive])
    return Loops(np.where(known, value, np.nan), np.where(known, low, np.nan), np.where(known, high, np.nan), doubt)
