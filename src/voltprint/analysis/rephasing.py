"""How evenly a transformer's phases are loaded, and the few moves that would cut losses and unbalance most."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from voltprint.impedance.lv_flow import coupling, directions
from voltprint.model.network import PAIRED, Circuit, Phasors
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints


def unbalance(phase_va: Floats, phasors: Phasors, three_wire: bool) -> float:
    """The neutral's current over the sum of the phases', both as root mean squares: 0 if even, 1 if all is on one.

    With no neutral, three times the negative-sequence current takes its place, which gives 0.87 if all is on one pair.
    """
    current = phase_va[0] - 1j * phase_va[1]
    uneven = (phasors[:3].conj() if three_wire else phasors[:3]) @ current
    return float(np.sqrt(np.mean(np.abs(uneven) ** 2) / (np.mean(np.abs(current).sum(axis=0) ** 2) + TINY)))


MOST_MOVES = 4
CANDIDATES = 14
WORTH_A_VISIT = 0.015
"""The share of the losses that each move must save."""
TRANSFORMER_OHM = 0.02
"""Stands for the transformer's windings, so that evening out its phases counts too."""


@dataclass(frozen=True)
class Rephasing:
    """A move of one channel of an area to another connection."""

    row: int
    phase: int


def plan(circuit: Circuit, phase: Ints, movable: Bools, current: Floats) -> list[Rephasing]:
    """The best moves together, the most useful first. `current` is each channel's, complex, in its own voltage's frame.

    With the currents fixed, losses are a sum over pairs of channels, so they are quadratic in the moves. The best
    single moves are the candidates, and a mixed-integer program picks among them. A pair moves only to a pair.
    """
    above = circuit.path[circuit.end]
    shared = (above * circuit.loop_ohm[0]) @ above.T + TRANSFORMER_OHM
    moment = shared * (current @ current.conj().T) / current.shape[1]
    turn = directions(circuit.phasors)
    coupled = coupling(circuit.neutral_share[0]) * np.outer(turn, turn.conj())
    total = np.sum(moment * coupled[np.ix_(phase, phase)]).real
    np.fill_diagonal(moment, 0)
    on_phase = 2 * (moment @ coupled[:, phase].T).real
    allowed = movable[:, None] & (PAIRED[phase, None] == PAIRED)
    change = np.where(allowed, on_phase - on_phase[np.arange(len(phase)), phase, None], 0)
    rows, targets = np.unravel_index(np.argsort(change, axis=None)[:CANDIDATES], change.shape)
    rows, targets = (x[change[rows, targets] < 0] for x in (rows, targets))
    if not len(rows):
        return []
    step = np.eye(len(turn))[targets] - np.eye(len(turn))[phase[rows]]
    together = 2 * (moment[np.ix_(rows, rows)] * (step @ coupled @ step.T)).real
    chosen = _best(change[rows, targets] / total + WORTH_A_VISIT, together / total, rows)
    return [Rephasing(int(row), int(target)) for row, target in zip(rows[chosen], targets[chosen], strict=True)]


def _best(alone: Floats, together: Floats, rows: Ints) -> Bools:
    """Minimise the sum of the chosen moves' costs and of their pairs', with one variable for each pair."""
    count = len(alone)
    a, b = np.array(list(combinations(range(count), 2)), int).reshape(-1, 2).T
    first, second, both = np.eye(count + len(a))[a], np.eye(count + len(a))[b], np.eye(count + len(a))[count:]
    single = np.arange(count + len(a)) < count
    allowed = rows[a] != rows[b]
    # A pair that costs must be on if both its moves are; a pair that saves must be off unless they are.
    costs = (together[a, b] > 0) | ~allowed
    rules = np.vstack([single, (first + second - both)[costs], (both - first)[~costs], (both - second)[~costs]])
    solution = milp(
        np.r_[alone, together[a, b]],
        constraints=LinearConstraint(rules, ub=np.r_[MOST_MOVES, np.ones(costs.sum()), np.zeros(2 * np.sum(~costs))]),
        integrality=single,
        bounds=Bounds(0, np.r_[np.ones(count), allowed]),
        options={"presolve": False},  # which takes longer than it saves
    )
    return solution.x[:count] > 0.5
