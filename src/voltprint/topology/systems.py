"""Which transformers supply their customers between two phases.

A 3 x 230 V transformer does, and so does a pole transformer whose primary lies between two MV phases. Either has three
possible supplies like any other, so the search need not know. Only their names differ: AB in place of C, and so on.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax, logit, logsumexp, softmax

from voltprint.model.supply import CONNECTIONS, PHASES, UNKNOWN, Supplies
from voltprint.numerics.arrays import Bools, Floats, Ints, unit
from voltprint.numerics.common_mode import leading_eigenvectors
from voltprint.numerics.grouped import sums, totals
from voltprint.topology.known import Known
from voltprint.topology.settings import Settings

SHARPNESS = np.array([0, *np.geomspace(1, 256, 17)])
IS_PAIR = np.array([len(name) == 2 for name in CONNECTIONS])
MISTAKEN = np.array([[(a != b) * (1 + (a in b or b in a)) for a in CONNECTIONS] for b in CONNECTIONS])
"""How readily one connection is booked as another. A letter is easily added or lost."""
UNUSUAL = 0.01
"""The chance that a pole's voltage is like none of the six groups."""


@dataclass(frozen=True)
class Systems:
    """For each transformer, by its number."""

    between: Floats
    """The probability that its customers are between two phases."""
    signature: Floats
    """The log likelihood of each of the ``CONNECTIONS`` from its voltage, if it is a pole among both kinds of pole."""

    @staticmethod
    def find(
        known: Known, found: Supplies, settings: Settings, voltage: Floats | None = None, rows: Ints | None = None
    ) -> "Systems":
        """From the records, the names of the channels, and the poles' voltages.

        Args:
            voltage: Series less the common mode. Each channel's is in the given one of the `rows`.
        """
        count = max(found.transformer.max() + 1, known.transformers)
        states, signature = (known.pair != UNKNOWN) & ~known.line_to_line, np.zeros((count, len(CONNECTIONS)))
        if not has_both_systems(known):
            return Systems(np.full(count, float((known.pair[states] == 1).any())), signature)

        def per_transformer(values: Floats | Bools) -> Floats:
            return totals(found.transformer, values, count)

        vote, supply = states * (2 * known.pair - 1) * known.share_of_meter, found.numbered()
        # A channel's name is no record, and a head or a field check is far better than one.
        certain = (known.terminal != UNKNOWN) & (known.pair == 1) | known.verified | known.head
        # Channels to neutral beside ones at √3 times their voltage show a neutral.
        certain = per_transformer(vote * certain) - per_transformer(known.line_to_line)
        certain = -logit(settings.wrong_check) * np.clip(certain, -1, 1)
        odds = certain - logit(settings.wrong_phase) * per_transformer(vote)
        poles = np.flatnonzero(np.isclose(per_transformer(1 / np.bincount(supply)[supply]), 1))
        cell = len(CONNECTIONS) * found.transformer + len(PHASES) * known.pair + known.phase
        records = totals(cell[states & (known.phase != UNKNOWN)], None, signature.size).reshape(count, -1)
        belief = _by_records(records[poles], settings) + np.outer(certain[poles], IS_PAIR)

        def kind(belief: Floats) -> Floats:
            return logsumexp(belief[:, IS_PAIR], axis=1) - logsumexp(belief[:, ~IS_PAIR], axis=1)

        odds[poles], prior = kind(belief), 0.0
        for _ in range(20):
            prior = logit(np.clip(np.mean(expit(odds + prior)[per_transformer(states) > 0]), 0.005, 0.995))
        if voltage is not None and len(poles) > 2 * len(CONNECTIONS):
            series = sums(found.transformer, voltage, rows=rows)[poles]
            signature[poles] = _signature(series, belief + prior * IS_PAIR)
            odds[poles] = kind(belief + signature[poles])
        return Systems(expit(odds + prior), signature)


def has_both_systems(known: Known) -> bool:
    """Whether some records name one phase and others a pair, leaving aside channels whose level shows what they are."""
    stated = known.pair[~known.line_to_line]
    return bool((stated == 0).any() and (stated == 1).any())


def has_three_wire(known: Known) -> bool:
    """Whether the records put a tenth of what they name a phase for on transformers that feed several pairs."""
    rows = np.flatnonzero((known.pair != UNKNOWN) & (known.phase != UNKNOWN) & (known.transformer != UNKNOWN))
    pair, unit = (known.pair[rows] == 1) & ~known.line_to_line[rows], known.transformer[rows]
    on_pair = totals(len(PHASES) * unit + known.phase[rows], pair, len(PHASES) * known.transformers).reshape(
        -1, len(PHASES)
    )
    several = (on_pair.max(axis=1) < 0.7 * on_pair.sum(axis=1)) & (on_pair.sum(axis=1) >= len(PHASES))
    return bool(np.sum(pair & several[unit]) > 0.1 * len(rows))


def _by_records(counts: Floats, settings: Settings) -> Floats:
    """The log likelihood of each connection of each pole, whose records are wrong one by one, or all together."""
    wrong = settings.wrong_phase
    said = (1 - wrong) * np.eye(len(CONNECTIONS)) + wrong * MISTAKEN / MISTAKEN.sum(axis=1, keepdims=True)
    # Given what the utility believes, each record repeats that or is wrong in the same way again.
    return np.log(softmax(counts @ np.log(said), axis=1) @ said)


def _signature(voltage: Floats, belief: Floats) -> Floats:
    """log softmax(s · cosine), between each pole's share in the MV phases' movements and that of each group of others.

    The sharpness s is the lowest that fits the records. A pair may move much like one phase, and then neither wins.
    """
    series = unit(voltage)
    values, vectors = leading_eigenvectors(series @ series.T, 4)
    shared = max(np.sum(values[:4] > 1.5 * (1 + np.sqrt(len(series) / series.shape[1])) ** 2), 2)
    place = vectors[:, :shared] * np.sqrt(np.maximum(values[:shared], 0))
    strength = np.minimum(np.sum(place**2, axis=1) / np.median(np.sum(place**2, axis=1)), 1)[:, None]
    belief, signature = log_softmax(belief, axis=1), np.zeros_like(belief)
    # The direction of a group with few others on record is mostly a guess.
    unusual = UNUSUAL + 1 / (1 + np.exp(belief).sum(axis=0) - np.exp(belief)) ** 2 * (1 - UNUSUAL)
    for _ in range(4):
        member = softmax(belief + signature, axis=1)
        groups = unit(member.T @ place - member[..., None] * place[:, None])
        cosine = np.einsum("pd,pgd->pg", unit(place), groups) * strength
        chance = softmax(SHARPNESS[:, None, None] * cosine, axis=2) * (1 - unusual) + unusual / len(CONNECTIONS)
        fit = logsumexp(np.log(chance) + belief, axis=2).sum(axis=1)
        signature = np.log(chance[np.flatnonzero(fit >= fit.max() - 0.5)[0]])
    return signature
