"""Which leg of a split-phase supply each 120 V meter is on."""

import numpy as np

from voltprint.data.arrays import Bools, Floats, Ints, mean_or_zero, unit
from voltprint.data.circuit import BETWEEN_LEGS, LEGS


def legs(voltage_v: Floats, on_leg: Bools) -> Ints:
    """Each channel's connection. The neutral's shift lifts one leg as it lowers the other, which sets them apart.

    The first 120 V channel is said to be on the first leg.
    """
    connection = np.full(len(on_leg), BETWEEN_LEGS)
    if on_leg.any():
        change = np.diff(voltage_v * (1 + on_leg[:, None]))
        shared = mean_or_zero(change if on_leg.all() else change[~on_leg], 0)
        shift = unit(np.nan_to_num(change[on_leg] - shared))
        side = np.linalg.eigh(shift @ shift.T)[1][:, -1] > 0
        connection[on_leg] = np.where(side == side[0], *LEGS)
    return connection
