"""Find the transformers whose customers' voltages are whole steps from the model's."""

import numpy as np
from scipy.special import softmax

from voltprint.correction.changes import Change
from voltprint.correction.residuals import GAIN, Residuals
from voltprint.model.multiphase import Edit, Kind, Property
from voltprint.numerics.arrays import median

OFF_TAP, WORTH = 0.15, 5
"""The usual share of taps that are not as booked, and how many of this model's other transformers that counts as."""
FREEDOM = 5
"""The degrees of freedom of one meter's error."""
LEVEL_ERROR = 0.002
"""The standard deviation of a whole transformer's level in the model, from the impedances on the way to it."""


def find_taps(now: Residuals) -> list[Change]:
    """The likeliest position of each tap that is not where the model has it.

    The median gain of a transformer's meters is off by the tap's error, by the model's own, and by the meters' errors
    over the root of their number. Those errors are taken as Student's t, so that one faulty meter cannot be sure of a
    tap.
    """
    found = []
    for name in sorted({*now.area[now.heard]} - {"", *now.tree.substations, *now.observed.upstream}):
        element, own = now.model.elements[name], now.heard & (now.area == name)
        if (plate := element.plate) and plate.tap_step > 0 and element.kind == Kind.TRANSFORMER:
            found.append((element, plate, float(median(now.offset[own], 0)), len({*now.observed.channels.meter[own]})))
    # An error in the meter that gives the MV level shifts every transformer by the same part of a step.
    turns = np.array([level / plate.tap_step for _, plate, level, _ in found])
    shared = (
        np.angle(np.exp(2j * np.pi * turns).sum() + 1)
        / (2 * np.pi)
        * np.median([one[1].tap_step for one in found] or 0)
    )
    changes, off = [], np.sum(np.abs(turns - shared / np.array([one[1].tap_step for one in found])) > 0.5)
    off = (max(off - 1, 0) + OFF_TAP * WORTH) / (len(found) - 1 + WORTH)
    for element, plate, level, meters in found:
        low, high = ((np.array(plate.tap_range) - plate.tap) / plate.tap_step).round(3)
        steps = np.union1d(np.arange(np.ceil(low), np.floor(high) + 1), [0])
        taps = plate.tap + steps * plate.tap_step
        on_hv = plate.rated_v[plate.tap_winding] == max(plate.rated_v)
        expected = (plate.tap / taps if on_hv else taps / plate.tap) - 1
        error = np.hypot(LEVEL_ERROR, 1.2 * GAIN / np.sqrt(meters))
        prior = np.where(steps == 0, 1 - off, off / max(len(steps) - 1, 1))
        squares, freedom = ((level - shared - expected) / error) ** 2, FREEDOM + meters
        chance = softmax(np.log(prior) - (freedom + 1) / 2 * np.log1p(squares / freedom))
        if steps[best := chance.argmax()]:
            edit, near = (
                Edit(element.name, Property.TAP, round(float(taps[best]), 6)),
                np.abs(expected - expected[best]) < 2 * error,
            )
            evidence = f"Its {meters:,} meters read {level - shared:+.1%} from the model's voltage."
            evidence = evidence.replace("Its 1 meters read", "Its one meter reads")
            # A level that lies between two positions, or beyond the last, is something other than a tap.
            fits = abs(level - shared - expected[best]) < 4 * error
            changes.append(Change((edit,), float(chance[near].sum()) / (1 if fits else 2), abs(level), evidence))
    return changes
