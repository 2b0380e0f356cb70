"""The node equations of a balanced three-phase branch, and their solution over a whole feeder."""

from dataclasses import dataclass

import numpy as np

from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Floats

# The node equations of a balanced three-phase branch, numbered as in the parameter-identification paper.
#
# Voltages are line to line in volts, powers are three-phase totals in watts and vars, and impedances are for one phase,
# seen from the HV side. Every argument broadcasts, so one call serves all branches and all times. A line is a branch
# whose G and B are zero. Equations 6 to 8 for a line are then equations 3 to 5.


def drop(p: Floats, q: Floats, u: Floats, r: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Longitudinal and transverse drop, from the far end's power and voltage (equations 4, 5, 7 and 8)."""
    return (p * r + q * x) / u, (p * x - q * r) / u


def sending_voltage(p: Floats, q: Floats, u: Floats, r: Floats, x: Floats) -> Floats:
    """The voltage at the source's end of a branch (equations 3 and 6)."""
    along, across = drop(p, q, u, r, x)
    return np.sqrt((u + along) ** 2 + across**2)


def sending_power(p: Floats, q: Floats, u: Floats, sent_u: Floats, impedance: Floats) -> tuple[Floats, Floats]:
    """The power that enters a branch whose shunt is at its source's end (equations 1 and 2).

    `impedance` holds R, X, G and B along its first axis.
    """
    r, x, g, b = impedance
    current_squared, sent_squared = (p**2 + q**2) / u**2, sent_u**2
    return p + current_squared * r + sent_squared * g, q + current_squared * x + sent_squared * b


def mismatch(through_line: tuple[Floats, ...], through_transformer: tuple[Floats, ...]) -> Floats:
    """One bus's voltage worked out along two of its branches, each given as (p, q, u, r, x); zero if all is right.

    This is equation 9.
    """
    return sending_voltage(*through_line) - sending_voltage(*through_transformer)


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
    """Sweep powers up the tree and voltages down it.

    `impedance` is (4, branches, times or 1), and `load` is what leaves each transformer: (2, transformers, times).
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
