"""How evenly a transformer's phases are loaded."""

import numpy as np

from voltprint.data.arrays import TINY, Floats
from voltprint.data.circuit import Phasors


def unbalance(phase_va: Floats, phasors: Phasors, three_wire: bool) -> float:
    """The neutral's current over the sum of the phases', both as root mean squares: 0 if even, 1 if all is on one.

    With no neutral, three times the negative-sequence current takes its place, which gives 0.87 if all is on one pair.
    """
    current = phase_va[0] - 1j * phase_va[1]
    uneven = (phasors[:3].conj() if three_wire else phasors[:3]) @ current
    return float(np.sqrt(np.mean(np.abs(uneven) ** 2) / (np.mean(np.abs(current).sum(axis=0) ** 2) + TINY)))
