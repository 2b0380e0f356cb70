"""Fit each LV cable segment's R and X, and find the loop impedances and the loose joints.

A channel's voltage drop is the sum, over the segments between it and the transformer, of R Re(I) - X Im(I), where I is
the segment's current against that channel's voltage. The neutral adds its share of the other phases' currents.
"""

from dataclasses import dataclass, replace

import numpy as np

from voltprint.impedance.lv_flow import Demand, Flow, completed, felt, lv_power_flow
from voltprint.impedance.lv_tree import first_circuits, with_meters_moved, with_missed_junctions, without
from voltprint.impedance.mv_calibration import Z90
from voltprint.model.network import PAIRED, Area, Circuit
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, mean_or_zero
from voltprint.numerics.change_points import split_sums
from voltprint.numerics.gauss_newton import Likelihood, Sensitivities, normal_equations, outliers

REAL = 3.5
"""Standard errors above zero that a segment between two junctions must be."""
SLIGHT_OHM = 3e-4
"""What the model's own approximations can put into a segment: about half a metre of cable."""
X_OVER_R = {"main": (0.5, 0.5), "service": (0.15, 0.2)}
"""The usual ratio and its spread. A segment that ends at a meter is mostly thin service cable."""
NEUTRAL = (0.5, 0.1)
"""The neutral's usual share of the loop, and its spread."""
FLOOR_V = 0.01
"""The least standard deviation of a voltage reading."""
UNMODELLED = np.array([[0.008], [0.03]])
"""Relative error in R and X from the meters' gains, and from load that varies within an interval."""
HIDDEN = np.array([[0.06], [0.3]])
"""The further relative error for each unit of `hidden_share`."""
UNHEARD = np.array([[0.05], [0.45]])
"""The same for each unit of the share of channels with no voltage, whose places in the tree are less sure."""
WINDING_OHM = 0.003
"""The further error of a connection whose source voltage is not measured, for its own part of the winding."""
MOST_HIDDEN = 1.5
"""Past this `hidden_share`, too little of the load is metered to give any impedance."""
X_IN_R = 0.2
"""Without vars, their drop is taken for resistance, which can make it too high by this share."""
VAGUE = 0.5
"""A value whose standard error is over this share of it is not given."""
FAR_ABOVE = 5
"""A loose joint has this many times the median resistance of the segments that end at a meter."""
LEAST_OHM = 0.15
"""It is also at least this far above that median: 65 m more of 16 mm2 copper service cable."""
LEAST_RISE_OHM = 0.04
CLEAR = 6
"""A rise must be this many standard errors, and at least ``LEAST_RISE_OHM``."""
FEWEST = 48
"""The fewest readings on either side of a rise."""


@dataclass(frozen=True)
class Fitted:
    """One transformer's fitted network, with its power flow and what that leaves unexplained."""

    circuit: Circuit
    covariance: Floats
    """Of all the segments' R, then all their X, then the neutral's share of R and of X."""
    source_v: Floats
    flow: Flow
    residual_v: Floats
    """Measured less modelled voltage, without each meter's offset."""


@dataclass(frozen=True)
class Loops:
    """R and X for each channel, (2, channels); NaN where the readings cannot tell."""

    value: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Joint:
    """A connection whose resistance is far above its neighbours', or has risen."""

    row: int
    """The channel, in its ``Area``."""
    own_ohm: float
    """The resistance that only its meter's current passes, at the end of the record."""
    usual_ohm: float
    """That of the others; or its own before the rise."""
    risen_at: int | None = None
    """The first step with the higher resistance."""


def fit(area: Area, load: Demand) -> Fitted:
    """Find the tree of cables below one transformer, and each segment's R and X.

    A first tree comes from a regression. Four Gauss-Newton steps follow, between which meters are moved, missed
    junctions are added, and segments with no clear resistance are dropped. If both rotations of the phases were tried,
    the one with the smaller residuals is kept.

    Args:
        area: The transformer's channels, with their voltages and powers.
        load: From ``lv_flow.demand``.
    """
    fits = [_refined(area, load, circuit) for circuit in first_circuits(area, load)]
    return min(fits, key=lambda one: np.log(mean_or_zero(np.diff(one.residual_v) ** 2, 1) + FLOOR_V**2).sum())


def loops(area: Area, load: Demand, fitted: Fitted, hidden: float) -> Loops:
    """Each channel's loop impedance in ohms, from the transformer and back, with its 90% interval.

    The loop goes out along one of the two conductors that the channel is across, and returns along the other. Its
    variance is that of the fit, plus relative errors for what the model leaves out.

    Args:
        area: The transformer's channels.
        load: From ``lv_flow.demand``.
        fitted: From ``fit``.
        hidden: From ``hidden_share``.
    """
    circuit, count = fitted.circuit, len(fitted.circuit.parent)
    above, paired = circuit.path[circuit.end], PAIRED[area.phase]
    value, variance = np.zeros((2, 2, len(above)))
    for part, (ohm, share) in enumerate(zip(circuit.loop_ohm, circuit.neutral_share, strict=True)):
        weight = above * np.where(paired, 2 * (1 - share), 1)[:, None]
        slope = np.column_stack([weight, -2 * paired * (above @ ohm)])
        entry = np.r_[part * count : (part + 1) * count, 2 * count + part]
        value[part] = weight @ ohm
        variance[part] = np.sum(slope @ fitted.covariance[np.ix_(entry, entry)] * slope, axis=1)
    relative = UNMODELLED**2 + (HIDDEN * hidden) ** 2 + (UNHEARD * np.mean(~area.heard)) ** 2
    error = np.sqrt(variance + relative * value**2 + WINDING_OHM**2 * load.following[area.phase])
    low, high = np.maximum(value - Z90 * error, 0), value + Z90 * error
    unknown = np.tile(~area.heard | (np.sqrt(variance[0]) > VAGUE * np.maximum(value[0], 0.02)), (2, 1))
    if not load.reactive:
        low[0] *= 1 - X_IN_R
        unknown[1] = True
    return Loops(*(np.where(unknown, np.nan, x) for x in (value, low, high)))


def hidden_share(area: Area, load: Demand, fitted: Fitted) -> float:
    """How large the voltage drops of unmetered load are, as a multiple of those of the metered load.

    It is √(Σ r(t) r(t - 1) / Σ d(t) d(t - 1)), for the residuals r and the modelled drops d about their mean. Products
    of successive readings leave out the meters' own noise, which does not last.
    """
    rows = area.heard & ~load.following[area.phase]
    drop = fitted.source_v[area.phase[rows]] - np.abs(fitted.flow.voltage[rows])
    hidden, shown = (
        np.nansum(x[:, 1:] * x[:, :-1]) for x in (fitted.residual_v[rows], drop - drop.mean(axis=1, keepdims=True))
    )
    return float(np.sqrt(max(hidden, 0) / (max(shown, 0) + TINY)))


def feeders(circuit: Circuit) -> Ints:
    """For each channel, the segment by which it leaves the reference point."""
    return circuit.path[circuit.end].argmax(axis=1)


def own_resistance(fitted: Fitted) -> Floats:
    """The resistance in ohms of the segment that ends at each channel's meter."""
    return fitted.circuit.loop_ohm[0, fitted.circuit.end]


def suspect_joints(area: Area, load: Demand, fitted: Fitted, usual_ohm: float) -> list[Joint]:
    """Find the connections whose own resistance is far above their neighbours', or rose during the record.

    A rise is a change point in the slope of a channel's residual voltage against its own current.

    Args:
        area: The transformer's channels.
        load: From ``lv_flow.demand``.
        fitted: From ``fit``.
        usual_ohm: The usual resistance of a service, for a transformer with too few homes to give a median.
    """
    own, end = own_resistance(fitted), fitted.circuit.end
    error = np.sqrt(np.diag(fitted.covariance))[end]
    usual = max(float(np.median(own)) if len(own) >= 10 else 0, usual_ohm)
    # A long cable of one's own has reactance too, which a joint has not.
    bare = own - 3 * fitted.circuit.loop_ohm[1, end] - 3 * error
    # With nothing else on its feeder, a meter's own segment is the whole way to the transformer.
    high = (bare > max(FAR_ABOVE * usual, usual + LEAST_OHM)) & (fitted.circuit.parent[end] >= 0)
    joints = []
    for row, (before, after, step) in enumerate(
        _rises(load.power_va[0] / fitted.source_v[area.drawn], fitted.residual_v)
    ):
        if step and after - before > max(LEAST_RISE_OHM, 0.5 * (own[row] + before)):
            joints.append(Joint(row, own[row] + after, max(own[row] + before, 0), step))
        elif high[row]:
            joints.append(Joint(row, own[row], usual))
    return joints


def _refined(area: Area, load: Demand, circuit: Circuit) -> Fitted:
    source_v, telling = load.source_v, area.heard & ~load.following[area.phase]
    # Where no voltage shows the neutral, an even share makes a segment's loop that of two phases.
    share_spread = 1e-6 if PAIRED[area.phase[telling]].all() else NEUTRAL[1]
    for turn in range(4):
        flow, residual, source_v = _residual(area, load, circuit, source_v)
        if turn > 0:
            circuit = with_meters_moved(circuit, np.where(area.heard, area.phase, -1), flow, residual)
            flow, residual, source_v = _residual(area, load, circuit, source_v)
        if turn > 1:
            circuit = with_missed_junctions(circuit, np.where(telling, area.phase, -1), flow, residual)
            flow = lv_power_flow(circuit, area.drawn, source_v, load.power_va, read=area.phase)
        likelihood = _likelihood(area, load, circuit, flow, residual)
        circuit, covariance = _pruned(circuit, likelihood, load.reactive, share_spread, prune=turn > 0)
    circuit = _with_usual_services(circuit, area.heard)
    flow, residual, source_v = _residual(area, load, circuit, source_v)
    return Fitted(circuit, covariance, source_v, flow, residual)


def _with_usual_services(circuit: Circuit, heard: Bools) -> Circuit:
    """No voltage shows the segment that ends at a meter which reports none, so it gets the median of the others'."""
    loop_ohm, seen = circuit.loop_ohm.copy(), circuit.end[heard]
    loop_ohm[:, np.setdiff1d(circuit.end, seen)] = np.median(loop_ohm[:, seen], axis=1, keepdims=True)
    return replace(circuit, loop_ohm=loop_ohm)


def _residual(area: Area, load: Demand, circuit: Circuit, source_v: Floats) -> tuple[Flow, Floats, Floats]:
    """Also the source's voltage, moved on a connection with no head to where its customers put it."""
    flow = lv_power_flow(circuit, area.drawn, source_v, load.power_va, read=area.phase)
    residual = area.voltage_v - np.abs(flow.voltage)
    moved = source_v.copy()
    for phase in np.intersect1d(area.phase, np.flatnonzero(~load.headed)):
        moved[phase] += mean_or_zero(residual[area.phase == phase], 0)
    moved = completed(area, moved)
    residual -= (moved - source_v)[area.phase]
    residual[outliers(residual, FLOOR_V) | ~load.usable] = np.nan
    offset = mean_or_zero(residual, 1)
    return flow, residual - offset[:, None], moved


def _likelihood(area: Area, load: Demand, circuit: Circuit, flow: Flow, residual: Floats) -> Likelihood:
    """The likelihood of each R, each X and the two neutral shares.

    Each connection's source, where it is known, is one more meter, with no drop and noise of its own.
    """
    count = len(circuit.parent)
    information, gradient = np.zeros((2 * count + 2, 2 * count + 2)), np.zeros(2 * count + 2)
    for phase in np.unique(area.phase):
        rows = np.flatnonzero((area.phase == phase) & (np.sum(~np.isnan(residual), axis=1) >= 10))
        above, errors = circuit.path[circuit.end[rows]], residual[rows]
        if load.following[phase]:
            above = np.eye(count)[circuit.end[rows]]
        if load.headed[phase] or load.following[phase]:
            above, errors = (
                np.pad(above, ((0, 1), (0, 0))),
                np.vstack([errors, np.where(load.unread[phase], np.nan, 0)]),
            )
        if len(errors) < 2:
            continue
        used = np.flatnonzero(above.any(axis=0))
        own, others = (x[:, used] for x in felt(circuit, flow, phase))
        segments = own + circuit.neutral_share[:, None, None] * others
        neutral = above[:, used] @ (circuit.loop_ohm[:, used, None] * others)
        series = np.vstack([*segments, *neutral])[:, load.usable]
        entry = np.r_[used, count + used, np.repeat([2 * count, 2 * count + 1], len(above))]
        effect = -np.hstack([np.tile(above[:, used], 2), np.tile(np.eye(len(above)), 2)])
        terms = Sensitivities(entry, effect, series - series.mean(axis=1, keepdims=True))
        own_information, own_gradient = normal_equations(terms, errors[:, load.usable], FLOOR_V, True)
        np.add.at(information, np.ix_(entry, entry), own_information)
        np.add.at(gradient, entry, own_gradient)
    return Likelihood.about(np.append(circuit.loop_ohm, circuit.neutral_share), information, gradient)


def _pruned(
    circuit: Circuit, likelihood: Likelihood, reactive: bool, share_spread: float, prune: bool
) -> tuple[Circuit, Floats]:
    """Take one Gauss-Newton step. With `prune`, drop the inner segments whose R is not clearly above zero."""
    count = len(circuit.parent)
    service, kept = np.isin(np.arange(count), circuit.end), np.ones(count, bool)
    ratio, spread = np.where(service, *(np.array(X_OVER_R[kind])[:, None] for kind in ("service", "main")))
    # X is expected near a multiple of R, and R itself somewhere below half an ohm.
    tie = np.hstack([-np.diag(ratio * reactive), np.eye(count), np.zeros((count, 2))])
    tie /= (spread * (circuit.loop_ohm[0] + 0.003) if reactive else np.full(count, 1e-6))[:, None]
    prior = np.r_[np.full(count, 0.2**-2), np.zeros(count), np.full(2, share_spread**-2)]
    expected = Likelihood(tie.T @ tie, np.zeros(len(prior)))
    posterior = (likelihood + expected).with_prior(prior, np.r_[np.zeros(2 * count), prior[-2:] * NEUTRAL[0]])
    while True:
        values, covariance = posterior.only(np.r_[kept, kept, True, True]).maximum()
        found = without(circuit, kept, np.maximum(values[:-2].reshape(2, -1), 0))
        clear = np.where(service[kept], np.inf, (values / np.sqrt(np.diag(covariance) + SLIGHT_OHM**2))[: kept.sum()])
        if not prune or clear.min() >= REAL:
            return replace(found, neutral_share=np.clip(values[-2:], 0.1, 0.85)), covariance
        kept[np.flatnonzero(kept)[_weakest(found, clear)]] = False


def _weakest(circuit: Circuit, clear: Floats) -> Bools:
    """The doubtful segments that are more so than those next to them, which may gain from their going."""
    nearest = np.append(clear, np.inf)[circuit.parent]
    np.minimum.at(nearest, circuit.parent[circuit.parent >= 0], clear[circuit.parent >= 0])
    return (clear < REAL) & (clear <= nearest)


def _rises(current: Floats, residual: Floats) -> list[tuple[float, float, int]]:
    """Each channel's extra resistance before and after its clearest rise, and that step; 0 if there is none."""
    drop = -np.diff(residual)
    change = np.diff(current) * ~np.isnan(drop)
    drop = np.nan_to_num(drop)
    if drop.shape[1] < 3 * FEWEST:
        return [(0, 0, 0)] * len(drop)
    product, energy = (split_sums(x).swapaxes(0, 1)[..., FEWEST : 1 - FEWEST] for x in (change * drop, change**2))
    slope = product / (energy + 1e-6)
    plain = np.mean(drop**2, axis=1, keepdims=True) / (energy + 1e-6)
    best = np.argmax((slope[1] - slope[0]) / np.sqrt(plain.sum(axis=0) + TINY), axis=1)
    (before, after), plain = slope[:, np.arange(len(best)), best], plain[:, np.arange(len(best)), best]
    clear = (after - before) / np.sqrt(2 * plain.sum(axis=0) + TINY) > CLEAR
    return list(zip(before, after, np.where(clear, best + FEWEST + 1, 0).tolist(), strict=True))
