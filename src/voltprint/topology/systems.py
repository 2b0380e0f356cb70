"""Which transformers supply their customers between two phases.

A 3 × 230 V transformer does, and so does a pole transformer whose primary lies between two MV phases. Either has three
possible supplies like any other, so the search need not know. Only their names differ: AB in place of C, and so on.
"""

import numpy as np
from scipy.special import expit, logit

from voltprint.data.arrays import Floats, Ints, unit
from voltprint.model.supply import UNKNOWN, Supplies
from voltprint.numerics.grouped import sums, totals
from voltprint.topology.known import Known
from voltprint.topology.settings import Settings

VOTERS = 5
SLOPES = np.linspace(0, 12, 13)


def between_phases(known: Known, found: Supplies, settings: Settings, voltage: Floats | None = None) -> Floats:
    """For each transformer, by its number, the probability that its customers are between two phases.

    Records are wrong one by one, or all together on a pole transformer. A pole's `voltage`, less the common mode, also
    follows those of the poles on the same MV phases, so its likest few vote. Their vote is worth what the records show.
    """
    count = max(found.transformer.max() + 1, known.transformers)
    states = (known.pair != UNKNOWN) & ~known.line_to_line
    if not (known.pair[states] == 1).any() or (known.pair[states] == 1).all():
        return np.full(count, float((known.pair[states] == 1).any()))

    def per_transformer(values: Floats) -> Floats:
        return totals(found.transformer, values, count)

    vote = states * (2 * known.pair - 1) * known.share_of_meter
    supply = found.numbered()
    single = per_transformer(1 / np.bincount(supply)[supply]) < 1.5
    lead, slip = (
        per_transformer(vote) * -logit(settings.wrong_system),
        settings.wrong_system * np.where(single, 1, 0.01),
    )
    pair, star = (np.logaddexp(np.log1p(-slip) + sign * lead / 2, np.log(slip) - sign * lead / 2) for sign in (1, -1))
    # A channel's name is no record, and a field check is far better than one.
    certain = (known.terminal != UNKNOWN) & (known.pair == 1) | known.verified
    odds = pair - star - logit(settings.wrong_check) * np.clip(per_transformer(vote * certain), -1, 1)
    prior = logit(np.clip(np.mean(odds[odds != 0] > 0) if odds.any() else 0.5, 0.02, 0.98))
    if voltage is not None:
        poles = np.flatnonzero(single & (per_transformer(np.abs(voltage).max(axis=1)) > 0))
        odds[poles] += _vote_of_likest(sums(found.transformer, voltage)[poles], odds[poles], prior)
    return expit(odds + prior)


def _vote_of_likest(series: Floats, odds: Floats, prior: float) -> Floats:
    """Log odds from the records' `odds` of each one's likest others."""
    if len(series) <= 2 * VOTERS:
        return np.zeros(len(series))
    alike = unit(series) @ unit(series).T
    np.fill_diagonal(alike, -1)
    likest: Ints = np.argsort(-alike, axis=1)[:, :VOTERS]
    vote = np.median(expit(odds + prior)[likest], axis=1) / 2 + np.mean(expit(odds + prior)[likest], axis=1) / 2 - 0.5
    chance = expit(SLOPES[:, None] * vote + prior)
    fit = np.log(chance * expit(odds) + (1 - chance) * expit(-odds)).sum(axis=1)
    return SLOPES[np.flatnonzero(fit >= fit.max() - 1)[0]] * vote
