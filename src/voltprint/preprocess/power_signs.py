"""The sign and the timing of the power, from the voltage: first for the whole fleet, and then for single meters."""

import numpy as np

from voltprint.numerics.arrays import Bools, Floats, Ints, mean_or_zero, tally
from voltprint.numerics.common_mode import SAMPLE
from voltprint.preprocess.clocks import CLEAR, furthest
from voltprint.preprocess.power_repairs import ONE_WAY, PowerRepairs
from voltprint.preprocess.power_response import (
    LEAST_MATCH,
    STEPS_PER_SAMPLE,
    Falls,
    Response,
    clear_lags,
    lag_matches,
)

SIGNS = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
"""The factors on P and Q: as read, a reversed current transformer, and the other convention for Q or for P."""
VOTE = 4.0
"""The evidence, as twice a log likelihood ratio, from which a channel has a say in the fleet's convention."""
MAJORITY, FEWEST_VOTES = 0.75, 3
"""The share of those channels, and the number of meters, that settle it."""
LEAST_SHARE = 0.05, 0.2
"""The share of the voltage's variance that another sign must explain: if the meter mostly exports, and otherwise."""
PARTS, UNSTEADY = 4, 10
"""A record is cut into so many parts, and no impedance differs between them by this factor."""
WHY = "the voltage then falls as the load rises"


def mend_timing(repairs: PowerRepairs, falls: Falls, judged: Bools, match: Floats, *, close: bool) -> bool:
    """Move power that is stamped whole intervals away from its voltage. Returns whether any was moved.

    Args:
        repairs: The power, which is changed in place.
        falls: The voltages' steps.
        judged: The channels whose voltage answers their own load.
        match: Each channel's correlation of the two. Only those with a weak one are searched.
        close: Whether to search with the close fit, as a feeder's few meters need.
    """
    reach = furthest(repairs.log.readings.times)

    def matches(rows: Ints, close: bool) -> tuple[Floats, Floats]:
        p, fall = falls.unexplained(rows)[::2] if close else (repairs.steps(rows), falls.local[rows])
        return lag_matches(p, fall, reach)

    rows, before = np.flatnonzero(judged), repairs.later.copy()
    weak = rows if close else rows[match[rows] < LEAST_MATCH]
    if 2 * len(weak) > len(rows) and len(np.unique(repairs.meter[rows])) >= FEWEST_VOTES:
        each, error = matches(rows[:: len(rows) // SAMPLE + 1], close)
        usual = np.median(each, axis=0, keepdims=True), np.median(error, keepdims=True) / np.sqrt(len(error) / 2)
        if lag := int(clear_lags(*usual, least=LEAST_MATCH / 3)[0]):
            repairs.shift(np.arange(len(judged)), lag, "most meters' voltages answer their load at that time")
            weak = rows
    if len(weak):
        lags = clear_lags(*matches(weak, close))
        for meter, lag in sorted({*zip(repairs.meter[weak[lags != 0]], lags[lags != 0].tolist(), strict=True)}):
            own, then = np.flatnonzero(repairs.meter == meter), repairs.meter[weak] == meter
            # A meter has one clock, so its other channels go along unless they match as they are.
            if set(lags[then].tolist()) <= {0, lag} and then.sum() == judged[own].sum():
                repairs.shift(own, lag, "its voltage answers its load at that time")
    return bool((repairs.later != before).any())


def evidence(response: Response, weights: Floats) -> Floats:
    """For each of ``SIGNS`` and each channel, -n ln(1 - r²), where r is the correlation if that is positive.

    This is twice the log likelihood ratio against no response at all, for n independent samples.
    """
    match = np.array([response.along(weights * signs[:, None]).match for signs in SIGNS])
    return -response.count / STEPS_PER_SAMPLE * np.log1p(-(np.maximum(match, 0) ** 2))


def mend_conventions(repairs: PowerRepairs, response: Response, weights: Floats, judged: Bools, turned: Bools) -> None:
    """Reverse P, or Q, on the whole fleet if that is what most meters' voltages show.

    A channel that shows nothing follows the rest if the vote is all but unanimous, or if its mean has their sign.

    Args:
        repairs: The power, which is changed in place.
        response: Every channel's.
        weights: The mixture of P and Q that lowers each one's voltage: (2, channels).
        judged: The channels that have a vote.
        turned: The channels whose voltage may be 30° from their current's phase, so that Q seems to raise it. Such a
            channel votes to reverse Q only if its Q falls as its P rises.
    """
    support = evidence(response, weights) * judged
    # Where Q follows P closely, reversing either may fit; then a fleet that consumes is the likelier.
    support[(SIGNS[:, 0] > 0) == _exporting(repairs, judged)] -= 2 * VOTE * (support.max(axis=0) > CLEAR**2)
    why, sign = f"on most meters {WHY}", np.ones(len(judged))
    for quantity, power in enumerate(repairs.power):
        other = SIGNS[:, quantity] < 0
        lead = support[other].max(axis=0) - support[~other].max(axis=0)
        if quantity:
            lead[turned & (lead > 0) & (sign * response.products[:, 0, 1] > 0)] = 0
        if _carried(repairs, lead):
            mean, voters = np.sign(mean_or_zero(power, 1)), lead > VOTE
            unanimous = voters.sum() >= ONE_WAY * np.sum(np.abs(lead) > VOTE)
            follow = voters | (mean == np.sign(mean[voters].sum())) | (unanimous & judged)
            if quantity:  # Q has either sign on sound meters, so its mean clears nobody.
                follow = sign < 0 if (sign < 0).any() else follow | (judged & (lead > -VOTE))
            repairs.multiply(np.flatnonzero(follow), (-1, 1)[quantity], (1, -1)[quantity], why)
            sign[follow] = -1


def mend_signs(
    repairs: PowerRepairs, rows: Ints, response: Response, weights: Floats, *, inductive: bool, q_alone: bool
) -> None:
    """Reverse P, Q or both on each channel whose own voltage clearly shows it.

    Args:
        repairs: The power, which is changed in place.
        rows: The channels to judge.
        response: Their close response.
        weights: For each of them, the mixture of P and Q that lowers the voltage: (2, rows).
        inductive: Whether Q rises with P on most of the fleet.
        q_alone: Whether Q may be reversed without P.
    """
    support, p_kw = evidence(response, weights), repairs.p_kw[rows]
    exports = tally(p_kw < 0, 1) / np.maximum(tally(np.abs(p_kw) > 0, 1), 1)
    # Where the voltage cannot choose between two repairs, take the one that leaves a consumer like the others.
    usual = (SIGNS.prod(axis=1)[:, None] * response.products[:, 0, 1] > 0) == inductive
    likely = CLEAR**2 / 2 * ((SIGNS[:, :1] < 0) == (exports > 0.5)) + 3 * VOTE * usual
    best = (support + likely).argmax(axis=0)
    lead = support[best, np.arange(len(rows))] - support[0]
    share = -np.expm1(-lead * STEPS_PER_SAMPLE / np.maximum(response.count, 1))
    suspect = (SIGNS[best, 0] < 0) & (exports > 1 / 3)
    clear = (lead > CLEAR**2) & (share > np.where(suspect, *LEAST_SHARE))
    clear |= suspect & (exports > ONE_WAY) & (lead > CLEAR**2 / 2)
    for number in np.flatnonzero(clear & (q_alone | (SIGNS[best, 0] < 0))):
        p_factor, q_factor = SIGNS[best[number]].tolist()
        repairs.multiply(rows[[number]], p_factor, q_factor, WHY)


def drop_unsteady(repairs: PowerRepairs, falls: Falls, rows: Ints, weights: Floats) -> None:
    """Leave out the power of each channel whose response changes its sign or its scale partway, as no one repair fits.

    Args:
        repairs: The power, which is changed in place.
        falls: The voltages' steps.
        rows: The channels to judge.
        weights: For each of them, the mixture of P and Q that lowers the voltage: (2, rows).
    """
    series = falls.unexplained(rows, PARTS)
    slopes = [Response.of(*series[:, :, part]).along(weights) for part in falls.periods(PARTS)]
    gain = np.array([np.where(np.abs(slope.score) > CLEAR, slope.gain, np.nan) for slope in slopes])
    low, high = np.fmin.reduce(gain), np.fmax.reduce(gain)
    changed = (low * high < 0) | (np.fmax.reduce(np.abs(gain)) > UNSTEADY * np.fmin.reduce(np.abs(gain)))
    repairs.leave_out(rows[changed], "its sign or its scale changes partway; use --start or --end to take one part")


def _carried(repairs: PowerRepairs, lead: Floats) -> bool:
    """Whether the fleet's vote is for a reversal. `lead` is each channel's evidence for it."""
    ayes, noes = (len(np.unique(repairs.meter[side > VOTE])) for side in (lead, -lead))
    strong = np.minimum(lead, CLEAR**2)[np.abs(lead) > VOTE].sum() > FEWEST_VOTES * CLEAR**2 / 2
    return bool(strong and ayes >= max(FEWEST_VOTES, MAJORITY * (ayes + noes)))


def _exporting(repairs: PowerRepairs, judged: Bools) -> bool:
    """Whether most of the readings are negative."""
    some = repairs.p_kw[np.flatnonzero(judged)[:: judged.sum() // SAMPLE + 1]]
    return bool(np.sum(some < 0) > np.sum(some > 0))
