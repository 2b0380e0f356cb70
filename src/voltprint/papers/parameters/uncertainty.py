"""How far a solver's answer may be from the truth. It is worked out afterwards, and the solvers never see it.

With errors e and their Jacobian J at the answer, a change d in the errors moves the optimum by -(JᵀJ)⁻¹ Jᵀ d. Four
kinds of change are followed in this way:

- All of e, which gives the distance from the answer to the optimum. It is the error of the search.
- What is then left of e in each of ``BLOCKS`` stretches of time. Errors last for hours, so stretches count as
  independent where readings do not. This is the cluster-robust variance of Liang and Zeger (Biometrika, 1986).
- The change in e if R followed the recent load, which the node equations ignore. Where P and Q move together, that can
  shift a tenth of the drop from R to X.
- The change in e when the elements that were solved before move by their own errors of those three kinds.
"""

import numpy as np

from voltprint.numerics.arrays import TINY, Floats, Ints
from voltprint.papers.parameters.objective import HIGHEST, Objective
from voltprint.papers.parameters.solvers import Solution

BLOCKS = 16
VARIANTS = 3 + BLOCKS
"""The estimate; and the estimate moved to the optimum, by heating, and by each stretch's errors."""
HEATING = 0.15
"""The rise in R from no load to full load: copper gains 0.4% a kelvin, and warms by tens of kelvins."""
FEW_BLOCKS = 1.1
"""Student's t over the normal distribution at the 95% point, times √(n / (n - 1)), for n = ``BLOCKS``."""
NUDGE = 0.01
"""The step of the finite differences, in the factors."""


def plausible_warmth(loading: Floats) -> Floats:
    """R over its mean, if it rose by ``HEATING`` at full load. The mean has the losses as weights.

    Args:
        loading: Each branch's squared loading, and the same through a thermal lag: (2, branches, times).
    """
    return 1 + HEATING * (loading[1] - np.average(loading[1], axis=1, weights=loading[0] + TINY, keepdims=True))


def variants_of(objective: Objective, solution: Solution, block: Ints, warmth: Floats) -> tuple[Floats, Floats, float]:
    """Follow each kind of error through one solution.

    Args:
        objective: The equation that was solved, with all its variants and no gaps.
        solution: The solver's answer.
        block: The stretch that each time is in, from 0 to ``BLOCKS`` - 1.
        warmth: From ``plausible_warmth``: (branches, times).

    Returns:
        The factors in each variant, (``VARIANTS``, unknowns); their standard deviations; and their mean squared
        distance from the optimum, in the standard deviations of the readings' errors alone.
    """
    factors, identity = solution.factors, np.eye(objective.unknowns)
    errors, estimate = objective.errors(factors[None]), objective.at(slice(None), slice(1))
    slopes = (estimate.errors(factors + NUDGE * identity) - errors[0]) / NUDGE
    heated = estimate.warmed(warmth).errors(factors[None])[0] - errors[0]
    # The bounds keep a factor that the equation does not hold from having an infinite variance.
    noise = np.mean(errors[0] ** 2) + TINY
    covariance = np.linalg.pinv(slopes @ slopes.T / noise + identity / HIGHEST**2, 1e-15, hermitian=True)
    response = -slopes.T @ covariance / noise
    left = errors[0] + errors[0] @ response @ slopes
    own = np.vstack([errors[0], heated, (np.arange(BLOCKS)[:, None] == block) * left])
    moves = (own + errors[1:] - errors[0]) @ response
    scatter = FEW_BLOCKS * np.sqrt(np.sum(moves[2:] ** 2, axis=0))
    scatter = np.maximum(scatter, np.maximum(np.sqrt(np.diag(covariance)), solution.deviation))
    deviation, short = np.hypot(np.hypot(*moves[:2]), scatter), errors[0] @ response / (scatter + TINY)
    return np.vstack([factors, factors + moves]), deviation, float(np.mean(short**2))
