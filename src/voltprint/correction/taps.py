"""Find the transformers whose customers' voltages are whole steps from the model's."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from voltprint.correction.changes import Change
from voltprint.correction.residuals import GAIN, LEVEL, Residuals
from voltprint.model.multiphase import Edit, Kind, Nameplate, Property
from voltprint.numerics.arrays import Texts, median

OFF_TAP, WORTH = 0.15, 5
"""The usual share of taps that are not as booked, and how many of this model's other transformers that counts as."""
FREEDOM = 5
"""The degrees of freedom of one meter's error."""
LEVEL_ERROR = 0.002
"""The standard deviation of a whole transformer's level in the model, from the impedances on the way to it."""


class _Tap(NamedTuple):
    name: str
    plate: Nameplate
    level: float
    """The median gain of its meters, less one."""
    meters: int


def find_taps(now: Residuals) -> list[Change]:
    """The likeliest position of each tap that is not where the model has it.

    The median gain of a transformer's meters is off by the tap's error, by the model's own, and by the meters' errors
    over the root of their number. Those errors are taken as Student's t, so that one faulty meter cannot be sure of a
    tap. Where no meter reads the MV level, it may be off by whole steps, and all the taps below it with it.
    """
    channels, zones, measured = now.observed.channels, defaultdict(list), set()
    setter = np.array([_level_setter(now, terminal.bus) for terminal in channels.terminals(now.model)], object)
    for name in sorted({*now.area[now.heard]}):
        own = now.heard & (now.area == name)
        if not now.tree.is_lv(name):
            measured |= {*setter[own]}
        elif (plate := now.model.elements[name].plate) and plate.tap_step > 0 and name not in now.observed.upstream:
            tap = _Tap(name, plate, float(median(now.offset[own], 0)), len({*channels.meter[own]}))
            zones[setter[own][0]].append(tap)
    changes = [change for zone, taps in zones.items() for change in _in_zone(taps, zone in measured)]
    return [*changes, *_at_substations(now, setter)]


def _at_substations(now: Residuals, setter: Texts) -> Iterator[Change]:
    """A substation's tap looks like another supply voltage, so it is sure only if a meter reads the level above it."""
    level = now.patterns @ now.level + now.offset
    for bus, element in now.tree.feeding.items():
        plate, below = element.plate, now.heard & (setter == element.name)
        if element.kind == Kind.TRANSFORMER and plate and plate.tap_step > 0 and below.any():
            above = now.heard & (setter == _level_setter(now, now.tree.parent[bus]))
            gap = float(median(level[below], 0) - (median(level[above], 0) if above.any() else 0))
            evidence = f"The meters below it read {gap:+.1%} from the model's voltage."
            evidence += " No meter reads the voltage above it, which may be the cause." * (not above.any())
            for change in _in_zone([_Tap(element.name, plate, gap, 1)], True):
                confidence = change.confidence / (1 if above.any() else 2)
                if element.name not in now.observed.upstream:
                    yield replace(change, confidence=confidence, evidence=evidence)


def _level_setter(now: Residuals, bus: str) -> str:
    """The nearest source, regulator or substation above a bus."""
    elements = (now.tree.feeding[own] for own in now.tree.above(bus))
    return next(
        (one.name for one in elements if one.kind in (Kind.SOURCE, Kind.REGULATOR) or one.name in now.tree.substations),
        "",
    )


def _in_zone(taps: list[_Tap], measured: bool) -> Iterator[Change]:
    # An error in the MV level shifts every transformer by the same part of a step.
    levels, step = np.array([[tap.level, tap.plate.tap_step] for tap in taps]).T
    shared = np.angle(np.exp(2j * np.pi * levels / step).sum() + 1) / (2 * np.pi) * np.median(step)
    shifts = np.median(step) * (np.zeros(1) if measured else np.arange(-2, 3))
    fewest = np.sum(np.abs(levels - shared - shifts[:, None]) > step / 2, axis=1).min()
    off = (max(fewest - 1, 0) + OFF_TAP * WORTH) / (len(taps) - 1 + WORTH)
    judged = []
    for _, plate, level, meters in taps:
        low, high = ((np.array(plate.tap_range) - plate.tap) / plate.tap_step).round(3)
        steps = np.union1d(np.arange(np.ceil(low), np.floor(high) + 1), [0])
        ratios = 1 + steps * plate.tap_step / plate.tap
        expected = (1 / ratios if plate.rated_v[plate.tap_winding] == max(plate.rated_v) else ratios) - 1
        error, freedom = np.hypot(LEVEL_ERROR, 1.2 * GAIN / np.sqrt(meters)), FREEDOM + meters
        squares = ((level - shared - shifts[:, None] - expected) / error) ** 2
        prior = np.where(steps == 0, 1 - off, off / max(len(steps) - 1, 1))
        judged.append((steps, expected, error, np.log(prior) - (freedom + 1) / 2 * np.log1p(squares / freedom)))
    weight = softmax(sum(logsumexp(one[-1], axis=1) for one in judged) - (shifts / LEVEL) ** 2 / 2)
    for (name, plate, level, meters), (steps, expected, error, scores) in zip(taps, judged, strict=True):
        chance, gap = weight @ softmax(scores, axis=1), level - shared - shifts[weight.argmax()]
        if steps[best := chance.argmax()]:
            edit = Edit(name, Property.TAP, round(float(plate.tap + steps[best] * plate.tap_step), 6))
            who = "Its one meter reads" if meters == 1 else f"Its {meters:,} meters read"
            # A level that lies between two positions, or beyond the last, is something other than a tap.
            confidence = chance[np.abs(expected - expected[best]) < 2 * error].sum()
            confidence /= 1 if abs(gap - expected[best]) < 4 * error else 2
            yield Change((edit,), float(confidence), abs(gap), f"{who} {gap:+.1%} from the model's voltage.")
