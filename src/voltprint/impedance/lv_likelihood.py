"""What the voltages below one transformer say of its cables' impedances, and what is expected of them beforehand.

The unknowns are, in this order: each segment's loop R; each one's loop X; the circuit's six departures from an even
line (see ``lv_conductors``); and, once the tree is settled, the further departures of each segment that phases share.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, null_space

from voltprint.impedance.lv_conductors import (
    DEPARTURES,
    PATTERNS,
    SCALED_BY,
    UnequalCircuit,
    departure_scale,
    pattern_ohm,
)
from voltprint.impedance.lv_flow import Demand, Flow, directions
from voltprint.model.network import ACROSS, PAIRED, Area
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.numerics.gauss_newton import Likelihood, Sensitivities, normal_equations

FLOOR_V = 0.01
"""The least standard deviation of a voltage reading."""
FEWEST_READINGS = 10
"""A channel with fewer takes no part in the fit."""
RIDGE = 0.05
"""The share of each meter's variance that is taken to be its own, so that no other foretells it fully."""
FEW_GAPS = 0.1
"""The largest share of a channel's readings that a rough likelihood fills."""
SEGMENT_OHM = 0.2
"""The spread of a segment's R before any reading: about 300 m of main."""
SHORT_OHM = 0.003
"""Added to a segment's impedance where a spread is taken as a share of it: about five metres of main."""
X_OVER_R = np.array([[0.5, 0.15], [0.5, 0.2]])
"""The usual ratio (first row) and its spread, for mains and for the segments that end at a meter."""
USUAL_WEIGHT = 2
"""How many well-measured segments those usual values count for, against the circuit's own."""
FEWEST_SERVICES = 8
"""The well-measured service cables that it takes to tell what is usual for the others."""
DEPARTURE_SPREAD = np.array([0.15, 0.1, 0.1, 0.1, 0.04, 0.04])
"""Of a circuit's departures. A neutral of half the phases' section shares 0.17 more than half of the loop, a well
earthed one 0.3 less, and on a crossarm the outer phase's loop has about 0.1 more X than the mean.
"""
OWN_SPREADS = (0.06, 0.2)
"""Of a segment's further departures: for one kind of line in several sizes, and for mixed kinds."""
ROUNDING = 1e-9
"""The share by which the information matrix's diagonal is raised, so that rounding cannot make it indefinite."""


@dataclass(frozen=True)
class Unknowns:
    """The layout of a circuit's unknowns."""

    circuit: UnequalCircuit
    shared: Ints
    """The segments that have departures of their own."""

    @property
    def count(self) -> int:
        """The number of segments."""
        return len(self.circuit.parent)

    @property
    def values(self) -> Floats:
        """Their values in the circuit."""
        circuit = self.circuit
        own = np.zeros((DEPARTURES, self.count)) if circuit.own_ohm is None else circuit.own_ohm
        return np.r_[circuit.loop_ohm.ravel(), circuit.neutral_share - 0.5, circuit.geometry, own[:, self.shared].flat]

    def circuit_at(self, values: Floats) -> UnequalCircuit:
        """The circuit with these values, held to what a cable can have."""
        ohm, common, further = np.split(values, [2 * self.count, 2 * self.count + DEPARTURES])
        own = np.zeros((DEPARTURES, self.count))
        own[:, self.shared] = further.reshape(DEPARTURES, -1)
        common = np.clip(common, -0.75, 0.45)
        return replace(
            self.circuit,
            loop_ohm=np.maximum(ohm.reshape(2, -1), 0),
            neutral_share=0.5 + common[:2],
            geometry=common[2:],
            own_ohm=own if len(self.shared) else None,
        )

    @cached_property
    def slope(self) -> sparse.csr_array:
        """The derivative of the flattened ``pattern_ohm`` by the unknowns."""
        count, each = self.count, np.arange(DEPARTURES)[:, None]
        scale, weights = departure_scale(self.circuit), pattern_ohm(replace(self.circuit, own_ohm=None))[2:]
        per_ohm = pattern_ohm(replace(self.circuit, loop_ohm=np.ones((2, count)), own_ohm=None))[2:]
        rows, first_own = (2 + each) * count + np.arange(count), 2 * count + DEPARTURES
        own = first_own + np.arange(DEPARTURES * len(self.shared)).reshape(DEPARTURES, -1)
        parts: list[tuple[Floats | float, Ints, Ints]] = [
            (1.0, np.arange(2 * count), np.arange(2 * count)),
            (per_ohm, rows, SCALED_BY[:, None] * count + np.arange(count)),
            (scale, rows, 2 * count + each),
            (1.0, rows[:, self.shared], own),
        ]
        value, row, column = np.hstack([np.reshape(np.broadcast_arrays(*part), (3, -1)) for part in parts])
        shape = (2 * count + weights.size, first_own + own.size)
        return sparse.csr_array((value, (row.astype(int), column.astype(int))), shape)


def likelihood(
    area: Area, load: Demand, unknowns: Unknowns, flow: Flow, residual: Floats, rough: bool = False
) -> Likelihood:
    """The likelihood of the unknowns, from the residuals in volts of the circuit's power flow.

    Each connection's source, where it is known, is one more meter, with no drop and noise of its own. A `rough`
    likelihood fills short gaps in one pass, which is several times quicker than to find their likeliest values.
    """
    circuit, point = unknowns.circuit, unknowns.values
    information, gradient = np.zeros((len(point), len(point))), np.zeros(len(point))
    enough = np.sum(~np.isnan(residual), axis=1) >= FEWEST_READINGS
    for phase in np.unique(area.phase):
        rows = np.flatnonzero((area.phase == phase) & enough)
        above = (np.eye(unknowns.count) if load.following[phase] else circuit.path)[circuit.end[rows]]
        errors = residual[rows][:, load.usable]
        if (load.headed[phase] or load.following[phase]) and not load.unread[phase, load.usable].all():
            above = np.pad(above, ((0, 1), (0, 0)))
            errors = np.vstack([errors, np.where(load.unread[phase, load.usable], np.nan, 0)])
        if len(errors) < 2:
            continue
        segment, series, weights = _currents(unknowns, flow, phase, np.flatnonzero(above.any(axis=0)))
        if not len(segment):
            continue
        series = series[:, load.usable].astype(float)
        effect, errors = -above[:, segment], _filled(errors) if rough or load.snapshots else errors
        apart = load.snapshots and not rough and not np.isnan(errors).any() and len(errors) < errors.shape[1] / 4
        kept = (1 - apart * len(errors) / errors.shape[1]) ** 2
        if apart:
            effect, errors = _decorrelated(effect, errors)
        terms = Sensitivities(segment, effect, series - series.mean(axis=1, keepdims=True))
        own_information, own_gradient = (kept * x for x in normal_equations(terms, errors, FLOOR_V, not apart))
        slope = (weights @ unknowns.slope).T.tocsr()
        information += slope @ (slope @ own_information).T
        gradient += slope @ own_gradient
    return Likelihood.about(point, information + ROUNDING * np.diag(np.diag(information)), gradient)


def covariance_of(errors: Floats) -> Floats:
    """The covariance between meters of errors in volts, with zeros in their gaps. It can always be inverted."""
    covariance = errors @ errors.T / errors.shape[1]
    return covariance + np.diag(RIDGE * np.diag(covariance) + FLOOR_V**2)


def _filled(errors: Floats) -> Floats:
    """With each gap at the value that the other meters' errors suggest, except for meters with many gaps."""
    missing, known = np.isnan(errors), np.nan_to_num(errors).astype(float)
    precision = np.linalg.inv(covariance_of(known))
    guess = known - precision @ known / np.diag(precision)[:, None]
    return np.where(missing & (missing.mean(axis=1, keepdims=True) < FEW_GAPS), guess, errors).astype(errors.dtype)


def _decorrelated(effect: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Both for combinations of the meters whose errors are uncorrelated, and that do not see the supply.

    Neighbours' snapshots share nearly all of their errors, so their differences say far more than each does alone. A
    covariance that is learnt from T readings of n meters overstates the information by about 1 / (1 - n / T)².
    """
    basis = null_space(np.ones((1, len(errors))))
    variance, axes = np.linalg.eigh(np.atleast_2d(np.cov(basis.T @ errors)))
    combine = (basis @ axes / np.sqrt(np.abs(variance) + FLOOR_V**2)).T
    return combine @ effect, combine @ errors


def _currents(unknowns: Unknowns, flow: Flow, connection: int, used: Ints) -> tuple[Ints, Floats, sparse.csr_array]:
    """The currents whose drops a connection feels, in the `used` segments.

    The drop in a segment is Re(u* aᵀ Z I), for the connection's row a of ``ACROSS`` and its direction u. The currents
    are taken along a and two axes at right angles to it, so that a service cable has only the first.

    Returns:
        Each series' segment; the series, in amperes; and the ohms by which each acts, for an ohm of each pattern in
        each segment.
    """
    along = ACROSS[connection]
    others = np.ones(3) - along * along.sum()
    axes = np.stack([along, others, np.cross(along, others)])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    back = directions(unknowns.circuit.phasors)[connection].conj()
    current = np.tensordot((back * axes).astype(np.complex64), flow.current[:, used], 1)
    weight = along @ PATTERNS @ axes.T
    series, weight = np.concatenate([current.real, -current.imag]), np.hstack([weight.real, weight.imag]).T.round(9)
    kind, place = np.nonzero(np.any(weight, axis=1, keepdims=True) & (np.ptp(series, axis=2) > 1e-3))
    term, pattern = np.nonzero(weight[kind])
    entries = weight[kind[term], pattern], (term, pattern * unknowns.count + used[place[term]])
    return used[place], series[kind, place], sparse.csr_array(entries, (len(kind), len(PATTERNS) * unknowns.count))


@dataclass(frozen=True)
class Prior:
    """What is expected of one transformer's cables: X near a multiple of R, and small departures from an even line."""

    reactive: bool
    """Without vars, X is held at zero."""
    neutral: bool
    """Where no voltage shows the neutral, an even share makes a segment's loop that of two phases."""
    x_over_r: Floats
    """Like ``X_OVER_R``."""
    service_ohm: tuple[float, float] = (0, SEGMENT_OHM)
    """The mean and spread of R in the segments that end at a meter."""
    own_spread: float = OWN_SPREADS[0]
    settled: bool = False
    """Whether the tree is nearly right. Until it is, the last two departures would make up for misplaced meters."""

    @staticmethod
    def of(area: Area, load: Demand) -> "Prior":
        """Before any fit."""
        neutral = not PAIRED[area.phase[area.heard & ~load.following[area.phase]]].all()
        return Prior(load.reactive, neutral, X_OVER_R)

    def about(self, unknowns: Unknowns) -> Likelihood:
        """The normal prior of the unknowns."""
        count, ohm = unknowns.count, unknowns.circuit.loop_ohm
        ratio, spread = self._by_segment(unknowns)
        own = self.own_spread * (ohm[SCALED_BY][:, unknowns.shared] + SHORT_OHM)
        free = np.r_[
            self.neutral, self.neutral and self.reactive, np.repeat([self.reactive, self.reactive and self.settled], 2)
        ]
        departures = np.r_[np.where(free, DEPARTURE_SPREAD, 1e-6), np.where(free[:, None], own, 1e-6).ravel()]
        usual, scatter = self._resistances(unknowns)
        information = np.diag(np.r_[scatter**-2 + (ratio / spread) ** 2, spread**-2, departures**-2])
        r, x = np.arange(count), count + np.arange(count)
        information[r, x] = information[x, r] = -ratio / spread**2
        return Likelihood(information, np.pad(usual / scatter**2, (0, len(information) - count)))

    def learnt(self, unknowns: Unknowns, covariance: Floats) -> "Prior":
        """With the circuit's own usual service, and its X over R, which is far higher overhead than in cables.

        Each segment counts by the share of its prior variance that the readings took away.
        """
        ends, (_, scatter) = self._ends(unknowns), self._resistances(unknowns)
        ohm, variance = unknowns.circuit.loop_ohm[0, ends], np.diag(covariance)[: unknowns.count][ends]
        known, usual = np.clip(1 - variance / scatter[ends] ** 2, 0, 1), float(ohm.mean())
        own = np.sqrt((np.sum((ohm - usual) ** 2) + usual**2) / (known.sum() + 1))
        service = (usual, max(float(own), usual / 2, SHORT_OHM)) if known.sum() >= FEWEST_SERVICES else (0, SEGMENT_OHM)
        return replace(self, service_ohm=service, x_over_r=self._learnt_ratios(unknowns, covariance))

    def _learnt_ratios(self, unknowns: Unknowns, covariance: Floats) -> Floats:
        if not self.reactive:
            return self.x_over_r
        (r, x), (ratio, spread) = unknowns.circuit.loop_ohm, self._by_segment(unknowns)
        at_r, at_x = np.arange(len(r)), len(r) + np.arange(len(r))
        left = covariance[at_x, at_x] - 2 * ratio * covariance[at_r, at_x] + ratio**2 * covariance[at_r, at_r]
        known, kind = np.clip(1 - left / spread**2, 0, 1), self._ends(unknowns).astype(int)
        off, length = (x - ratio * r) / (r + SHORT_OHM), r / (r + SHORT_OHM)

        def pooled(own: Floats, usual: Floats, weight: Floats) -> Floats:
            return (np.bincount(kind, own, 2) + USUAL_WEIGHT * usual) / (np.bincount(kind, weight, 2) + USUAL_WEIGHT)

        mean = self.x_over_r[0] + pooled(off * length, X_OVER_R[0] - self.x_over_r[0], known * length**2)
        return np.stack([np.maximum(mean, 0), pooled(off**2, X_OVER_R[1] ** 2, known) ** 0.5])

    def likeliest(self, unknowns: Unknowns, readings: Likelihood) -> "Prior":
        """With the one of ``OWN_SPREADS`` under which the readings are most likely.

        For a prior of information H₀ and a posterior (H, h), the log of that is (hᵀH⁻¹h - log |H| + log |H₀|) / 2.
        """

        def evidence(prior: Prior) -> float:
            expected = prior.about(unknowns)
            posterior, own = readings + expected, np.log(np.diag(expected.information)[2 * unknowns.count :]).sum()
            factor = cho_factor(posterior.information)
            return posterior.vector @ cho_solve(factor, posterior.vector) - 2 * np.log(np.diag(factor[0])).sum() + own

        return max((replace(self, own_spread=spread) for spread in OWN_SPREADS), key=evidence)

    def _resistances(self, unknowns: Unknowns) -> tuple[Floats, Floats]:
        """Each segment's expected R and its spread. A service that is far from usual, such as a joint, stays free."""
        ends, (usual, spread) = self._ends(unknowns), self.service_ohm
        spreads = np.maximum(spread, np.abs(unknowns.circuit.loop_ohm[0] - usual))
        return usual * ends, np.where(ends, spreads, SEGMENT_OHM)

    def _by_segment(self, unknowns: Unknowns) -> tuple[Floats, Floats]:
        """The expected X over R, and the spread in ohms of X about that."""
        if not self.reactive:
            return np.zeros(unknowns.count), np.full(unknowns.count, 1e-6)
        ratio, spread = self.x_over_r[:, self._ends(unknowns).astype(int)]
        return ratio, spread * (unknowns.circuit.loop_ohm[0] + SHORT_OHM)

    @staticmethod
    def _ends(unknowns: Unknowns) -> Bools:
        return np.isin(np.arange(unknowns.count), unknowns.circuit.end)
