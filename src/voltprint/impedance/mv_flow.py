"""The balanced power flow of an MV feeder, with its rings, regulators and shunts.

Voltages V are phasors between phases, in volts, and powers S are three-phase totals. A current I = conj(S / V) is then
√3 times the one in a conductor, and a branch of Z ohms for one phase drops Z I.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from voltprint.model.network import LEAST_OHM, Feeder, Phasors
from voltprint.numerics.arrays import Floats

TOLERANCE = 1e-6
"""Sweeps end when no voltage moves by more than this share of the source's."""
SWEEPS = 30
COLLAPSED = 0.5
"""Below this share of the source's voltage a load turns into an impedance, so that wild books give a finite flow."""


@dataclass(frozen=True)
class Flow:
    """The state of every branch at every time, with voltages seen from the HV side."""

    voltage: Floats
    """At the far end, of shape (branches, times). A regulator's is taken ahead of its taps."""
    sent_voltage: Floats
    power: Floats
    """Watts and vars that leave the far end, of shape (2, branches, times)."""
    sent_power: Floats
    source_power: Floats
    phasor: Phasors
    """At each branch's far end, and last at the source, over the voltage of its zone."""


def mv_power_flow(
    feeder: Feeder,
    impedance: Floats,
    zone_v: Floats,
    load: Floats,
    start: Flow | None = None,
    steps_on: Floats | None = None,
) -> Flow:
    """Solve a feeder by backward and forward sweeps: currents up the tree, then voltages down it.

    Each ring adds the loop current i that makes its drops sum to zero, L Z (I + Lᵀ i) = 0 (Shirmohammadi and others,
    IEEE Transactions on Power Systems, 1988). A regulator takes whatever ratio gives its zone's voltage.

    Args:
        feeder: The network, for its shape and its shunts.
        impedance: R, X, G and B in ohms and siemens, of shape (4, branches, times or 1).
        zone_v: The voltage of the source, and in further rows that of each regulator's output, at each time.
        load: The watts and vars that leave each transformer, of shape (2, transformers, times).
        start: The solution of a similar case, which saves sweeps.
        steps_on: For each of the feeder's banks, at each time. By default, as booked.
    """
    zone_v, lines, parent = np.atleast_2d(zone_v), feeder.lines, feeder.parent
    scale = zone_v[np.r_[feeder.zone[:-1], feeder.zone[parent[lines:]], 0]]
    # The last row of `voltage` and `current` is the source, which is where node -1 points.
    voltage = scale * (1 + 0j if start is None else start.phasor)
    ohm, magnetising = impedance[0] + 1j * impedance[1], impedance[2] - 1j * impedance[3]
    shunt = _at_nodes(feeder, parent) @ magnetising + _plant_siemens(feeder, steps_on)
    leaves, drawn = _at_nodes(feeder, parent[lines:]), load[0] - 1j * load[1]
    zones, ratio = {line: k for k, line in enumerate(feeder.regulators, 1)}, {}
    for line, k in zones.items():
        ratio[line] = zone_v[k] / np.abs(voltage[parent[line]])
    around = sparse.csr_array(feeder.loops)
    for _ in range(SWEEPS):
        before, own = voltage.copy(), voltage[lines:-1]
        leaf = drawn * own / np.maximum(own.real**2 + own.imag**2, (COLLAPSED * scale[lines:-1]) ** 2)
        current = shunt * voltage + leaves @ leaf
        current[lines:-1] = leaf
        for line in reversed(range(lines)):
            if line in ratio:
                current[line] *= ratio[line]
            current[parent[line]] += current[line]
        if feeder.rings:
            current[:-1] += around.T @ _loop_currents(feeder.loops, ohm + LEAST_OHM, current[:-1])
        drop = ohm * current[:-1]
        for line in range(lines):
            np.subtract(voltage[parent[line]], drop[line], out=voltage[line])
            if line in ratio:
                ratio[line] = zone_v[zones[line]] / np.abs(voltage[line])
                voltage[line] *= ratio[line]
        voltage[lines:-1] = voltage[parent[lines:]] - drop[lines:]
        if np.max(np.abs(voltage[lines:] - before[lines:]) / scale[lines:]) < TOLERANCE:
            break
    sent = voltage[parent]
    far, sent_v = sent - drop, np.abs(sent)
    power, supplied = far * current[:-1].conj(), voltage[-1] * current[-1].conj()
    sent_power = sent * current[:-1].conj() + magnetising.conj() * sent_v**2
    return Flow(np.abs(far), sent_v, _parts(power), _parts(sent_power), _parts(supplied), voltage / scale)


def _parts(power: Phasors) -> Floats:
    return np.stack([power.real, power.imag])


def _at_nodes(feeder: Feeder, nodes: np.ndarray) -> sparse.csr_array:
    """The matrix that sums rows onto these nodes."""
    count = len(feeder.name) + 1
    return sparse.csr_array((np.ones(len(nodes)), (nodes % count, np.arange(len(nodes)))), (count, len(nodes)))


def _plant_siemens(feeder: Feeder, steps_on: Floats | None) -> Phasors:
    """The admittance of the banks and the cables at each node. A cable has half its charging at either end."""
    steps_on = np.array([[bank.steps_on] for bank in feeder.banks]) if steps_on is None else steps_on
    siemens = np.zeros((len(feeder.name) + 1, steps_on.shape[-1] if feeder.banks else 1), complex)
    for line, charging in feeder.charging.items():
        siemens[[line, feeder.parent[line]]] += 0.5j * charging
    for bank, steps in zip(feeder.banks, steps_on, strict=True):
        siemens[bank.node] += bank.step_siemens * steps
    return siemens


def _loop_currents(loops: Floats, ohm: Phasors, current: Phasors) -> Phasors:
    """The current around each ring, -(L Z Lᵀ)⁻¹ L Z I, of shape (rings, times)."""
    used = loops.any(axis=0)
    loops, ohm = loops[:, used], ohm[used]
    mesh = np.einsum("ab,cb,bt->tac", loops, loops, ohm, optimize=True)
    return -np.linalg.solve(mesh, (loops @ (ohm * current[used])).T[..., None])[..., 0].T
