"""Fit the tree of LV cables below one transformer, and each segment's impedances.

A channel's voltage drop is the sum of Z I over the segments between it and the transformer. The tree is first found
without the held-back days, so that they can test it. The last steps then use every day.
"""

from dataclasses import dataclass, replace

import numpy as np

from voltprint.impedance.lv_conductors import DEPARTURES, UnequalCircuit
from voltprint.impedance.lv_flow import Demand, Flow, completed, during, lv_power_flow
from voltprint.impedance.lv_likelihood import FLOOR_V, Prior, Unknowns, covariance_of, likelihood
from voltprint.impedance.lv_tree import first_circuits, with_meters_moved, with_missed_junctions, without
from voltprint.model.network import Area, Circuit
from voltprint.numerics.arrays import Bools, Floats, Ints, mean_or_zero
from voltprint.numerics.gauss_newton import Likelihood, outliers

REAL = 3.5
"""Standard errors above zero that a segment between two junctions must be."""
SLIGHT_OHM = 3e-4
"""What the model's own approximations can put into a segment: about half a metre of cable."""
USUAL_ROTATION = 0.004
"""Half the share of the residuals' variance by which the rarer rotation must fit better."""
MOST_TURNS = 10
"""The most turns of the search for the tree. Three or four are usual."""
SETTLED = 0.01
"""The search ends once a turn cuts the residuals' variance by less than this share."""
NO_SEGMENTS = np.zeros(0, int)


@dataclass(frozen=True)
class Solved:
    """A circuit with its power flow, and what that leaves unexplained."""

    circuit: UnequalCircuit
    source_v: Floats
    flow: Flow
    residual_v: Floats
    """Measured less modelled voltage, without each meter's offset."""

    def drop_v(self, area: Area) -> Floats:
        """Each channel's modelled drop from the source, of shape (channels, times)."""
        return self.source_v[area.phase] - np.abs(self.flow.voltage)


@dataclass(frozen=True)
class Fitted(Solved):
    """One transformer's network, fitted to every day."""

    unknowns: Unknowns
    covariance: Floats
    """Of the unknowns."""
    trial: Solved
    """The network as it was fitted without the held-back days, solved for every day."""


def fit(area: Area, load: Demand, held_back: Bools) -> Fitted:
    """Find the tree of cables below one transformer, and each segment's impedances.

    A first tree comes from a regression. Gauss-Newton steps follow, between which meters are moved, missed junctions
    are added, and segments with no clear resistance are dropped. If both rotations of the phases were tried, the one
    with the smaller residuals is kept. In the last step each segment may depart from the circuit's kind of line.

    Args:
        area: The transformer's channels, with their voltages and powers.
        load: From ``lv_flow.demand``.
        held_back: The times that are to test the fit.
    """
    known = during(area, load, ~held_back)
    trials = []
    for circuit in first_circuits(*known):
        prior, source_v = Prior.of(area, load), known[1].source_v
        roughness = np.inf
        for turn in range(MOST_TURNS):
            solved = _solved(*known, circuit, source_v, sweeps=2)
            before, roughness = roughness, _roughness(solved)
            if turn > 2 and roughness > before - SETTLED:
                break
            circuit, prior, source_v = _improved(*known, solved, prior, turn)
        trials.append((_solved(area, load, circuit, load.source_v, rounds=2), prior))
    trial, prior = min(
        trials, key=lambda one: _joint_roughness(area, one[0]) - USUAL_ROTATION * one[0].circuit.rotation
    )
    circuit, prior, source_v = _improved(area, load, trial, prior, MOST_TURNS)

    below = circuit.path[circuit.end].T @ np.eye(len(source_v))[area.drawn]
    unknowns = Unknowns(circuit, np.flatnonzero(np.count_nonzero(below, axis=1) > 1))
    solved = _solved(area, load, circuit, source_v)
    for _ in range(2):
        readings = likelihood(area, load, unknowns, solved.flow, solved.residual_v)
        prior = replace(prior, settled=True).likeliest(unknowns, readings)
        values, covariance = (readings + prior.about(unknowns)).maximum()
        unknowns = replace(unknowns, circuit=_with_usual_services(unknowns.circuit_at(values), area.heard))
        last, solved = solved, _solved(area, load, unknowns.circuit, solved.source_v)
        if _roughness(solved) > _roughness(last) - SETTLED:
            break
    return Fitted(**vars(solved), unknowns=unknowns, covariance=covariance, trial=trial)


def feeders(circuit: Circuit) -> Ints:
    """For each channel, the segment by which it leaves the reference point."""
    return circuit.path[circuit.end].argmax(axis=1)


def _joint_roughness(area: Area, solved: Solved) -> float:
    """Like ``_roughness``, from the determinant of the steps' covariance, in which a shared error counts once."""
    steps = np.nan_to_num(np.diff(solved.residual_v)).astype(float)
    return float(np.linalg.slogdet(covariance_of(steps) * (area.phase[:, None] == area.phase))[1] / len(steps))


def _roughness(solved: Solved) -> float:
    """The mean log variance of the residuals' steps."""
    return float(np.log(mean_or_zero(np.diff(solved.residual_v) ** 2, 1) + FLOOR_V**2).mean())


def _improved(
    area: Area, load: Demand, solved: Solved, prior: Prior, turn: int
) -> tuple[UnequalCircuit, Prior, Floats]:
    """One Gauss-Newton step. Meters move and segments go from the second turn on, and junctions come from the third."""
    if turn > 0:
        moved = with_meters_moved(solved.circuit, np.where(area.heard, area.phase, -1), solved.flow, solved.residual_v)
        solved = _solved(area, load, moved, solved.source_v, sweeps=2)
    circuit, flow = solved.circuit, solved.flow
    if turn > 1:
        telling = np.where(area.heard & ~load.following[area.phase], area.phase, -1)
        circuit = with_missed_junctions(circuit, telling, flow, solved.residual_v)
        flow = lv_power_flow(circuit, area.drawn, solved.source_v, load.power_va, sweeps=2)
    unknowns = Unknowns(circuit, NO_SEGMENTS)
    posterior = likelihood(area, load, unknowns, flow, solved.residual_v, rough=True) + prior.about(unknowns)
    circuit, covariance = _pruned(circuit, posterior, least=REAL if turn else -np.inf)
    return circuit, prior.learnt(Unknowns(circuit, NO_SEGMENTS), covariance), solved.source_v


def _with_usual_services(circuit: UnequalCircuit, heard: Bools) -> UnequalCircuit:
    """No voltage shows the segment that ends at a meter which reports none, so it gets the median of the others'."""
    loop_ohm, seen = circuit.loop_ohm.copy(), circuit.end[heard]
    loop_ohm[:, np.setdiff1d(circuit.end, seen)] = np.median(loop_ohm[:, seen], axis=1, keepdims=True)
    return replace(circuit, loop_ohm=loop_ohm)


def _solved(
    area: Area, load: Demand, circuit: UnequalCircuit, source_v: Floats, rounds: int = 1, sweeps: int = 3
) -> Solved:
    """On a connection with no head, each round moves the source's voltage to where its customers put it."""
    flow = lv_power_flow(circuit, area.drawn, source_v, load.power_va, sweeps, area.phase)
    residual = area.voltage_v - np.abs(flow.voltage)
    moved, headless = source_v.copy(), np.intersect1d(area.phase, np.flatnonzero(~load.headed))
    for phase in headless:
        moved[phase] += mean_or_zero(residual[area.phase == phase], 0)
    moved = completed(area, moved)
    if rounds > 1 and len(headless):
        return _solved(area, load, circuit, moved, rounds - 1)
    residual -= (moved - source_v)[area.phase]
    residual[:, ~load.usable] = np.nan
    # A snapshot's largest residuals are short peaks of load, and to drop them would lower its impedance.
    if not load.snapshots:
        residual[outliers(residual, FLOOR_V)] = np.nan
    return Solved(circuit, moved, flow, residual - mean_or_zero(residual, 1)[:, None])


def _pruned(circuit: UnequalCircuit, posterior: Likelihood, least: float) -> tuple[UnequalCircuit, Floats]:
    """The posterior's maximum. Inner segments are dropped until each R is `least` standard errors above zero."""
    service, kept = np.isin(np.arange(len(circuit.parent)), circuit.end), np.ones(len(circuit.parent), bool)
    while True:
        values, covariance = posterior.only(np.r_[kept, kept, np.ones(DEPARTURES, bool)]).maximum()
        found = Unknowns(without(circuit, kept), NO_SEGMENTS).circuit_at(values)
        clear = np.where(service[kept], np.inf, (values / np.sqrt(np.diag(covariance) + SLIGHT_OHM**2))[: kept.sum()])
        if clear.min() >= least:
            return found, covariance
        kept[np.flatnonzero(kept)[_weakest(found, clear) & (clear < least)]] = False


def _weakest(circuit: Circuit, clear: Floats) -> Bools:
    """The segments that are more doubtful than those next to them, which may gain from their going."""
    nearest = np.append(clear, np.inf)[circuit.parent]
    np.minimum.at(nearest, circuit.parent[circuit.parent >= 0], clear[circuit.parent >= 0])
    return clear <= nearest
