"""The three-phase, two-winding transformer that is nearest to one of any kind, found from its admittance."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from voltprint.model.multiphase import Element
from voltprint.model.network import Phasors
from voltprint.model.phasing import Phasing, is_centre_tapped, is_line_regulator, leading
from voltprint.model.sequences import SEQUENCES

SAME_TAP = 5e-4
"""The magnetising current moves the no-load ratio by less than this, so a ratio this near the booked tap's is that."""
OPEN = 0.03
"""A zero-sequence admittance below this share of the positive-sequence one stands for no path."""
LEAST_CORE = 1e-5
"""A no-load current below this, per unit, is only there to keep a winding from floating."""


class Bank(NamedTuple):
    """A transformer's equivalent."""

    values: dict[str, Any]
    """Its row of ``Network.transformers``, with the buses by name."""
    phases: set[int]
    """The phases for which it stands."""
    exact_group: bool
    """Whether Dyn or YNyn has the real one's phase shift and earthing."""


class _Group(NamedTuple):
    stars: bool
    shift_deg: float
    zero_ohm: complex
    exact: bool = True


def bank_for(unit: Element, second: int, phasing: Phasing) -> Bank:
    """The equivalent from the winding that is fed to a `second` one, or to both halves of a centre-tapped secondary.

    The positive-sequence admittances y between the two give the ratio |y₂₂ / y₂₁|, the ohms 1 / y₂₂ on the secondary,
    and the no-load admittance y₁₁ - y₁₂ y₂₁ / y₂₂. A single-phase unit becomes three such, in YNyn0 if it is fed from
    one phase and in Dyn11 if from two.
    """
    plate, first = unit.plate, phasing.fed_at[unit.name]
    assert plate is not None
    centred, phases = is_centre_tapped(unit) and first == 0, set(phasing.live(unit.terminals[first]).values())
    y = _two_port(_by_winding(unit, 1), first, second, centred)
    rated_v = np.array([plate.rated_v[first], sum(plate.rated_v[1:]) if centred else plate.rated_v[second]])
    if plate.phases == 1:
        paired, regulates = len(phases) > 1, is_line_regulator(unit)
        line_v = rated_v * np.where([paired, paired and regulates], 1, sqrt(3))
        group = _Group(regulates or not paired, 330.0 * (paired and not regulates), 1 / y[1, 1])
        phases, core_share = {leading(phases)}, (rated_v[0] / line_v[0]) ** 2
    else:
        line_v, group, core_share = rated_v, _group(unit, first, second, y, phasing), plate.phases / 3
    turns = abs(y[1, 1] / y[1, 0]) * rated_v[1] / rated_v[0]
    booked = {first: plate.tap, second: 1 / plate.tap}.get(plate.tap_winding, 1.0)
    turns = booked if abs(turns / booked - 1) < SAME_TAP else turns
    core = (y[0, 0] - y[0, 1] * y[1, 0] / y[1, 1]) * turns**2 * core_share / (1 if centred else len(unit.terminals) - 1)
    core *= abs(core) * line_v[0] ** 2 > LEAST_CORE * 1e3 * plate.kva
    ohm, zero_ohm = np.array([1 / y[1, 1], group.zero_ohm]) * (line_v[0] / line_v[1]) ** 2
    values = {
        **{"hv_bus": unit.terminals[first].bus, "lv_bus": unit.terminals[second].bus},
        **{"kva": plate.kva * 3 / plate.phases, "hv_v": line_v[0], "lv_v": line_v[1]},
        **{"tap_percent": round(100 * (turns - 1), 10), "tap_step_percent": round(100 * plate.tap_step, 10)},
        **{"r_ohm": max(ohm.real, 0.0), "x_ohm": ohm.imag, "r0_ohm": max(zero_ohm.real, 0.0), "x0_ohm": zero_ohm.imag},
        **{"g_siemens": max(core.real, 0.0), "b_siemens": max(-core.imag, 0.0)},
        **{"vector_group": "YNyn" if group.stars else "Dyn", "shift_deg": group.shift_deg},
    }
    return Bank(values, phases, group.exact)


def _group(unit: Element, first: int, second: int, y: Phasors, phasing: Phasing) -> _Group:
    """YNyn if the zero sequence passes through, and else Dyn. Only Dyn shifts by an odd number of times 30°."""
    assert unit.plate is not None
    near, y0 = unit.terminals[first], _two_port(_by_winding(unit, 0), first, second, False)
    floats = len(near.conductors) > unit.plate.phases and not phasing.is_earthed(near, unit.plate.phases)
    stars, earthed = abs(y0[1, 0]) > OPEN * abs(y[1, 0]) and not floats, abs(y0[1, 1]) > OPEN * abs(y[1, 1])
    clock = round(-np.angle(-y[1, 0] / y[1, 1], deg=True) / 30) % 12
    possible = bool(clock % 2) != stars
    shift_deg = 30.0 * clock if possible else 330.0 * (not stars)
    return _Group(bool(stars), shift_deg, 1 / (y0 if earthed else y)[1, 1], bool(possible and earthed))


def _by_winding(unit: Element, sequence: int) -> Phasors:
    """A transformer's admittance between its windings, for one phase and in one sequence."""
    assert unit.plate is not None
    phases, starts = unit.plate.phases, np.cumsum([0, *(len(end.conductors) for end in unit.terminals)])
    pattern = np.zeros((starts[-1], len(unit.terminals)), complex)
    volts = np.array([0.5, -0.5]) if phases == 1 else SEQUENCES[:phases, sequence]
    for winding, start in enumerate(starts[:-1]):
        pattern[start : start + len(volts), winding] = volts
    return pattern.conj().T @ unit.admittance @ pattern / phases


def _two_port(siemens: Phasors, first: int, second: int, centred: bool) -> Phasors:
    """The admittance between two windings with any others open, or between a primary and both halves of a secondary."""
    if centred:
        halves = np.array([[1, 0], [0, 0.5], [0, 0.5]])
        return halves.T @ siemens @ halves
    kept, rest = [first, second], [other for other in range(len(siemens)) if other not in (first, second)]
    through_rest = np.linalg.pinv(siemens[np.ix_(rest, rest)]) @ siemens[np.ix_(rest, kept)]
    return siemens[np.ix_(kept, kept)] - siemens[np.ix_(kept, rest)] @ through_rest
