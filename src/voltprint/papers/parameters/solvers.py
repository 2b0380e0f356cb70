"""The paper's three solvers: least squares, MCMC and SMBO. Each minimises one ``Objective``, knowing nothing else.

The paper names them in sections 1 and 2.5, and gives no settings.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import optimize

from voltprint.numerics.arrays import Floats
from voltprint.papers.parameters.objective import HIGHEST, LOWEST, Objective

CHAINS = 4
WARM_UP_ROUNDS, WARM_UP_STEPS = 6, 30
RUNS = (150, 300, 600, 1200, 2400)
"""The draws of each chain in each run. The first run that meets ``AGREED`` and ``ENOUGH`` is kept, or else the last."""
AGREED = 1.03
"""The bound on R-hat."""
ENOUGH = 100
"""The bound on the effective sample size."""
ACCEPTED = 0.3
"""The share of moves that the warm-up tunes their size for."""
FREEDOM = 5
"""The degrees of freedom of the Student's t distribution from which moves are drawn after the warm-up."""
TRIALS = 60
"""SMBO's trials for each unknown."""


@dataclass(frozen=True)
class Solution:
    """What a solver found."""

    factors: Floats
    diagnostics: dict[str, float]
    deviation: Floats | float = 0.0
    """Each factor's standard deviation, from a solver that gives one."""


Search: TypeAlias = Callable[[Objective, np.random.Generator], Solution]


def least_squares(objective: Objective, random: np.random.Generator) -> Solution:
    """Minimise the squared errors from the books, by SciPy's trust-region method within the bounds.

    Args:
        objective: One equation, with no gaps.
        random: Not used.
    """
    books = np.ones(objective.unknowns)
    found = optimize.least_squares(lambda factors: objective.errors(factors[None])[0], books, bounds=(LOWEST, HIGHEST))
    return Solution(found.x, {"steps": found.njev})


def smbo(objective: Objective, random: np.random.Generator) -> Solution:
    """Minimise the objective by sequential model-based optimisation, from its values alone.

    The model is Optuna's tree-structured Parzen estimator (Bergstra, Bardenet, Bengio and Kégl, NIPS, 2011), over the
    logarithms of the factors. The first trial is the books, and the answer is the best trial.

    Args:
        objective: One equation, with no gaps.
        random: Seeds the sampler.
    """
    import optuna  # It is slow to import, and the other solvers do without it.

    names = [f"factor {number}" for number in range(objective.unknowns)]

    def value(trial: optuna.Trial) -> float:
        return float(objective(np.array([[trial.suggest_float(name, LOWEST, HIGHEST, log=True) for name in names]]))[0])

    verbosity, trials = optuna.logging.get_verbosity(), TRIALS * len(names)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=int(random.integers(2**32))))
        study.enqueue_trial(dict.fromkeys(names, 1.0))
        study.optimize(value, trials)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return Solution(np.array([study.best_params[name] for name in names]), {"trials": trials})


def mcmc(objective: Objective, random: np.random.Generator) -> Solution:
    """Sample the posterior by the Metropolis-Hastings algorithm, and give its mean.

    The errors at the n times are taken as normal with an unknown variance, and each factor as uniform within the
    bounds. With the variance integrated out, ln p(θ) = -(n / 2) ln F(θ) + constant.

    The chains start apart, and warm up by a random walk whose moves follow the covariance of their draws (Haario,
    Saksman and Tamminen, Bernoulli, 2001). Then most moves are fresh draws from a Student's t distribution with that
    mean and covariance, which cross the posterior in one step. A run whose chains disagree becomes more warm-up.

    Args:
        objective: One equation, with no gaps.
        random: For the draws.
    """
    chains = _Chains(objective, random)
    for _ in range(WARM_UP_ROUNDS):
        chains.warm_up(WARM_UP_STEPS)
    for length in RUNS:
        draws, accepted = chains.run(length)
        diagnostics = {"r_hat": float(r_hat(draws).max()), "ess": float(effective_size(draws).min())}
        if diagnostics["r_hat"] < AGREED and diagnostics["ess"] > ENOUGH:
            break
    return Solution(draws.mean(axis=(0, 1)), {**diagnostics, "accepted": accepted}, draws.std(axis=(0, 1)))


class _Chains:
    """Where each chain stands, and the mean and the covariance that its moves follow."""

    def __init__(self, objective: Objective, random: np.random.Generator) -> None:
        self._objective, self._random, count = objective, random, objective.unknowns
        self._point: Floats = 2 ** random.uniform(-1, 1, (CHAINS, count))
        self._density = self._log_posterior(self._point)
        self._mean: Floats = np.ones(count)
        self._root: Floats = 0.1 * np.eye(count)
        self._size = 2 / count**0.5

    def warm_up(self, steps: int) -> None:
        """Walk with steps whose size is tuned on the way, and adapt to the later draws."""
        size, draws = self._size, []
        for _ in range(steps):
            size *= np.exp(self._walk(size) - ACCEPTED)
            draws.append(self._point)
        self._adapt(np.concatenate(draws[steps // 3 :]), size)

    def run(self, steps: int) -> tuple[Floats, float]:
        """The draws, (chains, steps, unknowns), and the share of moves taken. The moves are adapted only afterwards."""
        draws, accepted = [], 0.0
        for step in range(steps):
            accepted += self._walk(self._size) if step % 4 == 3 else self._jump()
            draws.append(self._point)
        self._adapt(np.concatenate(draws), 1)
        return np.stack(draws, axis=1), accepted / steps

    def _adapt(self, draws: Floats, size: float) -> None:
        """A little of the last moves' covariance is kept, in case the chains hardly moved."""
        covariance = np.cov(draws.T) + 0.05 * size**2 * self._root @ self._root.T + 1e-14 * np.eye(draws.shape[1])
        self._mean, self._root = draws.mean(axis=0), np.linalg.cholesky(covariance)

    def _walk(self, size: float) -> float:
        return self._offer(self._point + size * self._random.standard_normal(self._point.shape) @ self._root.T, 0.0)

    def _jump(self) -> float:
        scale = np.sqrt(self._random.chisquare(FREEDOM, (CHAINS, 1)) / FREEDOM)
        drawn = self._random.standard_normal(self._point.shape) / scale
        here = np.linalg.solve(self._root, (self._point - self._mean).T).T
        there, back = (np.log1p(np.sum(own**2, axis=1) / FREEDOM) for own in (drawn, here))
        return self._offer(self._mean + drawn @ self._root.T, (FREEDOM + len(self._mean)) / 2 * (there - back))

    def _offer(self, moved: Floats, hastings: Floats | float) -> float:
        """Accept or reject each chain's move, and give the share that was accepted."""
        density = self._log_posterior(moved)
        taken = -self._random.exponential(size=CHAINS) < density - self._density + hastings
        self._point = np.where(taken[:, None], moved, self._point)
        self._density = np.where(taken, density, self._density)
        return float(np.count_nonzero(taken) / CHAINS)

    def _log_posterior(self, points: Floats) -> Floats:
        inside, density = ((points >= LOWEST) & (points <= HIGHEST)).all(axis=1), np.full(CHAINS, -np.inf)
        density[inside] = -len(self._objective.reading) / 2 * np.log(self._objective(points[inside]))
        return density


def r_hat(chains: Floats) -> Floats:
    """Gelman and Rubin's split R-hat for each unknown, which is near one when the chains agree.

    It is √(V / W), where W is the variance within the half chains and V the estimate of the whole variance.

    Args:
        chains: Of shape (chains, draws, unknowns).
    """
    _, within, total = _split(chains)
    return np.sqrt(total / within)


def effective_size(chains: Floats) -> Floats:
    """How many independent draws the chains are worth for each unknown: N / (1 + 2 Σ ρₖ).

    The sum of the autocorrelations ρ is cut by Geyer's initial monotone sequence (Statistical Science, 1992).

    Args:
        chains: Of shape (chains, draws, unknowns).
    """
    halves, within, total = _split(chains)
    count, length = halves.shape[:2]
    spectrum = np.fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * length, axis=1)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=1)[:, : length // 2 * 2].mean(axis=0) / (length - 1)
    correlation = 1 - (within - covariance) / total
    pairs = np.minimum.accumulate(np.maximum(correlation[::2] + correlation[1::2], 0))
    return count * length / np.maximum(2 * pairs.sum(axis=0) - 1, 1)


def _split(chains: Floats) -> tuple[Floats, Floats, Floats]:
    """The half chains, the variance within them, and the estimate of the whole variance."""
    length = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :length], chains[:, -length:]])
    within = halves.var(axis=1, ddof=1).mean(axis=0) + 1e-300
    return halves, within, within * (length - 1) / length + halves.mean(axis=1).var(axis=0, ddof=1)
