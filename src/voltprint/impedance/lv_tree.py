"""The shape of an LV network's cables: which homes share a feeder, and where the junctions are.

In a radial network the drop at home i is Σⱼ Rᵢⱼ Iⱼ, where Rᵢⱼ is the resistance of the cable that homes i and j share.
A regression of the drops on the currents gives every Rᵢⱼ, and the homes that share most are joined first.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from voltprint.impedance.lv_conductors import PATTERNS, UnequalCircuit, matrices_ohm
from voltprint.impedance.lv_flow import Demand, Flow, coupling, directions, drops_v, surplus_va
from voltprint.model.network import PAIRED, Area, phasors
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, mean_or_zero, unit
from voltprint.numerics.common_mode import quietest_blend, whiten
from voltprint.numerics.correlation import cut_tree

USUAL_X = 0.3
"""X over R for a first look: that of cables. Where the look shows over twice as much, it is taken again."""
MOST_X = 3.0
"""That of a thick open-wire line."""
REVERSED = 1.02
"""The misfit of the rarer rotation, in which B leads A, counts this many times."""
PRIOR_OHM = 0.1
"""The spread of shared resistances, which steadies the regression where a home's load hardly varies."""
OPEN, OPEN_WITH_SNAPSHOTS = 1.04, 1.12
"""The ratio of the two rotations' misfits within which only a full fit can choose between them."""
CHANCE = 30
"""A sum of squared standard errors that keeps a few homes' noise from settling which way the phases turn."""
WANTED = 4.0
"""Standard errors by which two branches must feel each other's current to get a junction of their own."""
BETTER = 4.0
"""Standard errors by which a meter's voltage must fit another place better, for the meter to move there."""
SHARED = 0.14
"""The mean correlation of drops from which two sets of homes are on one feeder."""


@dataclass(frozen=True)
class Look:
    """A regression of the drops on the currents, for one rotation of the phases."""

    rotation: int
    shared_ohm: Floats
    """The resistance that each two homes share."""
    weight: Floats
    """The precision of each of those."""
    x_over_r: float
    misfit: float


def first_circuits(area: Area, load: Demand) -> list[UnequalCircuit]:
    """A first tree with rough impedances, for the likelier rotation of the phases.

    On a three-wire network, or with snapshots, this first look may not settle the rotation. There is then one tree for
    each.
    """
    rotations = (1,) if area.single_phase else (1, -1)
    looks = [_look(area, load, rotation, USUAL_X) for rotation in rotations]
    if (x_over_r := min(looks, key=lambda look: look.misfit).x_over_r) > 2 * USUAL_X and load.reactive:
        looks = [_look(area, load, rotation, x_over_r) for rotation in rotations]
    within = min(look.misfit for look in looks) * (
        OPEN_WITH_SNAPSHOTS if load.snapshots else OPEN if PAIRED[area.phase].all() else 1
    )
    return [_circuit(area, load, look) for look in looks if look.misfit <= within]


def with_meters_moved(circuit: UnequalCircuit, phase: Ints, flow: Flow, residual: Floats) -> UnequalCircuit:
    """Hang each meter where the voltage is most like its own, apart from the drop of its own current.

    That is at a junction, or a share β of the way back along the segment that feeds one, which is then split. The
    squared misfit is A + 2 B β + C β². The arguments are those of ``with_missed_junctions``.
    """
    count, ends = len(circuit.parent), np.unique(circuit.end)
    junctions, matrices = np.r_[-1, np.setdiff1d(np.arange(count), ends)], matrices_ohm(circuit)
    path = np.vstack([circuit.path, np.zeros(count)]).astype(np.float32)
    terms = np.zeros((count, 3, len(junctions)))
    for own in np.unique(phase[phase >= 0]):
        rows, seen, error, filtered = circuit.end[phase == own], *_errors(residual[phase == own])
        drop = filtered(drops_v(circuit, flow, own, matrices))
        current = drops_v(circuit, Flow(flow.current[:, rows], flow.voltage), own, np.eye(3, dtype=complex))
        measured, current = (path[rows] @ drop - error) * seen, unit(filtered(current) * seen).astype(float)
        there, last = (path[junctions] @ drop).astype(float), drop[junctions] * (junctions >= 0)[:, None].astype(float)
        gap, step = np.sum(measured * current, axis=1, keepdims=True) - current @ there.T, current @ last.T
        a = np.sum(measured**2, axis=1, keepdims=True) - 2 * measured @ there.T + seen @ there.T**2 - gap**2
        b = measured @ last.T - seen @ (there * last).T - gap * step
        np.add.at(terms, rows, np.stack([a, b, seen @ last.T**2 - step**2], axis=1))
    a, b, c = terms[ends].swapaxes(0, 1)
    now = a[np.arange(len(ends)), np.searchsorted(junctions, circuit.parent[ends])]
    chance = BETTER**2 * now[:, None] / residual.shape[1]
    back = np.clip(-b / np.maximum(c, TINY), 0, 0.99)
    gain = -(2 * b + c * back) * back - chance / 2
    misfit, back = a - np.maximum(gain, 0), back * (gain > 0)
    moved = np.flatnonzero(misfit.min(axis=1) < now - chance[:, 0] / 2)
    best = misfit[moved].argmin(axis=1)
    return _rehung(circuit, ends[moved], junctions[best], back[moved, best])


def _rehung(circuit: UnequalCircuit, ends: Ints, segments: Ints, back: Floats) -> UnequalCircuit:
    """With each of the `ends` hung a share `back` of the way up its new segment. Its loop stays the same if it can."""
    count, whole = len(circuit.parent), np.pad(circuit.loop_ohm, ((0, 0), (0, 1)))
    depth = np.pad(circuit.loop_ohm @ circuit.path.T, ((0, 0), (0, 1)))
    parent, ohm, rank = circuit.parent.tolist(), list(circuit.loop_ohm.T), list(np.arange(count, dtype=float))
    for move in np.argsort(-back, kind="stable"):
        end, above, left = ends[move], segments[move], back[move] * whole[:, segments[move]]
        ohm[end], rank[end] = np.maximum(depth[:, end] - depth[:, above] + left, 0), count
        parent[end] = above
        if back[move]:
            parent.append(parent[above])
            ohm.append(ohm[above] - left)
            rank.append(above - back[move])
            parent[end] = parent[above] = len(parent) - 1
            ohm[above] = left
    circuit = replace(circuit, parent=np.array(parent), loop_ohm=np.array(ohm).T)
    return _renumbered(circuit, np.argsort(rank, kind="stable"))


def _errors(residual: Floats) -> tuple[Floats, Floats, Callable[[Floats], Floats]]:
    """One connection's residuals, nearly independent in time: where they are known, their values, and the filter.

    Meters' noise does not last, and is best left as it is. The drops of unmetered load do, and are best differenced.
    """
    known = np.nan_to_num(residual)
    memory = float(np.clip(2 * np.sum(known[:, 1:] * known[:, :-1]) / (np.sum(known**2) + TINY), 0, 1))

    def filtered(series: Floats) -> Floats:
        series = whiten(series, memory)
        return series - series.mean(axis=1, keepdims=True)

    error = whiten(residual, memory)
    seen = ~np.isnan(error)
    # What all share is the noise of the head, which counts as one more meter.
    error = error - np.nansum(error, axis=0) / (seen.sum(axis=0) + 1)
    return seen.astype(float), np.nan_to_num(error), filtered


def with_missed_junctions(circuit: UnequalCircuit, phase: Ints, flow: Flow, residual: Floats) -> UnequalCircuit:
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
        _, change, filtered = _errors(residual[phase == own])
        current = filtered(drops_v(circuit, flow, own, PATTERNS[0] + (circuit.neutral_share[0] - 0.5) * PATTERNS[2]))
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


def without(circuit: UnequalCircuit, kept: Bools) -> UnequalCircuit:
    """The circuit with only the `kept` segments; what hung on another now hangs on the one above it."""
    number = np.append(np.cumsum(kept) - 1, -1)
    for segment in np.flatnonzero(~kept):
        number[segment] = number[circuit.parent[segment]]
    parent, end = number[circuit.parent[kept]], number[circuit.end]
    return replace(circuit, parent=parent, loop_ohm=circuit.loop_ohm[:, kept], end=end)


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


def _circuit(area: Area, load: Demand, look: Look) -> UnequalCircuit:
    """Every junction has two branches."""
    parent, depth, end = _join(look.shared_ohm, look.weight)
    r = np.maximum(depth - np.append(depth, 0)[parent], 0)
    loop_ohm = np.stack([r, look.x_over_r * r * load.reactive])
    return UnequalCircuit(parent, loop_ohm, np.full(2, 0.5), look.rotation, end[area.home], area.split_phase)


def _look(area: Area, load: Demand, rotation: int, x_over_r: float) -> Look:
    """Regress each channel's drop on every home's current, and on any further reactance than `x_over_r` gives."""
    homes = np.eye(area.home.max() + 1)[area.home].T
    supply = phasors(rotation, area.split_phase)
    count, turn = len(homes), directions(supply)
    current = (load.power_va[0] - 1j * load.power_va[1]) / load.source_v[area.drawn]
    unmetered = np.nan_to_num(surplus_va(area, load, supply)[0]) / load.source_v[:3]
    total, weight, misfit = np.zeros((count, count)), np.zeros((count, count)), 0.0
    further = np.zeros(2)
    for phase in np.unique(area.phase):
        rows = np.flatnonzero((area.phase == phase) & area.heard)
        if len(rows) + load.headed[phase] < 2 or load.following[phase]:
            continue
        felt = homes @ (current * (coupling(0.5)[phase] * turn / turn[phase])[area.drawn, None])
        regressors = _fluctuations(
            np.vstack([((1 + 1j * x_over_r) * felt).real, -felt.imag, unmetered])[:, load.usable]
        )
        drop = load.source_v[phase] - area.voltage_v[rows]
        drop = drop if load.headed[phase] else drop - np.nanmean(np.nan_to_num(drop), axis=0)
        drop = _fluctuations(drop[:, load.usable])
        gram, noise = regressors @ regressors.T, np.full(len(rows), 0.2**2)
        for _ in range(2):
            inverse = np.linalg.inv(gram + np.eye(len(gram)) * np.median(noise) / PRIOR_OHM**2)
            slope = drop @ regressors.T @ inverse
            left = max(drop.shape[1] - np.sum(inverse * gram), 5)
            noise = np.sum((drop - slope @ regressors) ** 2, axis=1) / left + 1e-6
        # Only a connection's own homes show X apart from the neutral's share and the rotation.
        own = np.unique(area.home[rows])
        r, x = slope[:, own], slope[:, count + own]
        further += np.sum(r * [x, r] / (noise[:, None] * np.diag(inverse)[count + own]), axis=(1, 2))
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
    misfit = np.exp(misfit / area.heard.sum()) * disagreement**0.1 * (1 if rotation == 1 else REVERSED)
    x_over_r = np.clip(x_over_r + further[0] / (further[1] + TINY), USUAL_X, MOST_X)
    return Look(rotation, (total + total.T) / (weight + TINY), weight, float(x_over_r), float(misfit))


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


def _renumbered(circuit: UnequalCircuit, order: Ints) -> UnequalCircuit:
    number = np.append(np.argsort(order), -1)
    parent, end = number[circuit.parent[order]], number[circuit.end]
    return replace(circuit, parent=parent, loop_ohm=circuit.loop_ohm[:, order], end=end)
