"""Mend a tree: take junctions out, put in those that the residuals ask for, and move meters between them."""

from dataclasses import replace

import numpy as np

from voltprint.data.arrays import TINY, Bools, Floats, Ints, unit
from voltprint.data.circuit import Circuit
from voltprint.parameters.lv.flow import Flow, felt

WANTED = 4.0
"""Standard errors by which two branches must feel each other's current to get a junction of their own."""
BETTER = 0.9
"""A meter moves to another junction if that leaves less than this share of its squared residuals."""


def without(circuit: Circuit, kept: Bools, loop_ohm: Floats) -> Circuit:
    """The circuit with only the `kept` segments; what hung on another now hangs on the one above it."""
    number = np.append(np.cumsum(kept) - 1, -1)
    for segment in np.flatnonzero(~kept):
        number[segment] = number[circuit.parent[segment]]
    return replace(circuit, parent=number[circuit.parent[kept]], loop_ohm=loop_ohm, end=number[circuit.end])


def with_missed_junctions(circuit: Circuit, phase: Ints, flow: Flow, residual: Floats) -> Circuit:
    """Join branches of one junction that share some cable beyond it, by a segment that starts at zero ohms.

    A channel whose `phase` is negative has no say.
    """
    count = len(circuit.parent)
    product, energy = np.zeros((2, count, count))
    for own in np.unique(phase[phase >= 0]):
        below = circuit.path[circuit.end[phase == own]].T
        direct, others = felt(circuit, flow, own)
        current = np.diff(direct[0] + circuit.neutral_share[0] * others[0])
        change = np.nan_to_num(np.diff(residual[phase == own]))
        change -= change.mean(axis=0)
        product -= below @ change @ current.T
        energy += np.outer(below @ np.mean(change**2, axis=1), np.sum(current**2, axis=1))
    score = (product + product.T) / np.sqrt(1.5 * (energy + energy.T) + TINY)
    score = np.triu(score * (circuit.parent[:, None] == circuit.parent), 1)
    parent, rank = circuit.parent.tolist(), list(np.arange(count, dtype=float))
    while score.max(initial=0) > WANTED:
        a, b = np.unravel_index(score.argmax(), score.shape)
        score[[a, b]] = score[:, [a, b]] = 0
        parent.append(parent[a])
        rank.append(a - 0.5)
        parent[a] = parent[b] = len(parent) - 1
    loop_ohm = np.pad(circuit.loop_ohm, ((0, 0), (0, len(parent) - count)))
    return _renumbered(replace(circuit, parent=np.array(parent), loop_ohm=loop_ohm), np.argsort(rank))


def with_meters_moved(circuit: Circuit, phase: Ints, flow: Flow, residual: Floats) -> Circuit:
    """Hang each meter on the junction whose voltage is most like its own, its own current's drop aside.

    A channel whose `phase` is negative has no say.
    """
    count = len(circuit.parent)
    junctions = np.r_[-1, np.setdiff1d(np.arange(count), circuit.end)]
    path = np.vstack([circuit.path, np.zeros(count)]).astype(np.float32)
    ohm, share = circuit.loop_ohm[..., None].astype(np.float32), circuit.neutral_share[:, None, None].astype(np.float32)
    misfit = np.zeros((count, len(junctions)))
    for own in np.unique(phase[phase >= 0]):
        direct, others = felt(circuit, flow, own)
        ends, change = circuit.end[phase == own], np.diff(residual[phase == own])
        drop = np.diff(np.sum(ohm * (direct + share * others), axis=0))
        seen, there = ~np.isnan(change), path[junctions] @ drop
        measured, current = np.nan_to_num(path[ends] @ drop - change), unit(np.diff(direct[0, ends]) * seen)
        squares = np.sum(measured**2, axis=1, keepdims=True) - 2 * measured @ there.T + seen @ there.T**2
        np.add.at(misfit, ends, squares - (np.sum(measured * current, axis=1, keepdims=True) - current @ there.T) ** 2)
    ends = np.unique(circuit.end)
    now = misfit[ends, np.searchsorted(junctions, circuit.parent[ends])]
    moved = ends[misfit[ends].min(axis=1) < BETTER * now]
    parent, loop_ohm, depth = circuit.parent.copy(), circuit.loop_ohm.copy(), circuit.loop_ohm @ path.T
    parent[moved] = junctions[misfit[moved].argmin(axis=1)]
    loop_ohm[:, moved] = np.maximum(depth[:, moved] - depth[:, parent[moved]], 0)
    last = np.argsort(np.isin(np.arange(count), moved), kind="stable")
    return _renumbered(replace(circuit, parent=parent, loop_ohm=loop_ohm), last)


def _renumbered(circuit: Circuit, order: Ints) -> Circuit:
    number = np.append(np.argsort(order), -1)
    parent, end = number[circuit.parent[order]], number[circuit.end]
    return replace(circuit, parent=parent, loop_ohm=circuit.loop_ohm[:, order], end=end)
