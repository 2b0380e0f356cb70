"""The power flow below one transformer, and the loads and source voltages that go into it.

A connection is the pair of conductors that a channel is across: a phase and neutral, or two phases. They are numbered
as the rows of ``ACROSS``.
"""

from dataclasses import dataclass, replace

import numpy as np

from voltprint.impedance.loads import bridged
from voltprint.impedance.lv_conductors import matrices_ohm
from voltprint.model.network import ACROSS, BETWEEN_LEGS, LEGS, PAIRED, Area, Circuit, Phasors, phasors
from voltprint.numerics.arrays import Bools, Floats, Ints, mean_or_zero, median, unit
from voltprint.numerics.common_mode import common_mode, leading_eigenvectors

CLOSURE = 2 - 3 * np.eye(3)
"""Where three phasors add up to zero, this takes their squared lengths to those of their differences."""


@dataclass(frozen=True)
class Flow:
    """The currents in amperes and the voltages in volts below one transformer, as phasors."""

    current: Phasors
    """In each phase of each segment: (3, segments, times)."""
    voltage: Phasors
    """Across each channel: (channels, times)."""


@dataclass(frozen=True)
class Demand:
    """The loads and source voltages of one transformer, ready for a power flow."""

    power_va: Floats
    """(2, channels, times), with gaps interpolated, and zero where a meter reports none."""
    source_v: Floats
    """(connections, times): the head's voltage, or else the highest that the customers suggest."""
    headed: Bools
    """Which connections have a head's voltage."""
    unread: Bools
    """(connections, times): the gaps in that voltage."""
    following: Bools
    """Which have one that only follows from the others'. Their channels tell of their own segments, and no more."""
    usable: Bools
    """The times at which nearly all the load is known."""
    reactive: bool
    lead_error: float = 0
    """Where the loads are those expected at the instant of a snapshot, the standard error of its lead."""

    @property
    def snapshots(self) -> bool:
        """Whether some voltages are snapshots."""
        return self.lead_error > 0


def lv_power_flow(
    circuit: Circuit, drawn: Ints, source_v: Floats, power_va: Floats, sweeps: int = 3, read: Ints | None = None
) -> Flow:
    """Solve an unbalanced radial network by backward and forward sweeps: currents up, then voltages down.

    Each load draws I = conj(S / V). In a segment, the phases fall against the neutral by Z I, with the matrix Z of
    ``lv_conductors``.

    Args:
        circuit: The tree and its impedances in ohms.
        drawn: The connection through which each channel draws its power.
        source_v: The volts across each connection at the transformer, of shape (connections, times).
        power_va: The watts and vars of each channel, of shape (2, channels, times).
        sweeps: How many sweeps to make.
        read: The connection across which each channel's voltage is wanted, if that is not `drawn`.
    """
    source = (directions(circuit.phasors)[: len(source_v), None] * source_v).astype(np.complex64)
    power = (power_va[0] + 1j * power_va[1]).astype(np.complex64)
    above = circuit.path[circuit.end].astype(np.float32)
    matrices, voltage = matrices_ohm(circuit), source[drawn]
    current, drop = (np.empty((3, len(matrices), source.shape[1]), np.complex64) for _ in range(2))
    for sweep in range(sweeps):
        own = np.conj(power / voltage)
        for phase, on in enumerate(ACROSS[drawn].T):
            current[phase] = _times(above[on != 0].T * on[on != 0], own[on != 0])
        np.matmul(matrices, current.swapaxes(0, 1), out=drop.swapaxes(0, 1))
        across = read if read is not None and sweep == sweeps - 1 else drawn
        voltage = source[across]
        for on, fall in zip(ACROSS[across].T, drop, strict=True):
            voltage[on != 0] -= _times(above[on != 0] * on[on != 0, None], fall)
    return Flow(current, voltage)


def drops_v(circuit: Circuit, flow: Flow, connection: int, matrices: Phasors) -> Floats:
    """The fall of a connection's voltage along each segment, Re(u* aᵀ Z I), of shape (segments, times).

    Args:
        circuit: For the connection's direction u. Its row of ``ACROSS`` is a.
        flow: For the currents I.
        connection: Its number.
        matrices: Z in ohms, for each segment or one for all.
    """
    weight = (directions(circuit.phasors)[connection].conj() * ACROSS[connection] @ matrices).astype(np.complex64)
    return (weight[..., None, :] @ flow.current.swapaxes(0, 1))[:, 0].real


def losses_w(circuit: Circuit, flow: Flow) -> Floats:
    """The watts lost in the cables at each time: Σ Rₚ (|I₁|² + |I₂|² + |I₃|²) + Rₙ |I₁ + I₂ + I₃|²."""
    loop, neutral = matrices_ohm(circuit)[:, 0, :2].real.T
    return (loop - neutral) @ np.sum(np.abs(flow.current) ** 2, axis=0) + neutral @ np.abs(
        flow.current.sum(axis=0)
    ) ** 2


def coupling(neutral_share: float) -> Floats:
    """The drop across each connection for an ampere through each, in a segment whose loop has one ohm."""
    return (1 - neutral_share) * ACROSS @ ACROSS.T + neutral_share * np.outer(~PAIRED, ~PAIRED)


def directions(phasors: Phasors) -> Phasors:
    """The connections' voltages at the transformer, of length one."""
    return phasors / np.abs(phasors)


def demand(area: Area) -> Demand:
    """Fill the gaps in an area's loads and source voltages, and find the times that are complete enough to fit."""
    known = ~np.isnan(area.power_va)
    power = np.nan_to_num(area.power_va)
    for row in map(tuple, np.argwhere(known.any(axis=2) & ~known.all(axis=2))):
        power[row] = bridged(area.power_va[row])[0]
    # A gap leaves a meter's load uncertain by about its usual step from one reading to the next.
    doubt = np.mean(np.diff(power[0]) ** 2, axis=1)
    usable = (doubt @ ~known[0] <= 0.05 * doubt.sum()) & ~np.isnan(area.voltage_v).all(axis=0)
    if usable.mean() < 0.5:
        usable = ~np.isnan(area.voltage_v).all(axis=0)
    reactive = bool(known[1].any(axis=1).mean() > 0.5)
    return Demand(power, first_source(area), headed(area), unread(area), following(area), usable, reactive)


def during(area: Area, load: Demand, times: Bools) -> tuple[Area, Demand]:
    """The area and its loads at the chosen times."""
    series = {name: getattr(load, name).compress(times, -1) for name in ("power_va", "source_v", "unread", "usable")}
    return area_during(area, times), replace(load, **series)


def area_during(area: Area, times: Bools) -> Area:
    """The area's readings at the chosen times."""
    series = ("voltage_v", "power_va", "head_v", "head_va")
    return replace(area, **{name: getattr(area, name).compress(times, axis=-1) for name in series})


def _times(real: Floats, phasors: Phasors) -> Phasors:
    """A real matrix times a complex one, without making the first complex."""
    return (real @ np.ascontiguousarray(phasors).view(np.float32)).view(np.complex64)


def headed(area: Area) -> Bools:
    """The connections whose voltage the head gives. A head's three voltages to neutral give those between phases too.

    The reverse does not hold, as the transformer's zero-sequence drop is in no voltage between phases.
    """
    read = _read(area)
    return read | (PAIRED & read[~PAIRED].all())


def unread(area: Area) -> Bools:
    """When each connection that the head gives lacks a reading."""
    gaps, read = np.isnan(area.head_v), _read(area)
    return np.where(read[:, None], gaps, gaps[read].any(axis=0))


def following(area: Area) -> Bools:
    """The connections whose voltage at the top is not measured, but follows roughly from that of the others.

    These are the legs of a split-phase supply, and a few pairs among many channels to neutral with no head.
    """
    count, known = np.bincount(area.phase[area.heard], minlength=len(PAIRED)), headed(area)
    if area.split_phase:
        return np.isin(np.arange(len(PAIRED)), LEGS) & ~known & (known[BETWEEN_LEGS] | (count[BETWEEN_LEGS] > 0))
    return PAIRED & ~known & (known | (count > 0))[~PAIRED].all() & (count[~PAIRED].sum() > count[PAIRED].sum())


def first_source(area: Area) -> Floats:
    """The head's voltage, or else the highest that the customers suggest: (connections, times). NaN with neither."""
    size, level = np.abs(phasors(1, area.split_phase)), median(area.voltage_v, 1)
    shape = 1 + np.nan_to_num(common_mode(area.voltage_v / level[:, None] - 1))
    source = np.outer(size * np.fmax.reduce(level / size[area.phase]), shape)
    for connection in np.flatnonzero(_read(area)):
        source[connection] = shape * bridged(area.head_v[connection] / shape)[0]
    return completed(area, source)


def completed(area: Area, source_v: Floats) -> Floats:
    """With each connection that neither the head nor its own customers settle worked out from the others."""
    used = np.isin(np.arange(len(PAIRED)), area.phase[area.heard])
    known = _read(area) | (used & ~headed(area) & ~following(area))
    if not known.any():
        return source_v
    size = np.abs(phasors(1, area.split_phase))[:, None]
    source_v = np.where(known[:, None], source_v, size * np.mean((source_v / size)[known], axis=0))
    if area.split_phase:
        return source_v
    lead = PAIRED if known[PAIRED].sum() > known[~PAIRED].sum() else ~PAIRED
    closed = np.sqrt(np.abs(CLOSURE @ (source_v / size)[lead] ** 2) / 3) * size[~lead]
    source_v[~lead] = np.where(known[~lead, None], source_v[~lead], closed)
    return source_v


def angles_deg(source_v: Floats) -> Floats:
    """Each phase's angle from A in the order of rotation, in degrees, by the law of cosines.

    Args:
        source_v: The volts across each of the six connections at one time.
    """
    first, second = np.roll(source_v[~PAIRED], -1), np.roll(source_v[~PAIRED], -2)
    gap = np.arccos(np.clip((first**2 + second**2 - source_v[PAIRED] ** 2) / (2 * first * second), -1, 1))
    _, c_to_a, a_to_b = 360 * gap / gap.sum()
    return np.array([0, a_to_b, -c_to_a])


def _read(area: Area) -> Bools:
    return np.mean(~np.isnan(area.head_v), axis=1) > 0.5


def by_phase(drawn: Ints, power_va: Floats, phasors: Phasors) -> Floats:
    """The watts and vars that the channels take from each phase, as a head would count them: (2, 3, times)."""
    share = (ACROSS * phasors[:3] / phasors[:, None])[drawn].T
    real, imaginary = share.real @ power_va, share.imag @ power_va
    return np.stack([real[0] - imaginary[1], real[1] + imaginary[0]])


def surplus_va(area: Area, load: Demand, phasors: Phasors) -> Floats:
    """The head's power less the customers': (2, 3, times), NaN where it reports none. A total is shared evenly."""
    own = by_phase(area.drawn, load.power_va, phasors)
    if area.head_va.shape[1] == 1:
        return np.repeat(area.head_va - own.sum(axis=1, keepdims=True), 3, axis=1) / 3
    return area.head_va - own


def legs(voltage_v: Floats, on_leg: Bools) -> Ints:
    """Each channel's connection on a split-phase supply.

    A shift of the neutral lifts one leg as it lowers the other. So the first principal component of the 120 V channels'
    steps, less what the whole winding does, has one sign on each leg. The first such channel is put on the first leg.

    Args:
        voltage_v: Each channel's volts, of shape (channels, times).
        on_leg: Which channels read 120 V.
    """
    connection = np.full(len(on_leg), BETWEEN_LEGS)
    if on_leg.any():
        change = np.diff(voltage_v * (1 + on_leg[:, None]))
        shared = mean_or_zero(change if on_leg.all() else change[~on_leg], 0)
        shift = unit(np.nan_to_num(change[on_leg] - shared))
        side = leading_eigenvectors(shift @ shift.T, 1, exact=True)[1][:, 0] > 0
        connection[on_leg] = np.where(side == side[0], *LEGS)
    return connection
