"""The shape of the cables, from how much resistance each two homes share."""

import numpy as np

from voltprint.data.arrays import TINY, Floats, Ints, mean_or_zero
from voltprint.data.circuit import PAIRED, Area, Circuit, phasors
from voltprint.parameters.lv.demand import Demand, surplus_va
from voltprint.parameters.lv.flow import coupling, directions

USUAL_X = 0.3
"""X over R for a first look."""
PRIOR_OHM = 0.1
"""The spread of shared resistances, which steadies the regression where a home's load hardly varies."""
OPEN = 1.04
"""The ratio of the two rotations' misfits within which only a full fit can choose between them."""
CHANCE = 30
"""A sum of squared standard errors that keeps a few homes' noise from settling which way the phases turn."""


def first_circuits(area: Area, load: Demand) -> list[Circuit]:
    """A tree with rough impedances for the likelier way that the phases turn, and for the other if that is open.

    It is left open only on a three-wire network, where the first look is least sure.
    """
    looks = {rotation: _shared(area, load, rotation) for rotation in ((1,) if area.single_phase else (1, -1))}
    misfit = {rotation: look[2] * (1 if rotation == 1 else 1.02) for rotation, look in looks.items()}
    within = min(misfit.values()) * (OPEN if PAIRED[area.phase].all() else 1)
    return [_circuit(area, load, turn, *looks[turn][:2]) for turn in looks if misfit[turn] <= within]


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
        regressors = _whitened(np.vstack([((1 + 1j * USUAL_X) * felt).real, -felt.imag, unmetered])[:, load.usable])
        drop = load.source_v[phase] - area.voltage_v[rows]
        drop = drop if load.headed[phase] else drop - np.nanmean(np.nan_to_num(drop), axis=0)
        drop = _whitened(drop[:, load.usable])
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


def _whitened(series: Floats) -> Floats:
    change = series[:, 1:] - 0.5 * series[:, :-1]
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
