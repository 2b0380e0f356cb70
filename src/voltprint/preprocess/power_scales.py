"""The scale of the power: wrong units on a whole fleet, and missing current transformer ratios on single meters.

Three witnesses speak to it. The voltage's response gives the scale only as well as the impedance is known, the size of
the load only as well as the rating is, and a balance exactly but only where there is a meter upstream.
"""

import numpy as np

from voltprint.model.notes import ErrorCode, InputError, examples
from voltprint.numerics.arrays import Bools, Floats, Ints, median
from voltprint.preprocess.clocks import CLEAR
from voltprint.preprocess.power_balance import TOLERANCE, Family, Ratio, parent_ratios
from voltprint.preprocess.power_repairs import PowerRepairs, only_one
from voltprint.preprocess.power_response import Falls, Response, Slope

OVERLOAD = 10
"""How many times its booked rating a transformer could be seen to carry, allowing that the books may be wrong."""
RATINGS_KVA = (5, 20_000)
"""A distribution transformer's rating outside this range is a slip in the books, and accuses no meter."""
BOOKS = 3.0
"""The factor by which one transformer's impedance may differ from its nameplate's."""
FLEET_BOOKS = 1.4
"""The same for the median over several transformers."""
HOME_KW = (0.25, 2.0)
HOME_OHM = (0.02, 0.45)
"""The usual ranges of a fleet's median customer: the mean size of its load, and its loop resistance.

The second ends a little above the 0.4 Ω of the IEC's reference impedance for single-phase supplies."""
NO_HOME_KW, NO_LOOP_OHM = 30, 0.002
"""No LV fleet's median load is over the first while its median loop resistance is under the second."""
Q_OVER_P = (0.005, 30)
"""The range of the median channel's Q over its P, if the two have one unit."""
LEAST_CT = 12
"""A customer's meter that counts over one part in this many may be bypassed, and is left to the theft alarm."""
FEWEST_HOMES = 8
"""The fewest channels whose median says anything about a fleet's unit."""
ADVICE = "state the unit, as with --column TITLE=p_w or --column TITLE=interval_kwh"


def mend_reactive_unit(repairs: PowerRepairs, size: Floats) -> None:
    """Give Q the unit of P, where the two are a factor of 1000 apart on the median channel.

    A power factor may truly be near one, so Q is multiplied only if P is also far too large for each channel's
    `size`, or if that undoes a repair that was repeated.
    """
    p_kw, q_kvar = repairs.sizes_kw(), repairs.sizes_kw(len(repairs.power) - 1)
    if not len(rows := np.flatnonzero((p_kw > 0) & (q_kvar > 0))):
        return
    ratio, large = np.median(q_kvar[rows] / p_kw[rows]), np.median(p_kw[rows] / size[rows]) > OVERLOAD
    large |= np.median(np.abs(repairs.factor[1] / repairs.factor[0])) < Q_OVER_P[0]
    if ratio > Q_OVER_P[1] or (ratio < Q_OVER_P[0] and large):
        factor = 1e-3 if ratio > 1 else 1e3
        repairs.multiply(np.arange(len(size)), 1, factor, "it then has the unit of the active power")


def mend_feeder_unit(repairs: PowerRepairs, slope: Slope, kva: Floats, reach: Floats, name: str) -> None:
    """Convert all of a feeder's power from W, Wh, kWh or MW, if the transformers' voltage drops agree on that.

    Args:
        repairs: The power, which is changed in place.
        slope: Each channel's response, over the one that its transformer's nameplate predicts.
        kva: The rating that each channel serves.
        reach: How many times its transformer's impedance each channel may see, with the lines to it.
        name: What to call the readings in a message.

    Raises:
        InputError: The drops agree that the power is far too large or too small, but fit no unit.
    """
    heard = slope.score > CLEAR
    count = len(np.unique(repairs.meter[heard]))
    if not count or not RATINGS_KVA[0] <= np.median(kva) <= RATINGS_KVA[1]:
        return
    gain, loading = float(np.median(slope.gain[heard])), repairs.sizes_kw() / kva
    near = FLEET_BOOKS if count >= 3 else BOOKS**0.5
    low, high = float(np.median((slope.gain / reach)[heard])) / near, gain * near
    agree = heard & (np.abs(np.log(np.abs(slope.gain) / gain + 1e-9)) < np.log(BOOKS))
    # Books that are wrong throughout move the gain too, but leave a loading that no factor improves.
    usual, off = float(np.median(loading[heard])), max(low * near, 1 / gain)
    plausible = usual * off < 1 if gain > 1 else usual > 1
    least = 1.2 * FLEET_BOOKS if count >= 5 else BOOKS / FLEET_BOOKS if count >= 3 else 2 * BOOKS
    if off < least or agree.sum() < 0.75 * heard.sum() or not plausible:
        return
    if factor := only_one(repairs.units, low, high):
        alike = np.abs(np.log(loading / usual + 1e-9)) < np.abs(np.log(loading / usual / factor + 1e-9))
        why = "the transformers' voltage drops then fit their nameplates"
        follow = heard & (np.abs(np.log(np.abs(slope.gain) + 1e-9)) > np.log(FLEET_BOOKS))
        alike |= (slope.score != 0) & (follow == heard).all()
        # A small factor cannot be judged meter by meter, so all get it, and the balance may take it back.
        rows = np.where(heard, follow, alike) | (1 / BOOKS**2 < factor < BOOKS**2)
        repairs.multiply(np.flatnonzero(rows), factor, factor, why)
    elif off > BOOKS:
        meters = examples(np.unique(repairs.log.readings.meter[agree]))
        raise InputError(
            f"{name}: the voltage drops at meters {meters} need about {gain:.2g} times the power that is given; "
            f"give each meter's multiplier in the records, or {ADVICE}",
            ErrorCode.BAD_VALUE,
        )


def loop_ohm(falls: Falls, response: Response, rows: Ints | slice = slice(None)) -> Slope:
    """Each channel's apparent loop resistance in ohms, R = V² (fall in per unit) / ΔP, as the ``gain``."""
    per_kw = 1e3 / np.nan_to_num(falls.level_v[rows].astype(float), nan=230) ** 2
    return response.along(np.array([per_kw, 0 * per_kw]))


def mend_customers_unit(repairs: PowerRepairs, ohm: Slope, customers: Bools, families: list[Family]) -> None:
    """Convert the customers' power from W, Wh or kWh if one unit alone fits, and leave it out if kW cannot be right.

    Heads in kW settle the unit by their balance. Otherwise it must put the median customer within ``HOME_KW`` and
    ``HOME_OHM``. Homes that use little on weak cables look like kWh, so only heads can settle that.
    """
    rows = np.flatnonzero(customers)
    if len(rows) < FEWEST_HOMES:
        return
    load = float(np.median(repairs.sizes_kw()[rows]))
    heard = customers & (ohm.score > CLEAR)
    loop = float(np.median(ohm.gain[heard])) if heard.sum() >= FEWEST_HOMES else np.nan

    def homely(factor: float) -> bool:
        return HOME_KW[0] < load * factor < HOME_KW[1] and not (
            loop < HOME_OHM[0] * factor or loop > HOME_OHM[1] * factor
        )

    if homely(1) or not load:
        return
    trusted = np.zeros(len(customers), bool)
    ratios = [
        ratio for family in families[:: len(families) // 20 + 1] for ratio in parent_ratios(repairs, family, trusted)
    ]
    # Such a ratio multiplies the head, so the customers need its inverse.
    votes = [ratio.among(tuple(1 / unit for unit in (1, *repairs.units))) for ratio in ratios if ratio.clear]
    factor = next((1 / vote for vote in votes if vote and 2 * votes.count(vote) > len(votes)), 1)
    if factor != 1 and HOME_KW[0] / 2 < load * factor < 2 * HOME_KW[1]:
        repairs.multiply(rows, factor, factor, "the customers then balance their heads")
        return
    large, small = load > NO_HOME_KW and loop < NO_LOOP_OHM, load < HOME_KW[0] and loop > HOME_OHM[1]
    if not (large or small):
        return
    # A head is in the customers' unit unless it is far too small, or far too large, for them.
    size = repairs.sizes_kw() / load
    rows = np.flatnonzero(customers | (size > 0.5 if large else size < 2 * len(rows)))
    if large:  # Larger customers than any home may well be in kW among homes in W.
        rows = rows[~((ohm.score[rows] > CLEAR) & (ohm.gain[rows] > 50 * loop))]
    fitting = [unit for unit in repairs.units if homely(unit)]
    if len(fitting) == 1 and (large or fitting[0] >= 1e3):
        repairs.multiply(rows, fitting[0], fitting[0], "only that unit gives the loads and cables of homes")
    elif large or fitting or loop > 2 * HOME_OHM[1]:
        cause = f"in kW, the median customer would draw {load:.2g} kW through {loop:.2g} ohms; {ADVICE}"
        repairs.leave_out(rows, cause)


def odd_customers(repairs: PowerRepairs, ohm: Slope, customers: Bools) -> tuple[Bools, Bools]:
    """The customers whose power seems far too small, and far too large, for their voltage and beside the others'."""
    heard = customers & (ohm.score > CLEAR)
    if heard.sum() < FEWEST_HOMES:
        return np.zeros_like(customers), np.zeros_like(customers)
    size = repairs.sizes_kw()
    sound = heard & (ohm.gain > NO_LOOP_OHM)
    load, loop = (float(median(own[sound if sound.any() else heard], 0)) for own in (size, ohm.gain))
    small = heard & (ohm.gain > max(LEAST_CT * loop / 2, 2 * HOME_OHM[1])) & (size < load / 2)
    # A large customer has a large transformer, but not so large that its voltage hardly moves.
    stiff = np.abs(ohm.gain) * (1 + 3 / np.maximum(np.abs(ohm.score), 1e-3)) < NO_LOOP_OHM
    return small, customers & stiff & (size > max(NO_HOME_KW, 30 * load))


def no_joint(repairs: PowerRepairs, falls: Falls, rows: Ints, customers: Bools) -> Bools:
    """Whether each channel's high resistance is no bad joint: its neighbours show it too, or it never draws much."""
    peak = np.fmax.reduce(np.abs(repairs.p_kw), axis=1)
    answers = []
    for row, near in zip(rows, falls.nearest(rows), strict=True):
        steps = repairs.steps(np.full(len(near), row))
        ohm = loop_ohm(falls, Response.of(steps, 0 * steps, falls.local[near]), near)
        answers.append(bool(np.any((ohm.score > CLEAR) & (ohm.gain > 2 * HOME_OHM[1]))))
    return np.array(answers, bool) | (peak[rows] < median(peak[customers], 0) / LEAST_CT)


def agrees(ratio: Ratio, slope: Slope) -> bool:
    """Whether a transformer's voltage drop bears out the ratio that the balance asks for, or else is silent on it.

    Unmetered plant that moves with a meter, such as a parallel transformer, changes the balance but not the drop.
    """
    gain, score = slope.gain[ratio.rows], slope.score[ratio.rows]
    if ratio.value > 0 and ratio.error > TOLERANCE * ratio.value * (0.5 if 1 / BOOKS <= ratio.value <= BOOKS else 2.5):
        return False  # Hidden load may bias a loose balance, and a small ratio may be the books' error.
    if not (heard := np.abs(score) > CLEAR).any():
        return ratio.value < 0 or not 1 / BOOKS < ratio.value < BOOKS
    seen = float(np.median(gain[heard]))
    return seen * ratio.value > 0 and (
        ratio.value < 0 or abs(np.log(seen / ratio.value)) < min(abs(np.log(seen)), np.log(2 * BOOKS))
    )
