"""Which channels have enough readings to be compared with others."""

import numpy as np

from voltprint.data.arrays import Bools, Texts, by_meter, tally
from voltprint.data.errors import InputError
from voltprint.data.readings import Readings

FEWEST_READINGS = 8
NO_OVERLAP = "Its readings do not overlap in time with any other meter's, so its clock may be wrong."


def why_unusable(readings: Readings, head: Bools, name: str) -> Texts:
    """For each channel, a sentence on why it cannot be used, or a blank. Refuses readings that allow no comparison."""
    voiceless = tally(~np.isnan(readings.voltage), 1) == 0
    if readings.p_kw is None or not voiceless.any():
        return _why_no_voltage(readings, head, name)
    read = tally(~np.isnan(readings.p_kw), 1) >= FEWEST_READINGS
    varying = read & (np.fmax.reduce(readings.p_kw, axis=1) > np.fmin.reduce(readings.p_kw, axis=1))
    if not (varying & head).any():
        if voiceless[~head].all():
            raise InputError(
                f"{name}: no customer has a voltage, and energy alone needs the energy of meters with the role head; "
                "if a column holds the voltage, name it with --column TITLE=voltage"
            )
        reason = _why_no_voltage(readings, head, name)
        return np.where(voiceless & varying, "It has no voltage, and no head has energy to compare with.", reason)
    reason = np.where(read, "", f"Fewer than {FEWEST_READINGS} readings of voltage or of power.")
    try:
        return np.where(voiceless, reason, _why_no_voltage(readings, head, name)).astype(object)
    except InputError:
        if not (voiceless & varying & ~head).any():
            raise
        return reason.astype(object)


def _why_no_voltage(readings: Readings, head: Bools, name: str) -> Texts:
    live = readings.voltage > 0
    reason = np.full(len(live), "", object)
    voltage = np.where(live, readings.voltage, np.nan)
    reason[np.fmax.reduce(voltage, axis=1) == np.fmin.reduce(voltage, axis=1)] = "The voltage never changes."
    reason[tally(live, 1) < FEWEST_READINGS] = f"Fewer than {FEWEST_READINGS} voltage readings above zero."
    varying = reason == ""
    if not varying[~head].any():
        raise InputError(f"{name}: no customer has {FEWEST_READINGS} or more voltage readings above zero that vary")

    live &= varying[:, None]
    meters_live = by_meter(np.logical_or, live, readings.meter)
    if meters_live.any(axis=1).sum() < 2:
        raise InputError(f"{name}: only one meter has usable voltage readings, so there is nothing to compare it with")
    shared = tally(live & (tally(meters_live, 0) > 1), 1) >= FEWEST_READINGS
    if not shared[~head].any():
        raise InputError(
            f"{name}: the meters' readings never overlap in time, or at fewer than {FEWEST_READINGS} timestamps"
        )
    heads, customers = tally(live[head], 0) > 0, tally(live[~head], 0) > 0
    if heads.any() and not (heads & customers).any():
        raise InputError(
            f"{name}: the head meters' readings ({_period(readings, heads)}) never overlap in time "
            f"with the customers' ({_period(readings, customers)})"
        )
    reason[varying & ~shared] = NO_OVERLAP
    return reason


def _period(readings: Readings, when: Bools) -> str:
    return f"{readings.times[when][0]} to {readings.times[when][-1]}"
