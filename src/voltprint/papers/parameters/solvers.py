"""The paper's three solvers: least squares, MCMC and SMBO."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from voltprint.numerics.arrays import Floats, Ints
from voltprint.numerics.gauss_newton import Likelihood
from voltprint.papers.parameters.objective import FREEDOM, Problem, Solution, prior_precision

STEPS = 60
LS_CLOSE = 0.01
"""The search ends with a step of under this many standard deviations."""
CHAINS = 4
WARM_UP = 80
DRAWS = 500
ACCEPTED = 0.5
"""The share of moves that the warm-up tunes their size for."""
ROUNDS = 14
TRIALS = 8
RANDOM_TRIALS = 4
WIDTH = 4.0
"""How far the first round looks either way, in tolerances."""
SMBO_CLOSE = 0.1
"""A direction rests while it is within this many standard deviations of its best."""


def least_squares(problem: Problem, seed: int) -> Solution:
    """Maximise the posterior by Gauss-Newton steps from the books.

    At each step the Student's t priors are replaced by normal ones with the same gradient, which is iteratively
    reweighted least squares. The intervals come from Laplace's approximation.

    Args:
        problem: The likelihood of one set of times.
        seed: For the random draws.
    """
    point, steps, length = problem.books, 0, np.inf
    while steps < STEPS and length > LS_CLOSE:
        posterior = problem.likelihood(point).with_prior(prior_precision(point))
        step = posterior.maximum()[0] - point
        point, steps, length = point + step, steps + 1, np.sqrt(abs(step @ posterior.gradient(point)))
    return problem.normal_solution(point, seed, {"steps": steps})


def mcmc(problem: Problem, seed: int) -> Solution:
    """Sample the posterior by Markov chain Monte Carlo.

    A random walk would not cross a hundred tightly coupled unknowns. So each move is drawn from the linearised problem,
    as z' = m + √(1 - s²) (z - m) + s w, where m is its mean and w a draw of its noise. Metropolis's rule then accepts
    or rejects the move by the full equations. This is the preconditioned Crank-Nicolson method (Cotter, Roberts, Stuart
    and White, Statistical Science, 2013). The Student's t prior is a normal one whose precisions are drawn by Gibbs's
    rule.

    Args:
        problem: The likelihood of one set of times.
        seed: For the random draws.
    """
    linear = problem.likelihood(problem.pilot)
    runs = [_chain(problem, linear, random) for random in np.random.default_rng(seed).spawn(CHAINS)]
    chains = np.array([draws for draws, _ in runs])
    draws = np.concatenate(chains)
    diagnostics = {
        "r_hat": float(r_hat(chains).max()),
        "ess": float(effective_size(chains).min()),
        "accepted": float(np.mean([accepted for _, accepted in runs])),
    }
    mean = draws.mean(axis=0)
    return Solution(problem.values(mean), problem.values(draws), problem.likelihood(mean), diagnostics)


def _chain(problem: Problem, linear: Likelihood, random: np.random.Generator) -> tuple[Floats, float]:
    """One chain's draws, and the share of its moves that were accepted."""

    def beyond_linear(point: Floats) -> float:
        return problem.log_likelihood(point) - linear.log(point)

    # Each chain starts from its own draw from the prior, and always takes its first move.
    point, excess = random.standard_t(FREEDOM, len(problem.books)), -np.inf
    size, accepted, draws = 1.0, 0, []
    for step in range(WARM_UP + DRAWS):
        precision = random.gamma((FREEDOM + 1) / 2, 2 / (FREEDOM + point**2))
        factor = np.linalg.cholesky(linear.information + np.diag(precision))
        mean = cho_solve((factor, True), linear.vector)
        noise = solve_triangular(factor.T, random.standard_normal(len(point)))
        moved = mean + np.sqrt(1 - size**2) * (point - mean) + size * noise  # Crank-Nicolson: keeps the linear fit.
        moved_excess = beyond_linear(moved)
        taken = -random.exponential() < moved_excess - excess
        if taken:
            point, excess = moved, moved_excess
        if step < WARM_UP:
            size = min(size * np.exp(0.2 * (taken - ACCEPTED)), 1)
        else:
            accepted += taken
            draws.append(point)
    return np.array(draws), accepted / DRAWS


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


def smbo(problem: Problem, seed: int) -> Solution:
    """Maximise the posterior by sequential model-based optimisation, with Optuna's tree-structured Parzen estimator.

    No surrogate model finds a narrow valley in a hundred dimensions. But along the eigenvectors of the information
    matrix the misfit is a sum of nearly separate parts. So each direction gets a study of its own, and one power flow
    scores a trial of every study at once. The search starts at the books, and each round narrows it about the best
    trial.

    Args:
        problem: The likelihood of one set of times.
        seed: For the random draws.
    """
    import optuna  # It is slow to import, and the other solvers do without it.

    directions, random = _Directions(problem), np.random.default_rng(seed)
    position, width, trials = np.zeros(len(problem.books)), np.full(len(problem.books), WIDTH), 0
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        for _ in range(ROUNDS):
            losses = directions.losses(position)
            active = np.flatnonzero(losses > SMBO_CLOSE**2)
            if not len(active):
                break
            move, left = _round(directions, position, width, active, losses[active], random)
            position[active] += move * width[active]
            # A search that gained little although it moved far was too narrow.
            width[active] *= np.where((np.abs(move) > 0.5) & (left > 0.25 * losses[active]), 2.5, 0.3)
            trials += TRIALS
    finally:
        optuna.logging.set_verbosity(verbosity)
    diagnostics = {"trials": trials, "misfit_left": float(directions.losses(position).mean())}
    return problem.normal_solution(directions.point(position), seed, diagnostics)


class _Directions:
    """The problem in the principal directions of its information matrix."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._precision = problem, prior_precision(problem.pilot)
        root = np.sqrt(self._precision)
        stiffness, axes = np.linalg.eigh(problem.information / np.outer(root, root))
        self._stiffness, self.axes = 1 + np.maximum(stiffness, 0), axes / root[:, None]

    def point(self, position: Floats) -> Floats:
        return self._problem.books + self.axes @ position

    def losses(self, position: Floats) -> Floats:
        """Each direction's part of the squared errors, the prior's included."""
        point = self.point(position)
        return (self.axes.T @ (self._problem.gradient(point) - self._precision * point)) ** 2 / self._stiffness


def _round(
    directions: _Directions, position: Floats, width: Floats, active: Ints, losses: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """The best move of each active direction, as a share of its width, and its loss there."""
    import optuna

    space: dict[str, optuna.distributions.BaseDistribution] = {"move": optuna.distributions.FloatDistribution(-1, 1)}
    studies = []
    for loss in losses:
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS + 1, seed=int(random.integers(2**32)))
        studies.append(optuna.create_study(sampler=sampler))
        studies[-1].add_trial(optuna.trial.create_trial(params={"move": 0.0}, distributions=space, value=loss))
    for _ in range(TRIALS):
        trials, tried = [study.ask(space) for study in studies], position.copy()
        tried[active] += width[active] * [trial.params["move"] for trial in trials]
        for study, trial, loss in zip(studies, trials, directions.losses(tried)[active], strict=True):
            study.tell(trial, loss)
    best = [study.best_trial for study in studies]
    return np.array([trial.params["move"] for trial in best]), np.array([trial.value for trial in best])
