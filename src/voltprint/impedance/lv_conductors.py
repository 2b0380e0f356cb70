"""The impedance matrix of an LV line, with the neutral folded in.

Against the neutral, the phases of a segment fall by Z I, where Zᵢⱼ = zᵢⱼ - zᵢₙ - zₙⱼ + zₙₙ for the conductors' own and
mutual impedances z. Entry Zᵢᵢ is the loop of phase i, and the other entries are what the phases share.

With four like conductors at equal distances, every phase has the same loop and shares half of it. Real lines differ:

- A thin neutral raises the shared resistance, and a neutral that is earthed along its way lowers it.
- Reactance grows with the logarithm of the spacing, so on a crossarm or in a four-core cable each phase has a loop
  reactance of its own, and so has each pair a mutual one.

Z is symmetric, so it is written as a sum of the eight ``PATTERNS``, each with a weight in ohms.
"""

from dataclasses import astuple, dataclass, field

import numpy as np

from voltprint.model.network import ACROSS, Circuit, Phasors
from voltprint.numerics.arrays import Floats

_MUTUAL = 1 - np.eye(3)
_CONTRASTS = np.array([[1, 0, -1], [1, -2, 1]]) / np.sqrt([[1], [3]])
PATTERNS = np.array(
    [
        *(part * (np.eye(3) + _MUTUAL / 2) for part in (1, 1j)),
        *(part * _MUTUAL for part in (1, 1j)),
        *(1j * (np.diag(contrast) + _MUTUAL * (contrast[:, None] + contrast)) for contrast in _CONTRASTS),
        *(1j * np.diag(contrast) for contrast in _CONTRASTS),
    ]
)
"""The mean loop's R and X; the shared R and X beyond half of those; two ways in which the phases' reactances differ as
they do in a four-core cable; and two more in which only their loops do. The last six are departures from an even line.
"""
DEPARTURES = len(PATTERNS) - 2
SCALED_BY = np.array([0, 1, 1, 1, 1, 1])
"""Whether each departure grows with the segment's R (0) or its X (1)."""


@dataclass(frozen=True)
class UnequalCircuit(Circuit):
    """A circuit whose phases differ. Its ``loop_ohm`` is their mean."""

    geometry: Floats = field(default_factory=lambda: np.zeros(DEPARTURES - 2))
    """The last four departures that all its mains have, for each ohm of their X."""
    own_ohm: Floats | None = None
    """Each segment's further departures, of shape (``DEPARTURES``, segments). None while the tree may change."""


def departure_scale(circuit: Circuit) -> Floats:
    """The ohms of each departure in each segment, for a unit of that departure in the whole circuit.

    A segment that ends at a meter is a service cable, whose geometry is not that of the mains.
    """
    scale = circuit.loop_ohm[SCALED_BY]
    scale[2:, circuit.end] = 0
    return scale


def pattern_ohm(circuit: Circuit) -> Floats:
    """The weight of each of the ``PATTERNS`` in each segment."""
    unequal = circuit if isinstance(circuit, UnequalCircuit) else UnequalCircuit(*astuple(circuit))
    departures = np.r_[circuit.neutral_share - 0.5, unequal.geometry][:, None] * departure_scale(circuit)
    return np.vstack([circuit.loop_ohm, departures if unequal.own_ohm is None else departures + unequal.own_ohm])


def matrices_ohm(circuit: Circuit) -> Phasors:
    """Each segment's Z, of shape (segments, 3, 3)."""
    return np.tensordot(pattern_ohm(circuit).T, PATTERNS, 1).astype(np.complex64)


def loop_of_patterns() -> Phasors:
    """Each connection's loop impedance aᵀ Z a for an ohm of each pattern, where a is its row of ``ACROSS``."""
    return np.einsum("ci,kij,cj->ck", ACROSS, PATTERNS, ACROSS)
