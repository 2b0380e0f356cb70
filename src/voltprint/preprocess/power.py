"""Check the power before it is used: its spikes, its timing, its sign and its scale, for LV and MV meters alike.

What the readings settle is mended, and a channel whose power is wrong by an unknown factor loses its power. Each
check is first made on the whole fleet, because weak evidence adds up there, and then on single meters.
"""

from dataclasses import dataclass

import numpy as np

from voltprint.model.faults import RepairLog
from voltprint.model.records import Repairs
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.preprocess import power_balance as balance
from voltprint.preprocess import power_scales as scales
from voltprint.preprocess import power_signs as signs
from voltprint.preprocess.clocks import CLEAR
from voltprint.preprocess.power_balance import BALANCES, Family
from voltprint.preprocess.power_repairs import PowerRepairs, only_one
from voltprint.preprocess.power_response import FEWEST_STEPS, Falls, Response, Slope
from voltprint.preprocess.power_spikes import drop_power_spikes

MOST_REACH = 2.0
"""Neighbours' voltages account for the shared lines, so a head sees at most this many times its transformer."""
X_OVER_R = 0.5
"""The ratio that is assumed for an LV customer's loop, between that of a cable and that of an overhead line."""
SIZES_KW = (5.0, 50.0)
"""A usual peak on one channel of a customer and of a head, which stands in for a rating on an LV network."""


@dataclass(frozen=True)
class Nameplates:
    """What the books say of each channel of a feeder's meters."""

    kva: Floats
    """The rating of the transformers that its power passes."""
    drop: Floats
    """Its own transformer's fall in per unit for one kW and for one kvar: (2, channels). Zero if it has none."""
    reach: Floats
    """The impedance of the whole path from the source, over that of the transformer; from 1 to ``MOST_REACH``."""


@dataclass(frozen=True)
class Sites:
    """Where each channel is, by the records."""

    parent: Ints
    """The meter next upstream, by its order among the meters, or -1."""
    judged: Bools
    """Whether its voltage answers its own load more than others': a customer's, or on a feeder a head's."""
    between: Bools
    """Whether it reads the voltage between two terminals."""
    plates: Nameplates | None = None
    """None on an LV network."""


def check_power(log: RepairLog, sites: Sites, earlier: Repairs | None = None, name: str = "readings") -> Repairs:
    """Mend or leave out the faulty powers of channels whose voltages are clean.

    Args:
        log: The readings, which are changed in place, and the list of what was found.
        sites: Where each of its channels is.
        earlier: A calibration's repairs, which are made again unless these readings show that a fault is gone.
        name: What to call the readings in a message.

    Returns:
        The net repair of each channel that has one.

    Raises:
        InputError: All of a feeder's power is out of scale by a factor that is no unit.
    """
    if log.readings.p_kw is None or len(log.readings.times) < 2:
        return {}
    repairs, plates = PowerRepairs(log), sites.plates
    falls, size = Falls(repairs, sites.between), np.where(sites.judged, *SIZES_KW) if plates is None else plates.kva
    drop_power_spikes(repairs, falls, size)
    repairs.repeat(earlier or {})
    if len(log.readings.times) > FEWEST_STEPS:
        scales.mend_reactive_unit(repairs, size)
        counts = np.fmax.reduce(repairs.p_kw, axis=1) > np.fmin.reduce(repairs.p_kw, axis=1)
        families = balance.families(repairs.meter, sites.parent, counts)
        if plates is None:
            _check_customers(repairs, falls, sites.judged & counts, families)
        else:
            _check_feeder(repairs, falls, sites.judged & counts, families, plates, name)
    if (np.abs(repairs.factor[0]) > 1).any():  # A spike may have been too small to examine.
        drop_power_spikes(repairs, falls, size)
    return repairs.report()


def _mend_by_voltage(repairs: PowerRepairs, falls: Falls, judged: Bools, weights: Floats, *, close: bool) -> Response:
    """Mend the timing and the signs. Returns the response afterwards."""

    def respond() -> Response:
        return falls.close(np.arange(len(judged))) if close else falls.rough()

    response = respond()
    if signs.mend_timing(repairs, falls, judged, response.along(weights).match, close=close):
        response = respond()
    before = repairs.factor.copy()
    signs.mend_conventions(
        repairs, response, weights, judged, (np.bincount(repairs.meter)[repairs.meter] > 1) & (not close)
    )
    mended = response.times(repairs.factor / before)
    support, inductive = signs.evidence(mended, weights), np.sign(mended.products[judged, 0, 1]).sum() >= 0
    # In an LV loop X is small, and one meter's voltage is no safe guide to the sign of its Q alone.
    rival = support.max(axis=0) if close else support[signs.SIGNS[:, 0] < 0].max(axis=0)
    if len(rows := np.flatnonzero(judged & (rival - support[0] > 2 * signs.VOTE))):
        signs.mend_signs(repairs, rows, falls.close(rows), weights[:, rows], inductive=bool(inductive), q_alone=close)
    return response.times(repairs.factor / before)


def _check_customers(repairs: PowerRepairs, falls: Falls, customers: Bools, families: list[Family]) -> None:
    weights = np.array([[1.0], [X_OVER_R]]) * np.ones(len(customers))
    response = _mend_by_voltage(repairs, falls, customers, weights, close=False)
    before = repairs.factor.copy()
    scales.mend_customers_unit(repairs, scales.loop_ohm(falls, response), customers, families)
    ohm = scales.loop_ohm(falls, response.times(repairs.factor / before))
    small, large = scales.odd_customers(repairs, ohm, customers)
    settled = np.zeros_like(small)
    for family in families:
        _balance_customers(repairs, family, ohm, small, large, settled)
    singly = customers & (repairs.factor[0] != np.median(repairs.factor[0]))
    if len(rows := np.flatnonzero(singly)):
        signs.drop_unsteady(repairs, falls, rows, weights[:, rows])
    if len(rows := np.flatnonzero(small & ~settled)):
        rows = rows[scales.no_joint(repairs, falls, rows, customers)]
        repairs.leave_out(rows, "its voltage shows a far larger load; check its multiplier")
    repairs.leave_out(np.flatnonzero(large & ~settled), f"its voltage shows a far smaller load; {scales.ADVICE}")


def _balance_customers(
    repairs: PowerRepairs, family: Family, ohm: Slope, small: Bools, large: Bools, settled: Bools
) -> None:
    """Check a head by its customers, and then them by it. Adds to `small` and to `settled` in place."""
    doubted, children, survey = small | large, family.children, balance.survey(repairs, family)
    if not survey.sound or doubted[children].any():
        balance.check_parent(repairs, family, doubted)
        survey = balance.survey(repairs, family)
    doubted[children[(survey.p_factor < -0.5) | (survey.p_factor > scales.LEAST_CT / 2)]] = True
    doubted[children] = np.isin(repairs.meter[children], repairs.meter[children[doubted[children]]])
    for ratio in balance.child_ratios(repairs, family, doubted):
        rows, (low, high) = ratio.rows, ratio.bounds
        if large[rows].any():
            factor = ratio.among((1, *repairs.units))
        elif ratio.value < 0 and high < scales.LEAST_CT:  # Its own voltage must not speak for it.
            factor = ratio.among((1,)) if ohm.score[rows].max() < 0 else None
        else:  # With the ratio applied, its own voltage must still show a loop that could exist.
            loop = ohm.gain[rows][ohm.score[rows] > CLEAR / 2].max(initial=0) / max(abs(ratio.value), 1)
            accused = ratio.clear and low > scales.LEAST_CT and loop > scales.NO_LOOP_OHM
            factor = ratio.factor(repairs) if accused else None
            small[rows] |= accused and loop > scales.HOME_OHM[0]
        if factor:
            repairs.multiply(rows, factor, factor, BALANCES)
        settled[rows] = bool(factor) or (ratio.clear and ratio.value > 0 and low > 0.1 and high < scales.LEAST_CT)
    if len(rows := children[survey.q_factor < -0.5]):
        balance.mend_reactive_signs(repairs, family, np.isin(np.arange(len(small)), rows))


def _check_feeder(
    repairs: PowerRepairs, falls: Falls, heads: Bools, families: list[Family], plates: Nameplates, name: str
) -> None:
    weights, meter = plates.drop * heads, repairs.meter
    response = _mend_by_voltage(repairs, falls, heads, weights, close=True)
    before = repairs.factor.copy()
    scales.mend_feeder_unit(repairs, response.along(weights), plates.kva, plates.reach, name)
    signs.drop_unsteady(repairs, falls, np.flatnonzero(heads), weights[:, heads])
    slope = response.times(repairs.factor / before).along(weights).modest(plates.reach)
    heard, gain = np.abs(slope.score) > CLEAR, np.abs(slope.gain)
    loading = repairs.sizes_kw() / plates.kva
    wrong = heard & (gain > 2 * scales.BOOKS) & (loading * gain < scales.BOOKS)
    wrong |= heard & (gain < 1 / scales.BOOKS**2) & (loading > scales.BOOKS)
    wrong &= (plates.kva >= scales.RATINGS_KVA[0]) & (plates.kva <= scales.RATINGS_KVA[1])
    doubted = ~heard | (slope.gain < 1 / scales.FLEET_BOOKS) | (slope.gain > scales.FLEET_BOOKS)
    # From the far end towards the source, so that a parent is compared with children that have been checked.
    for family in sorted(families, key=lambda family: plates.kva[family.parent].sum()):
        # One child that is out of scale would drown the rest, but a child that shows nothing is more likely right.
        usual = np.median(loading[family.children])
        odd = wrong | (heard & doubted) | (loading > scales.OVERLOAD * usual)
        if odd[family.children].all():
            odd = wrong
        balance.check_parent(repairs, family, odd)
        _mend_children_timing(repairs, family, doubted & ~heard)
        wrong[_mend_children(repairs, family, doubted, slope)] = False
        doubted[family.parent] = bool(doubted[family.children].all())
    for row in np.flatnonzero(wrong):
        low, high = gain[row] / plates.reach[row] / scales.BOOKS**0.5, gain[row] * scales.BOOKS
        if gain[row] < 1 and (factor := only_one(repairs.units, low, high)):
            repairs.multiply(np.array([row]), factor, factor, "its voltage drop then fits the nameplate")
        else:
            cause = f"its voltage drop needs about {gain[row]:.2g} times as much; check its multiplier and its unit"
            repairs.leave_out(np.flatnonzero(meter == meter[row]), cause)


def _mend_children_timing(repairs: PowerRepairs, family: Family, unheard: Bools) -> None:
    """Time each child that has no voltage to go by against what its parent has left over for it."""
    meter = repairs.meter[family.children]
    for number in np.unique(meter[unheard[family.children]]):
        rows, others = family.children[meter == number], family.children[meter != number]
        if len(others) and unheard[rows].all():
            rest = balance.total_steps(repairs, family.parent) - balance.total_steps(repairs, others)
            if lag := balance.balance_lag(repairs, rows, rest):
                repairs.shift(rows, lag, BALANCES)


def _mend_children(repairs: PowerRepairs, family: Family, doubted: Bools, slope: Slope) -> Ints:
    """Mend the doubted children on which the balance and the voltage agree. Returns those that it mends or clears."""
    settled = []
    for ratio in balance.child_ratios(repairs, family, doubted):
        factor = ratio.factor(repairs)
        if factor == 1 or (factor and scales.agrees(ratio, slope)):
            repairs.multiply(ratio.rows, factor, factor, BALANCES)
            settled += ratio.rows.tolist()
    balance.mend_reactive_signs(repairs, family, doubted & (np.abs(slope.score) < CLEAR))
    return np.array(settled, int)
