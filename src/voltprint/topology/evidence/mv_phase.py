"""The MV phase: the three phases wander slightly apart, so a cluster's phase can be learnt from other transformers."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import inv
from scipy.special import softmax

from voltprint.data.arrays import TINY, Floats, unit
from voltprint.model.supply import PHASES, Supplies
from voltprint.numerics.grouped import members
from voltprint.topology.evidence.transformers import Transformers
from voltprint.topology.score import Trials
from voltprint.topology.settings import Settings

SHARPNESS = np.array([0, *np.geomspace(0.25, 16, 19)])
WRONG = np.linspace(0, 0.45, 10)


@dataclass(frozen=True)
class MvPhase:
    """Σ over clusters of log softmax(s · ŷ), where ŷ is a kernel ridge regression from busbar voltage to phase.

    Each transformer is predicted from all the others. The sharpness s is what best explains the records and heads, so
    the term is worth nothing where transformers share no supply, or nothing names a phase. A single-phase transformer
    has the letter of its MV phase by definition, but a three-phase one may be lettered unlike the rest.
    """

    votes: Floats
    """Log likelihoods, of shape (clusters, phases)."""
    transformers: Transformers
    settings: Settings

    @staticmethod
    def learn(
        busbar: Floats,
        supplies: Supplies,
        searched: bool,
        stated: Floats,
        transformers: Transformers,
        settings: Settings,
    ) -> "MvPhase":
        """
        Args:
            busbar: Each cluster's busbar voltage without the common mode.
            searched: Whether the `supplies` come from a search. If not, the regression is taught by what is `stated`.
            stated: The log likelihood of each cluster's phases from records and heads alone.
        """
        stated = softmax(stated, axis=1)
        taught = np.eye(len(PHASES))[supplies.phase] if searched else stated
        series, transformer = unit(busbar), supplies.transformer
        kernel = series @ series.T
        inverse = inv(
            kernel + settings.mv_ridge * np.eye(len(kernel), dtype=np.float32), assume_a="pos", check_finite=False
        )
        size = np.bincount(transformer)
        target = taught - taught.mean(axis=1, keepdims=True)
        weighted, predicted = inverse @ target, np.empty_like(target)
        for count in np.unique(size[size > 0]):
            own = members(transformer, np.flatnonzero(size == count))[1].reshape(-1, count)
            predicted[own] = target[own] - np.linalg.solve(inverse[own[:, :, None], own[:, None]], weighted[own])
        quiet = 1 / (np.linalg.norm(busbar, axis=1, keepdims=True) + TINY)
        predicted *= np.minimum(quiet / np.median(quiet), 1.5)
        predicted /= predicted.std() + 1e-9
        doubt = 1.05 - transformers.single_phase
        misleading = settings.mv_misleading * doubt
        chance = softmax(SHARPNESS[:, None, None] * predicted, axis=2) * (1 - misleading) + misleading / 3
        agreeing = np.sum(chance * stated, axis=2)
        fit = np.max(
            [
                np.log(agreeing * (1 - wrong) + wrong / 3).sum(axis=1)
                for wrong in WRONG * transformers.single_phase**2 + 0.005
            ],
            axis=0,
        )
        # Wrong statements hide how sharp the signature is, but the scatter within its three groups shows it.
        groups = np.eye(len(PHASES))[predicted.argmax(axis=1)] - 1 / len(PHASES)
        distance = np.sum(predicted * groups) / np.sum(groups**2)
        shown = settings.mv_sharpness * distance / (1.5 * np.mean((predicted - distance * groups) ** 2) + TINY)
        fitting = np.flatnonzero(fit >= fit.max() - settings.mv_caution)
        chosen = chance[fitting[np.abs(SHARPNESS[fitting] - shown).argmin()] if fitting[0] else 0]
        return MvPhase(np.log(chosen / chosen.max(axis=1, keepdims=True)), transformers, settings)

    def __call__(self, trials: Trials) -> Floats:
        single = np.count_nonzero(trials.by_phase(), axis=0) < 2
        unlike = self.settings.mv_lettering + 0.3 * self.transformers.single_phase**2
        return trials.lettered(self.votes, (1 - single) * unlike, repeated=True)
