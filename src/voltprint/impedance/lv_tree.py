"""The shape of an LV network's cables: which homes share a feeder, and where the junctions are.

In a radial network the drop at home i is Σⱼ Rᵢⱼ Iⱼ, where Rᵢⱼ is the resistance of the cable that homes i and j share.
A regression of the drops on the currents gives every Rᵢⱼ, and the homes that share most are joined first.
"""

from dataclasses import replace

import numpy as np

from voltprint.impedance.lv_flow import Demand, Flow, coupling, directions, felt, surplus_va
from voltprint.model.network import PAIRED, Area, Circuit, phasors
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, mean_or_zero, unit
from voltprint.numerics.common_mode import quietest_blend, whiten
from voltprint.numerics.correlation import cut_tree

USUAL_X = 0.3
"""X over R for a first look."""
PRIOR_OHM = 0.1
"""The spread of shared resistances, which steadies the regression where a home's load hardly varies."""
OPEN = 1.04
"""The ratio of the two rotations' misfits within which only a full fit can choose between them."""
CHANCE = 30
"""A sum of squared standard errors that keeps a few homes' noise from settling which way the phases turn."""
WANTED = 4.0
"""Standard errors by which two branches must feel each other's current to get a junction of their own."""
BETTER = 0.9
"""A meter moves to another junction if that leaves less than this share of its squared residuals."""
SHARED = 0.14
"""The mean correlation of drops from which two sets of homes are on one feeder."""


def first_circuits(area: Area, load: Demand) -> list[Circuit]:
    """A first tree with rough impedances, for the likelier rotation of the phases.

    On a three-wire network this first look may not settle the rotation, and there is then one tree for each.
    """
    looks = {rotation: _shared(area, load, rotation) for rotation in ((1,) if area.single_phase else (1, -1))}
    misfit = {rotation: look[2] * (1 if rotation == 1 else 1.02) for rotation, look in looks.items()}
    within = min(misfit.values()) * (OPEN if PAIRED[area.phase].all() else 1)
    return [_circuit(area, load, turn, *looks[turn][:2]) for turn in looks if misfit[turn] <= within]


def with_meters_moved(circuit: Circuit, phase: Ints, flow: Flow, residual: Floats) -> Circuit:
    """Hang each meter on the junction whose voltage is most like its own, apart from the drop of its own current.

    The arguments are those of ``with_missed_junctions``.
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


def with_missed_junctions(circuit: Circuit, phase: Ints, flow: Flow, residual: Floats) -> Circuit:
    """Give a junction of their own to two branches whose residuals follow each other's current.

    They then share some cable that the tree lacks. The new segment starts at zero ohms.

    Args:
        circuit: The tree so far.
        phase: Each channel's connection, or a negative number if the channel is not to be used.
        flow: The tree's power flow.
        residual: Measured less modelled volts, of shape (channels, times).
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


def without(circuit: Circuit, kept: Bools, loop_ohm: Floats) -> Circuit:
    """The circuit with only the `kept` segments; what hung on another now hangs on the one above it."""
    number = np.append(np.cumsum(kept) - 1, -1)
    for segment in np.flatnonzero(~kept):
        number[segment] = number[circuit.parent[segment]]
    return replace(circuit, parent=number[circuit.parent[kept]], loop_ohm=loop_ohm, end=number[circuit.end])


def feeders_by_voltage(signal: Floats, head_signal: Floats, phase: Ints, home: Ints) -> Ints:
    """Each channel's LV feeder, from voltages alone.

    Homes on one feeder share cable, so their drops from the busbar are correlated. The homes are grouped by average
    linkage down to a correlation of ``SHARED``.

    Args:
        signal: Each channel's whitened voltage, with zeros for gaps.
        head_signal: The same for each connection at the head, and all zeros where there is none.
        phase: Each channel's connection.
        home: Each channel's meter, numbered from 0.
    """
    if home.max() == 0:
        return home
    drop = np.empty_like(signal)
    for own in np.unique(phase):
        rows = phase == own
        top = head_signal[own] if head_signal[own].any() else quietest_blend(signal[rows], signal.mean(axis=0))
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


def _circuit(area: Area, load: Demand, rotation: int, shared: Floats, weight: Floats) -> Circuit:
    """Every junction has two branches."""
    parent, depth, end = _join(shared, weight)
    r = np.maximum(depth - np.append(depth, 0)[parent], 0)
    loop_ohm = np.stack([r, USUAL_X * r * load.reactive])
    return Circuit(parent, loop_ohm, np.full(2, 0.5), rotation, end[area.home], area.split_phase)


def _shared(area: Area, load: Demand, rotation: int) -> tuple[Floats, Floats, float]:
    """Regress each channel's drop on every home's current: the shared resistances, their weights, and the misfit."""
    homes = np.eye(area.home.max() + 1)[area.home].T
    supply = phasors(rotation, area.split_phase)
    count, turn = len(homes), directions(supply)
    current = (load.power_va[0] - 1j * load.power_va[1]) / load.source_v[area.drawn]
    unmetered = np.nan_to_num(surplus_va(area, load, supply)[0]) / load.source_v[:3]
    total, weight, misfit = np.zeros((count, count)), np.zeros((count, count)), 0.0
    for phase in np.unique(area.phase):
        rows = np.flatnonzero((area.phase == phase) & area.heard)
        if len(rows) + load.headed[phase] < 2 or load.following[phase]:
            continue
        felt = homes @ (current * (coupling(0.5)[phase] * turn / turn[phase])[area.drawn, None])
        regressors = _fluctuations(np.vstack([((1 + 1j * USUAL_X) * felt).real, -felt.imag, unmetered])[:, load.usable])
        drop = load.source_v[phase] - area.voltage_v[rows]
        drop = drop if load.headed[phase] else drop - np.nanmean(np.nan_to_num(drop), axis=0)
        drop = _fluctuations(drop[:, load.usable])
        gram, noise = regressors @ regressors.T, np.full(len(rows), 0.2**2)
        for _ in range(2):
            inverse = np.linalg.inv(gram + np.eye(len(gram)) * np.median(noise) / PRIOR_OHM**2)
            slope = drop @ regressors.T @ inverse
            left = max(drop.shape[1] - np.sum(inverse * gram), 5)
            noise = np.sum((drop - slope @ regressors) ** 2, axis=1) / left + 1e-6
        slope = slope[:, :count]
        if not load.headed[phase]:
            slope -= np.quantile(slope, 0.1, axis=0)
        # Ridge has shrunk the slopes of quiet homes; weigh them by what the data say, and undo it.
        kept = np.clip(1 - np.diag(inverse)[:count] * np.median(noise) / PRIOR_OHM**2, 1e-3, 1)
        precision = kept / (noise[:, None] * np.diag(inverse)[:count] + 1e-3**2)
        total += homes[:, rows] @ (precision * slope / kept)
        weight += homes[:, rows] @ precision
        misfit += np.log(noise).sum()
    slope, both = total / (weight + TINY), weight * weight.T / (weight + weight.T + TINY)
    # Two homes share the same resistance whichever one's voltage tells it, unless the phases are turned the wrong way.
    disagreement = np.sum(both * (slope - slope.T) ** 2) + CHANCE
    weight += weight.T
    return (total + total.T) / (weight + TINY), weight, float(np.exp(misfit / area.heard.sum()) * disagreement**0.1)


def _fluctuations(series: Floats) -> Floats:
    change = whiten(series, 0.5)
    return np.nan_to_num(change - mean_or_zero(change, 1)[:, None])


def _join(shared: Floats, weight: Floats) -> tuple[Ints, Floats, Ints]:
    """Join the two branches that surely share most, again and again: parents, depths in ohms, and each home's end."""
    count = len(shared)
    depth, parent, node = [*np.diag(shared)], np.full(2 * count - 1, -1), np.arange(count)
    total, weight, alive = shared * weight, weight.copy(), np.ones(count, bool)
    for new in range(count, 2 * count - 1):
        mean = total / (weight + TINY)
        merit = np.where(
            alive[:, None] & alive & ~np.eye(count, dtype=bool), mean - 1 / np.sqrt(weight + TINY), -np.inf
        )
        a, b = np.unravel_index(merit.argmax(), merit.shape)
        parent[[node[a], node[b]]], node[a], alive[b] = new, new, False
        depth.append(mean[a, b])
        for table in (total, weight):
            table[a] += table[b]
            table[:, a] = table[a]
    last = len(parent) - 1
    return np.where(parent < 0, -1, last - parent)[::-1], np.maximum(depth, 0)[::-1], last - np.arange(count)


def _renumbered(circuit: Circuit, order: Ints) -> Circuit:
    number = np.append(np.argsort(order), -1)
    parent, end = number[circuit.parent[order]], number[circuit.end]
    return replace(circuit, parent=parent, loop_ohm=circuit.loop_ohm[:, order], end=end)
