"""Fit each segment's R and X, and drop the junctions that the readings do not bear out."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from voltprint.data.arrays import Bools, Floats, mean_or_zero
from voltprint.data.circuit import PAIRED, Area, Circuit
from voltprint.parameters.auto.fit import outliers
from voltprint.parameters.auto.noise import information
from voltprint.parameters.auto.sensitivity import Terms
from voltprint.parameters.lv.demand import Demand
from voltprint.parameters.lv.flow import Flow, felt, solve
from voltprint.parameters.lv.junctions import with_meters_moved, with_missed_junctions, without
from voltprint.parameters.lv.source import completed
from voltprint.parameters.lv.tree import first_circuits

REAL = 3.5
"""Standard errors above zero that a segment between two junctions must be."""
SLIGHT_OHM = 3e-4
"""What the model's own approximations can put into a segment: about half a metre of cable."""
X_OVER_R = {"main": (0.5, 0.5), "service": (0.15, 0.2)}
"""The usual ratio and its spread. A segment that ends at a meter is mostly thin service cable."""
NEUTRAL = (0.5, 0.1)
"""The neutral's usual share of the loop, and its spread."""
FLOOR_V = 0.01


@dataclass(frozen=True)
class Fitted:
    circuit: Circuit
    covariance: Floats
    """Of all the segments' R, then all their X, then the neutral's share of R and of X."""
    source_v: Floats
    flow: Flow
    residual_v: Floats
    """Measured less modelled voltage, without each meter's offset."""


def fit(area: Area, load: Demand) -> Fitted:
    fits = [_refined(area, load, circuit) for circuit in first_circuits(area, load)]
    return min(fits, key=lambda one: np.log(mean_or_zero(np.diff(one.residual_v) ** 2, 1) + FLOOR_V**2).sum())


def _refined(area: Area, load: Demand, circuit: Circuit) -> Fitted:
    source_v, telling = load.source_v, area.heard & ~load.following[area.phase]
    # Where no voltage shows the neutral, an even share makes a segment's loop that of two phases.
    share_spread = 1e-6 if PAIRED[area.phase[telling]].all() else NEUTRAL[1]
    for turn in range(4):
        flow, residual, source_v = _residual(area, load, circuit, source_v)
        if turn > 0:
            circuit = with_meters_moved(circuit, np.where(area.heard, area.phase, -1), flow, residual)
            flow, residual, source_v = _residual(area, load, circuit, source_v)
        if turn > 1:
            circuit = with_missed_junctions(circuit, np.where(telling, area.phase, -1), flow, residual)
            flow = solve(circuit, area.drawn, source_v, load.power_va, read=area.phase)
        curvature, pull = _likelihood(area, load, circuit, flow, residual)
        circuit, covariance = _pruned(circuit, curvature, pull, load.reactive, share_spread, prune=turn > 0)
    circuit = _with_usual_services(circuit, area.heard)
    flow, residual, source_v = _residual(area, load, circuit, source_v)
    return Fitted(circuit, covariance, source_v, flow, residual)


def _with_usual_services(circuit: Circuit, heard: Bools) -> Circuit:
    """No voltage shows the segment that ends at a meter which reports none, so it gets the median of the others'."""
    loop_ohm, seen = circuit.loop_ohm.copy(), circuit.end[heard]
    loop_ohm[:, np.setdiff1d(circuit.end, seen)] = np.median(loop_ohm[:, seen], axis=1, keepdims=True)
    return replace(circuit, loop_ohm=loop_ohm)


def _residual(area: Area, load: Demand, circuit: Circuit, source_v: Floats) -> tuple[Flow, Floats, Floats]:
    """Also the source's voltage, moved on a connection with no head to where its customers put it."""
    flow = solve(circuit, area.drawn, source_v, load.power_va, read=area.phase)
    residual = area.voltage_v - np.abs(flow.voltage)
    moved = source_v.copy()
    for phase in np.intersect1d(area.phase, np.flatnonzero(~load.headed)):
        moved[phase] += mean_or_zero(residual[area.phase == phase], 0)
    moved = completed(area, moved)
    residual -= (moved - source_v)[area.phase]
    residual[outliers(residual, FLOOR_V) | ~load.usable] = np.nan
    offset = mean_or_zero(residual, 1)
    return flow, residual - offset[:, None], moved


def _likelihood(area: Area, load: Demand, circuit: Circuit, flow: Flow, residual: Floats) -> tuple[Floats, Floats]:
    """Curvature and pull for each R, each X and the two neutral shares.

    Each connection's source, where it is known, is one more meter, with no drop and noise of its own.
    """
    count = len(circuit.parent)
    curvature, gradient = np.zeros((2 * count + 2, 2 * count + 2)), np.zeros(2 * count + 2)
    for phase in np.unique(area.phase):
        rows = np.flatnonzero((area.phase == phase) & (np.sum(~np.isnan(residual), axis=1) >= 10))
        above, errors = circuit.path[circuit.end[rows]], residual[rows]
        if load.following[phase]:
            above = np.eye(count)[circuit.end[rows]]
        if load.headed[phase] or load.following[phase]:
            above, errors = (
                np.pad(above, ((0, 1), (0, 0))),
                np.vstack([errors, np.where(load.unread[phase], np.nan, 0)]),
            )
        if len(errors) < 2:
            continue
        used = np.flatnonzero(above.any(axis=0))
        own, others = (x[:, used] for x in felt(circuit, flow, phase))
        segments = own + circuit.neutral_share[:, None, None] * others
        neutral = above[:, used] @ (circuit.loop_ohm[:, used, None] * others)
        series = np.vstack([*segments, *neutral])[:, load.usable]
        entry = np.r_[used, count + used, np.repeat([2 * count, 2 * count + 1], len(above))]
        effect = -np.hstack([np.tile(above[:, used], 2), np.tile(np.eye(len(above)), 2)])
        terms = Terms(entry, effect, series - series.mean(axis=1, keepdims=True))
        own_curvature, own_gradient = information(terms, errors[:, load.usable], FLOOR_V, True)
        np.add.at(curvature, np.ix_(entry, entry), own_curvature)
        np.add.at(gradient, entry, own_gradient)
    return curvature, gradient + curvature @ np.append(circuit.loop_ohm, circuit.neutral_share)


def _pruned(
    circuit: Circuit, curvature: Floats, pull: Floats, reactive: bool, share_spread: float, prune: bool
) -> tuple[Circuit, Floats]:
    count = len(circuit.parent)
    service, kept = np.isin(np.arange(count), circuit.end), np.ones(count, bool)
    ratio, spread = np.where(service, *(np.array(X_OVER_R[kind])[:, None] for kind in ("service", "main")))
    # X is expected near a multiple of R, and R itself somewhere below half an ohm.
    tie = np.hstack([-np.diag(ratio * reactive), np.eye(count), np.zeros((count, 2))])
    tie /= (spread * (circuit.loop_ohm[0] + 0.003) if reactive else np.full(count, 1e-6))[:, None]
    prior = np.r_[np.full(count, 0.2**-2), np.zeros(count), np.full(2, share_spread**-2)]
    curvature, pull = (
        curvature + tie.T @ tie + np.diag(prior),
        pull + np.r_[np.zeros(2 * count), prior[-2:] * NEUTRAL[0]],
    )
    while True:
        free = np.r_[kept, kept, True, True]
        covariance = cho_solve(cho_factor(curvature[np.ix_(free, free)]), np.eye(free.sum()))
        values = covariance @ pull[free]
        found = without(circuit, kept, np.maximum(values[:-2].reshape(2, -1), 0))
        clear = np.where(service[kept], np.inf, (values / np.sqrt(np.diag(covariance) + SLIGHT_OHM**2))[: kept.sum()])
        if not prune or clear.min() >= REAL:
            return replace(found, neutral_share=np.clip(values[-2:], 0.1, 0.85)), covariance
        kept[np.flatnonzero(kept)[_weakest(found, clear)]] = False


def _weakest(circuit: Circuit, clear: Floats) -> Bools:
    """The doubtful segments that are more so than those next to them, which may gain from their going."""
    nearest = np.append(clear, np.inf)[circuit.parent]
    np.minimum.at(nearest, circuit.parent[circuit.parent >= 0], clear[circuit.parent >= 0])
    return (clear < REAL) & (clear <= nearest)
