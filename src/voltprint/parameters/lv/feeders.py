"""Feeders from voltage alone: homes on one cable feel the same drops, and its phases move against each other."""

import numpy as np

from voltprint.data.arrays import TINY, Floats, Ints, unit
from voltprint.data.circuit import phasors
from voltprint.numerics.correlation import cut_tree
from voltprint.parameters.lv.flow import coupling, directions

SHARED = 0.14
"""The mean correlation of drops from which two sets of homes are on one feeder."""


def feeders_by_voltage(signal: Floats, head_signal: Floats, phase: Ints, home: Ints) -> Ints:
    """Each channel's feeder. The signals are whitened voltages with zeros for gaps; a missing head is all zeros."""
    if home.max() == 0:
        return home
    drop = np.empty_like(signal)
    for own in np.unique(phase):
        rows = phase == own
        top = head_signal[own] if head_signal[own].any() else _busbar(signal[rows], signal)
        drop[rows] = (top - signal[rows]) * ((signal[rows] != 0) & (top != 0))
    r = unit(drop) @ unit(drop).T
    # Another connection feels about half as much: the other way through the neutral, the same way through a phase.
    turn = directions(phasors(1))
    sense = np.sign(np.round(coupling(0.5) * np.outer(turn, turn.conj()).real, 2))[np.ix_(phase, phase)]
    r = np.where(phase[:, None] == phase, r, np.minimum(1.5 * sense * r, 1))
    members = np.eye(home.max() + 1)[home].T
    members /= members.sum(axis=1, keepdims=True)
    [feeder] = cut_tree(members @ r @ members.T, [max(SHARED, 3 / np.sqrt(signal.shape[1]))])
    return feeder[home]


def _busbar(own: Floats, every: Floats) -> Floats:
    """With no head: the quietest blend of a phase's channels, which is the voltage that its feeders share."""
    local = own - every.mean(axis=0)
    gram = (local @ local.T).astype(float)
    weight = np.linalg.solve(gram + np.diag(0.02 * np.diag(gram) + TINY), np.ones(len(own)))
    return every.mean(axis=0) + weight / weight.sum() @ local
