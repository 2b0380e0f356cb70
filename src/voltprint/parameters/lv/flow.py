"""Currents and voltages in a circuit of up to three phases and a neutral."""

from dataclasses import dataclass

import numpy as np

from voltprint.data.arrays import Floats, Ints
from voltprint.data.circuit import ACROSS, PAIRED, Circuit, Phasors


@dataclass(frozen=True)
class Flow:
    current: Phasors
    """In each phase of each segment: (3, segments, times)."""
    voltage: Phasors
    """Across each channel: (channels, times)."""


def directions(phasors: Phasors) -> Phasors:
    """The connections' voltages at the transformer, of length one."""
    return phasors / np.abs(phasors)


def coupling(neutral_share: float) -> Floats:
    """The drop across each connection for an ampere through each, in a segment whose loop has one ohm."""
    return (1 - neutral_share) * ACROSS @ ACROSS.T + neutral_share * np.outer(~PAIRED, ~PAIRED)


def solve(
    circuit: Circuit, drawn: Ints, source_v: Floats, power_va: Floats, sweeps: int = 3, read: Ints | None = None
) -> Flow:
    """Sweep currents up and voltages down. `source_v` is (connections, times) and `power_va` is (2, channels, times).

    Each channel's power is `drawn` through a connection, and its voltage is given across that or the one in `read`.
    """
    source = (directions(circuit.phasors)[: len(source_v), None] * source_v).astype(np.complex64)
    power = (power_va[0] + 1j * power_va[1]).astype(np.complex64)
    above = circuit.path[circuit.end].astype(np.float32)
    r, x = circuit.loop_ohm
    neutral = (circuit.neutral_share[0] * r + 1j * circuit.neutral_share[1] * x).astype(np.complex64)[:, None]
    conductor = (r + 1j * x).astype(np.complex64)[:, None] - neutral
    voltage = source[drawn]
    for sweep in range(sweeps):
        own = np.conj(power / voltage)
        current = np.stack([_times(above[on != 0].T * on[on != 0], own[on != 0]) for on in ACROSS[drawn].T])
        drop = conductor * current + neutral * current.sum(axis=0)
        across = read if read is not None and sweep == sweeps - 1 else drawn
        voltage = source[across]
        for on, fall in zip(ACROSS[across].T, drop, strict=True):
            voltage[on != 0] -= _times(above[on != 0] * on[on != 0, None], fall)
    return Flow(current, voltage)


def _times(real: Floats, phasors: Phasors) -> Phasors:
    """A real matrix times a complex one, without making the first complex."""
    return (real @ np.ascontiguousarray(phasors).view(np.float32)).view(np.complex64)


def felt(circuit: Circuit, flow: Flow, connection: int) -> tuple[Floats, Floats]:
    """The drop across a connection for one ohm of R and of X in each segment's loop.

    It is the first of these, which its own phases' currents make, plus the neutral's share of the second.
    """
    back = directions(circuit.phasors)[connection].conj()
    own = back * sum(sign * current for sign, current in zip(ACROSS[connection], flow.current, strict=True) if sign)
    others = -own if PAIRED[connection] else back * flow.current.sum(axis=0) - own
    return np.stack([own.real, -own.imag]), np.stack([others.real, -others.imag])


def losses_w(circuit: Circuit, flow: Flow) -> Floats:
    """In all phases and the neutral, at each time."""
    share = circuit.neutral_share[0]
    squared = (1 - share) * np.sum(np.abs(flow.current) ** 2, axis=0) + share * np.abs(flow.current.sum(axis=0)) ** 2
    return circuit.loop_ohm[0] @ squared
