"""The MV phase: the three phases wander slightly apart, so a cluster's phase can be learnt from other transformers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import inv
from scipy.special import softmax

from voltprint.model.supply import ORDERS, PHASES, UNKNOWN
from voltprint.numerics.arrays import TINY, Floats, Ints, unit
from voltprint.numerics.correlation import cut_into
from voltprint.numerics.grouped import members
from voltprint.topology.evidence.labelled import Observed
from voltprint.topology.evidence.transformers import Transformers
from voltprint.topology.score import Trials
from voltprint.topology.settings import Settings

SHARPNESS = np.array([0, *np.geomspace(0.25, 16, 19)])
WRONG = np.linspace(0, 0.45, 10)
"""The shares of pole transformers that may be booked on a phase drawn at random."""


@dataclass(frozen=True)
class MvPhase:
    """Σ over clusters of log softmax(s · ŷ), where ŷ is a kernel ridge regression from busbar voltage to phase.

    Each transformer is predicted from all the others. The sharpness s must fit the records and heads, so the term is
    worth nothing where transformers share no supply, or nothing names a phase. A transformer with one phase in use has
    the letter of its MV phase, but any other may be lettered unlike the rest.
    """

    votes: Floats
    """Log likelihoods, of shape (clusters, phases)."""
    unlike: float
    """The chance that a transformer with several phases is lettered unlike the rest."""

    @staticmethod
    def learn(labelled: Observed, prior: Transformers, stated: Floats) -> "MvPhase | None":
        """None if nothing names a phase, or the MV phases do not show.

        Args:
            stated: The log likelihood of each cluster's phases from records and heads alone.
        """
        if (labelled.known.phase == UNKNOWN).all():
            return None
        settings, supplies, stated = labelled.settings, labelled.supplies, softmax(stated, axis=1)
        taught = np.eye(len(PHASES))[supplies.phase] if labelled.searched else stated
        # Pairs of phases are three other groups than the phases. Poles of the rarer kind have only their signature.
        between, misleading = labelled.between, settings.mv_misleading * (1.05 - prior.single_phase)
        signature = labelled.systems.signature.reshape(-1, 2, len(PHASES))[supplies.transformer, between.astype(int)]
        votes, rows = (
            signature - signature.max(axis=1, keepdims=True),
            np.flatnonzero(between == (between.mean() > 0.5)),
        )
        predicted, grouped = _predict(labelled.busbar[rows], supplies.transformer[rows], taught[rows], settings)
        votes[rows] = _votes(predicted, grouped, stated[rows], misleading, prior.single_phase, settings)
        unlike = settings.mv_lettering + settings.lettering_among_poles * prior.single_phase**2
        return MvPhase(votes, unlike) if votes.any() else None

    def __call__(self, trials: Trials) -> Floats:
        several = np.count_nonzero(trials.by_phase(), axis=0) > 1
        return trials.lettered(self.votes, several * self.unlike, repeated=True)


def _votes(
    predicted: Floats, grouped: bool, stated: Floats, misleading: float, single_phase: float, settings: Settings
) -> Floats:
    """log softmax(s · ŷ) for the sharpness s that fits what is `stated`; zero if none does better than no sharpness."""
    chance = softmax(SHARPNESS[:, None, None] * predicted, axis=2) * (1 - misleading) + misleading / len(PHASES)
    agreeing = np.sum(chance * stated, axis=2)
    wrong = (WRONG * single_phase**2 + 0.005)[:, None, None]
    fit = np.log(agreeing * (1 - wrong) + wrong / len(PHASES)).sum(axis=2).max(axis=0)
    # Wrong statements hide how sharp the signature is, above all when a whole lateral's are wrong together. Where
    # it falls into three clear groups, and they fit the statements at all, its own scatter is the better guide.
    apart = grouped and fit.max() - fit[0] > 10 * settings.mv_caution
    fitting = np.flatnonzero(fit > fit[0] if apart else fit >= fit.max() - settings.mv_caution)
    if not fitting[0]:
        return np.zeros_like(predicted)
    shown = settings.mv_sharpness * _sharpness(predicted)
    chosen = chance[fitting[np.abs(SHARPNESS[fitting] - shown).argmin()]]
    return np.log(chosen / chosen.max(axis=1, keepdims=True))


def _predict(busbar: Floats, transformer: Ints, taught: Floats, settings: Settings) -> tuple[Floats, bool]:
    """ŷ for each cluster and phase, from what is `taught` of the other transformers; and whether it is in clear groups.

    A stiff ridge sees only the strongest movements, so it cannot learn a lateral's phase from that lateral's own wrong
    records. Taught by its own answers, it settles on three groups if those movements are the MV phases. It starts from
    the records or, where they mislead it, from a linkage of the voltages. The records then only letter the groups.
    Where there are no such groups, or the letters are in doubt, a slack ridge learns what it is told.
    """
    series, size = unit(busbar), np.bincount(transformer)
    kernel, target = series @ series.T, taught - taught.mean(axis=1, keepdims=True)
    quiet = 1 / (np.linalg.norm(busbar, axis=1, keepdims=True) + TINY)
    blocks = [members(transformer, np.flatnonzero(size == n))[1].reshape(-1, n) for n in np.unique(size[size > 0])]

    def regression(ridge: float) -> Callable[[Floats], Floats]:
        inverse = inv(kernel + ridge * np.eye(len(kernel), dtype=np.float32), assume_a="pos", check_finite=False)

        def predict(target: Floats) -> Floats:
            weighted, predicted = inverse @ target.astype(np.float32), np.empty_like(target)
            for own in blocks:
                predicted[own] = target[own] - np.linalg.solve(inverse[own[:, :, None], own[:, None]], weighted[own])
            predicted *= np.minimum(quiet / np.median(quiet), 1.5)
            return predicted / (predicted.std() + 1e-9)

        return predict

    stiff = regression(max(settings.mv_ridge * len(kernel), 1))

    def settled(predicted: Floats) -> Floats:
        for _ in range(4):
            predicted = stiff(np.eye(len(PHASES))[predicted.argmax(axis=1)] - 1 / len(PHASES))
        return predicted

    predicted = settled(stiff(target))
    if _sharpness(predicted) <= settings.mv_apart and len(kernel) > len(PHASES):
        predicted = settled(np.eye(len(PHASES))[cut_into(kernel, len(PHASES))])
    agreement = target[np.arange(len(target)), ORDERS[:, predicted.argmax(axis=1)]].sum(axis=1)
    second, best = np.sort(agreement)[-2:] / (target.max(axis=1).sum() + TINY)
    slack = regression(1)(target)
    if _sharpness(predicted) <= settings.mv_apart or best - second <= settings.mv_lead or best <= 1 / 3:
        return slack, False
    # Behind a regulator of its own, a cluster may follow one group only a little better than the next. It then says
    # nothing against its neighbours' records, and if it follows both groups well, nothing for them either.
    alike = np.sort(series @ unit(np.eye(len(PHASES), dtype=np.float32)[predicted.argmax(axis=1)].T @ series).T)
    near, lead = (own / (np.median(own) + TINY) for own in (alike[:, -1], alike[:, -1] - alike[:, -2]))
    predicted = predicted[:, np.argsort(ORDERS[agreement.argmax()])]
    alone = predicted.argmax(axis=1) != slack.argmax(axis=1)
    doubtful = lead < settings.mv_typical * np.where(alone, 1, np.minimum(near, 1) * (near > settings.mv_typical))
    return np.where(
        doubtful[:, None], np.minimum(predicted, np.median(predicted, axis=1)[:, None]) * ~alone[:, None], predicted
    ), True


def _sharpness(predicted: Floats) -> float:
    """The lead of the likeliest phase over the variance between the other two, as for three Gaussian groups."""
    third, second, first = np.sort(predicted, axis=1).T
    return float(np.mean(first - (second + third) / 2) / (np.mean((second - third) ** 2) / 2 + TINY))
