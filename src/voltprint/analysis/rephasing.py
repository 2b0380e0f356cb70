"""How evenly a transformer's phases are loaded, and the few moves that would cut losses and unbalance most."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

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
"""Stands for the transformer's windings and any cable that all meters share, so that evening those out counts too."""
SURE_GAIN = 3
"""Standard deviations by which a plan's gain must be above zero. It is high because the plan is the best of many."""


@dataclass(frozen=True)
class Rephasing:
    """A move of one channel of an area to another connection."""

    row: int
    phase: int


def plan(
    circuit: Circuit, phase: Ints, movable: Bools, current: Phasors, unknown: Floats, held_back: Bools
) -> list[Rephasing]:
    """The moves that save most together, of those that are sure to save something. The most useful comes first.

    With the currents fixed, the losses are Σᵢⱼ Rᵢⱼ Re⟨cᵢⱼ Iᵢ Iⱼ*⟩, where i and j share the resistance Rᵢⱼ, and cᵢⱼ
    depends on their connections. So they are quadratic in the moves. Every set of up to ``MOST_MOVES`` among the best
    single moves is tried. A pair moves only to a pair.

    Load that no meter shows is taken to be like the metered load, on phases drawn at random. It changes a plan's gain
    by an amount with a mean of zero and a known variance. The gain must be ``SURE_GAIN`` standard deviations, with and
    without the transformer. The plan is chosen without the held-back times, and must be as sure on those.

    Args:
        circuit: The cables.
        phase: The connection through which each channel draws.
        movable: The channels that may move.
        current: Each channel's amperes, of shape (channels, times), against its own voltage.
        unknown: For each channel, how many loads like it are thought to be beside it on an unknown phase.
        held_back: The times that test the plan.
    """
    turn, above = directions(circuit.phasors), circuit.path[circuit.end]
    coupled = coupling(circuit.neutral_share[0]) * np.outer(turn, turn.conj())
    shared = (above * circuit.loop_ohm[0]) @ above.T
    seen, later = (
        part @ part.conj().T / max(part.shape[1], 1) for part in (current[:, ~held_back], current[:, held_back])
    )
    total = np.sum((shared + TRANSFORMER_OHM) * seen * coupled[np.ix_(phase, phase)]).real
    # A home's own service cable loses the same on any phase, and no other load passes through it.
    np.fill_diagonal(shared, np.diag(shared) - circuit.loop_ohm[0, circuit.end])

    alone = _alone((shared + TRANSFORMER_OHM) * seen, coupled, phase)
    alone[~movable[:, None] | (PAIRED[phase, None] != PAIRED)] = 0
    best = np.argsort(alone, axis=None, kind="stable")[:CANDIDATES]
    rows, targets = np.unravel_index(best[alone.flat[best] < 0], alone.shape)
    sets = _sets(rows)
    step = np.eye(len(turn))[targets] - np.eye(len(turn))[phase[rows]]

    def gain(moment: Phasors) -> tuple[Floats, Bools]:
        """The watts that each set saves, and whether that is sure."""
        together = (moment[np.ix_(rows, rows)] * (step @ coupled @ step.T)).real * (rows[:, None] != rows)
        saved = -sets @ _alone(moment, coupled, phase)[rows, targets] - np.sum(sets @ together * sets, axis=1)
        effect = 2 * (moment[rows, :, None] * (step @ coupled)[:, None]).real
        effect = (effect * np.sqrt(unknown[:, None] * (PAIRED[phase, None] == PAIRED) / 3)).reshape(len(rows), -1)
        return saved, saved > SURE_GAIN * np.sqrt(np.abs(np.sum(sets @ (effect @ effect.T) * sets, axis=1)))

    if not len(rows):
        return []
    saved, sure = gain((shared + TRANSFORMER_OHM) * seen)
    worth = (saved - WORTH_A_VISIT * total * sets.sum(axis=1)) * (sure & gain(shared * seen)[1])
    chosen = int(np.argmax(worth))
    if worth[chosen] <= 0 or not all(gain((shared + ohm) * later)[1][chosen] for ohm in (0, TRANSFORMER_OHM)):
        return []
    return [Rephasing(int(rows[move]), int(targets[move])) for move in np.flatnonzero(sets[chosen])]


def _alone(moment: Phasors, coupled: Phasors, phase: Ints) -> Floats:
    """The change in watts lost if one channel moves to one connection: (channels, connections)."""
    on_phase = 2 * ((moment - np.diag(np.diag(moment))) @ coupled[:, phase].T).real
    return on_phase - on_phase[np.arange(len(phase)), phase, None]


def _sets(rows: Ints) -> Floats:
    """A row of zeros and ones for each set of moves in which no channel moves twice."""
    moves = range(len(rows))
    chosen = [one for size in range(1, MOST_MOVES + 1) for one in combinations(moves, size)]
    sets = np.array([[move in one for move in moves] for one in chosen], float).reshape(len(chosen), len(rows))
    return sets[np.sum(sets @ (rows[:, None] == rows) * sets, axis=1) == sets.sum(axis=1)]
