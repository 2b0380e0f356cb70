"""The node equations of a balanced three-phase branch (section 2.1 of the paper).

A line is a branch whose G and B are zero, so equations 6 to 8 for a line are equations 3 to 5.

Voltages u are line to line in volts. Powers p and q are three-phase totals in watts and vars. Impedances r and x are in
ohms for one phase, seen from the HV side. Every argument broadcasts, so one call serves many values and all times.
"""

from collections.abc import Iterable

import numpy as np

from voltprint.numerics.arrays import Floats


def drop(p: Floats, q: Floats, u: Floats, r: Floats, x: Floats) -> tuple[Floats, Floats]:
    """The longitudinal and the transverse voltage drop of a branch, in volts (equations 4, 5, 7 and 8).

    ΔU = (PR + QX) / U and δU = (PX - QR) / U, where P, Q and U are those at the far end.
    """
    active, reactive = p / u, q / u
    return active * r + reactive * x, active * x - reactive * r


def sending_voltage(p: Floats, q: Floats, u: Floats, r: Floats, x: Floats) -> Floats:
    """The voltage at the source's end of a branch, √((U + ΔU)² + δU²), in volts (equations 3 and 6)."""
    along, across = drop(p, q, u, r, x)
    return np.sqrt((u + along) ** 2 + across**2)


def sending_power(
    p: Floats, q: Floats, u: Floats, sent_u: Floats, impedance: Iterable[Floats]
) -> tuple[Floats, Floats]:
    """The watts and vars that enter a branch whose shunt is at its source's end (equations 1 and 2).

    P₁ = P + R (P² + Q²) / U² + G U₁², and Q₁ = Q + X (P² + Q²) / U² + B U₁².

    Args:
        p: The watts that leave the far end.
        q: The vars that leave it.
        u: The voltage there.
        sent_u: The voltage U₁ at the source's end.
        impedance: R and X in ohms, and G and B in siemens.
    """
    r, x, g, b = impedance
    current_squared, sent_squared = (p**2 + q**2) / u**2, sent_u**2
    return p + current_squared * r + sent_squared * g, q + current_squared * x + sent_squared * b


def mismatch(through_line: tuple[Floats, ...], through_transformer: tuple[Floats, ...]) -> Floats:
    """One bus's voltage worked out along two of its branches, each given as (p, q, u, r, x); zero if all is right.

    This is equation 9, in volts.
    """
    return sending_voltage(*through_line) - sending_voltage(*through_transformer)
