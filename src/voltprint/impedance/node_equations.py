"""The node equations of a balanced three-phase branch, and their solution over a whole MV feeder.

The equations are numbered as in "A Data Preprocessing Based on Cluster and Testing of Parameter Identification Method
in Power Distribution Network", Energies 15(21), 8007, 2022. A line is a branch whose G and B are zero, so equations 6
to 8 for a line are equations 3 to 5.

Voltages u are line to line in volts. Powers p and q are three-phase totals in watts and vars. Impedances r and x are in
ohms for one phase, seen from the HV side. Every argument broadcasts, so one call serves all branches and all times.
"""

from dataclasses import dataclass

import numpy as np

from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Floats

TOLERANCE = 1e-6
"""Sweeps end when no voltage moves by more than this share of the source's."""
SWEEPS = 30


@dataclass(frozen=True)
class Flow:
    """The state of every branch at every time, with voltages seen from the HV side."""

    voltage: Floats
    """At the far end, of shape (branches, times)."""
    sent_voltage: Floats
    power: Floats
    """Watts and vars that leave the far end, of shape (2, branches, times)."""
    sent_power: Floats
    source_power: Floats


def mv_power_flow(feeder: Feeder, impedance: Floats, source_v: Floats, load: Floats, start: Flow | None = None) -> Flow:
    """Solve a radial feeder by backward and forward sweeps: powers up the tree, then voltages down it.

    Args:
        feeder: The network, for its shape.
        impedance: R, X, G and B in ohms and siemens, of shape (4, branches, times or 1).
        source_v: The source's voltage at each time, line to line.
        load: The watts and vars that leave each transformer, of shape (2, transformers, times).
        start: The solution of a similar case, which saves sweeps.
    """
    branches = len(feeder.name)
    voltage = np.tile(source_v, (branches + 1, 1))  # The last row is the source, which is where parent -1 points.
    if start is not None:
        voltage[:-1] += start.voltage - start.sent_voltage[0]
    sent = np.empty((2, branches, len(source_v)))
    for _ in range(SWEEPS):
        power = np.zeros((2, branches + 1, len(source_v)))
        power[:, feeder.lines : -1] = load
        for branch in reversed(range(branches)):
            parent = feeder.parent[branch]
            p, q = power[:, branch]
            sent[:, branch] = sending_power(p, q, voltage[branch], voltage[parent], impedance[:, branch])
            power[:, parent] += sent[:, branch]
        before = voltage.copy()
        for branch, parent in enumerate(feeder.parent):
            (p, q), (r, x) = power[:, branch], impedance[:2, branch]
            missed = voltage[parent] - sending_voltage(p, q, voltage[branch], r, x)
            # Wild books or readings can ask for more than a branch can carry; the floor keeps the sweep finite.
            voltage[branch] = np.maximum(voltage[branch] + missed, 0.5 * source_v)
        if np.max(np.abs(voltage - before) / source_v) < TOLERANCE:
            break
    return Flow(voltage[:-1], voltage[feeder.parent], power[:, :-1], sent, power[:, -1])


def drop(p: Floats, q: Floats, u: Floats, r: Floats, x: Floats) -> tuple[Floats, Floats]:
    """The longitudinal and the transverse voltage drop of a branch, in volts (equations 4, 5, 7 and 8).

    ΔU = (PR + QX) / U and δU = (PX - QR) / U, where P, Q and U are those at the far end.
    """
    return (p * r + q * x) / u, (p * x - q * r) / u


def sending_voltage(p: Floats, q: Floats, u: Floats, r: Floats, x: Floats) -> Floats:
    """The voltage at the source's end of a branch, √((U + ΔU)² + δU²), in volts (equations 3 and 6)."""
    along, across = drop(p, q, u, r, x)
    return np.sqrt((u + along) ** 2 + across**2)


def sending_power(p: Floats, q: Floats, u: Floats, sent_u: Floats, impedance: Floats) -> tuple[Floats, Floats]:
    """The watts and vars that enter a branch whose shunt is at its source's end (equations 1 and 2).

    P₁ = P + R (P² + Q²) / U² + G U₁², and Q₁ = Q + X (P² + Q²) / U² + B U₁².

    Args:
        p: The watts that leave the far end.
        q: The vars that leave it.
        u: The voltage there.
        sent_u: The voltage U₁ at the source's end.
        impedance: R and X in ohms and G and B in siemens, along the first axis.
    """
    r, x, g, b = impedance
    current_squared, sent_squared = (p**2 + q**2) / u**2, sent_u**2
    return p + current_squared * r + sent_squared * g, q + current_squared * x + sent_squared * b


def mismatch(through_line: tuple[Floats, ...], through_transformer: tuple[Floats, ...]) -> Floats:
    """One bus's voltage worked out along two of its branches, each given as (p, q, u, r, x); zero if all is right.

    This is equation 9.
    """
    return sending_voltage(*through_line) - sending_voltage(*through_transformer)
