"""Fit one model to a whole MV feeder: its impedances, its taps and its meters' gains.

The residual of meter m at time t is its measured voltage over the modelled one, less one. To first order,

    Vₘ / V₀ = gₘ / nₘ · (1 - Σ (R P + X Q) / U²),

where V₀ is the source's voltage, gₘ the meter's gain and nₘ the turns ratio, and the sum is over the branches between
the source and the meter. V₀ is unknown at each time, and so is the voltage beyond a regulator, so only the
differences between meters count. Where every load below a meter is measured, its power less theirs also gives the
losses, R I² + G U² and X I² + B U².

The model itself is the full power flow. This linear form gives the Jacobian for the Gauss-Newton steps.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from voltprint.impedance.mv_flow import mv_power_flow
from voltprint.impedance.mv_model import Conditions, Model, Reading, Taps
from voltprint.impedance.mv_prior import Kind, Posterior, Unknowns
from voltprint.impedance.taps import find_taps
from voltprint.numerics.arrays import Bools, Floats, Ints, median
from voltprint.numerics.common_mode import common_mode
from voltprint.numerics.gauss_newton import Likelihood, Sensitivities, normal_equations, outliers
from voltprint.preprocess.values import spikes

VOLTAGE_FLOOR = 2e-5
"""No voltage is trusted more closely than this share of its value, and no power than ``POWER_FLOOR``."""
POWER_FLOOR = 2e-4
SLIGHT_WARMING = 0.003
FACTORS = (0.02, 20)
"""The range to which a factor is held, so that the power flow stays sound."""
Block: TypeAlias = tuple[Sensitivities, Floats, float, bool]
"""The arguments of ``normal_equations`` for some readings."""


class Fit:
    """The state of a fit. ``values`` holds the unknowns, and ``posterior`` their uncertainty."""

    def __init__(
        self,
        given: Conditions,
        unknowns: Unknowns,
        taps: Taps,
        earlier: Likelihood | None = None,
        ignored: Bools | None = None,
        hidden: Floats | None = None,
    ) -> None:
        """Start from the books, or from an earlier fit.

        Args:
            given: The cleaned measurements, with their loads.
            unknowns: What is fitted.
            taps: The taps to start from.
            earlier: The likelihood of older readings, which is added to that of these.
            ignored: Times to leave out of the fit.
            hidden: Loads whose place is not known, as rows. Whatever follows them in a voltage is left out of the fit.
        """
        self.given, self.unknowns, self.taps, self.earlier = given, unknowns, taps, earlier
        self.posterior = Posterior(unknowns)
        if earlier:
            self.posterior.update(earlier, 8)
        self.values = self.posterior.mean
        self._used = np.ones(len(given.measurements.times), bool) if ignored is None else ~ignored
        self._zone_v = np.outer(given.feeder.zone_v, np.ones(len(self._used)))
        self.hidden = np.zeros((0, len(self._used))) if hidden is None else hidden
        self._reading: Reading | None = None

    @property
    def model(self) -> Model:
        """The model at the present values."""
        return self.unknowns.model(self.values)

    @cached_property
    def power_spikes(self) -> Bools:
        """The times at which some meter's power stands far from its readings around them."""
        return np.asarray(spikes(self.given.measurements.power_va).any(axis=(0, 1)))

    def resuming(self, other: "Fit") -> "Fit":
        """This fit, started from where another of the same feeder and times has got to."""
        self.posterior.adopt(other.posterior)
        self.taps = other.taps
        self.values = other.values if other.unknowns is self.unknowns else self.posterior.mean
        if other.given.feeder is self.given.feeder:
            self._zone_v, self._reading, self.power_spikes = other._zone_v, other._reading, other.power_spikes
        return self

    def errors(self) -> tuple[Reading, Floats]:
        """What the meters would read, and the relative voltage residuals with faulty readings as NaN."""
        reading, residual = self._residual()
        return reading, np.where(outliers(residual, VOLTAGE_FLOOR), np.nan, residual)

    def find_taps(self, steps: int) -> None:
        """Step with the meters' gains left loose, and turn whole steps of gain into taps."""
        given, gains = self.given, self.unknowns.kind == Kind.VOLTAGE_GAIN
        for turn in range(steps + 1):
            if turn:
                self.step(0, taps_known=False)
            ratio = (1 + self._residual()[1]) * self.model.voltage_gain[:, None]
            self.taps = find_taps(given.feeder, given.measurements.times, self.taps, ratio)
            self.values = np.where(gains, 1, self.values)

    def converge(self, most: int) -> None:
        """Take up to `most` steps, until no unknown moves by more than 0.3 standard deviations."""
        for _ in range(most):
            if self.step() < 0.3:
                break

    def step(self, rounds: int = 5, taps_known: bool = True) -> float:
        """Take one Gauss-Newton step, and return the largest move of a factor in standard deviations.

        `rounds` and `taps_known` are those of ``Posterior.update``.
        """
        reading, residual = self._residual()
        information, gradient = np.zeros((len(self.values),) * 2), np.zeros_like(self.values)
        for terms, errors, floor, free_common in [*self._voltages(reading, residual), *self._powers(reading)]:
            if len(terms.entry):
                own_information, own_gradient = normal_equations(terms, errors, floor, free_common)
                chosen = self._map[terms.entry].tocsc()
                moved = np.flatnonzero(np.diff(chosen.indptr))
                chosen = chosen[:, moved].T
                information[np.ix_(moved, moved)] += chosen @ (chosen @ own_information).T
                gradient[moved] += chosen @ own_gradient
        self.likelihood = Likelihood.about(self.values, information, gradient)
        if self.earlier:
            self.likelihood += self.earlier
        self.posterior.update(self.likelihood, rounds, taps_known)
        before, factors = self.values, self.unknowns.kind != Kind.OTHER
        self.values = np.where(factors, np.clip(self.posterior.mean, *FACTORS), self.posterior.mean)
        return float(np.max(np.abs(self.values - before)[factors] / np.sqrt(self.posterior.variance)))

    @cached_property
    def _map(self) -> sparse.csr_array:
        """From the unknowns to the terms' entries: those of the model, and then one for each shared unknown."""
        shared = self.unknowns.shared
        own = self.unknowns.map @ sparse.diags_array(1.0 * ~np.isin(np.arange(len(self.values)), shared))
        own.eliminate_zeros()
        return sparse.vstack([own, sparse.eye_array(len(self.values), format="csr")[shared]], format="csr")

    def _residual(self) -> tuple[Reading, Floats]:
        """Measured over modelled voltage, less one, with each zone's true voltage set by all its meters together."""
        zone = self.given.feeder.meter_zone
        for _ in range(4):
            self._reading = reading = self.given.read(self.model, self.taps, self._zone_v, self._reading)
            residual = self.given.measurements.voltage_v / reading.voltage_v - 1
            level, common = median(residual, 1), np.zeros_like(self._zone_v)
            for number in np.unique(zone[~np.isnan(level)]):
                own = zone == number
                common[number] = np.nan_to_num(common_mode(residual[own] - level[own, None] + median(level[own], 0)))
            self._zone_v = self._zone_v * (1 + common)
            if np.quantile(np.abs(common), 0.95, axis=1).max() < 1e-3:
                break
        residual -= common[zone]
        if len(self.hidden):
            level = median(residual, 1)[:, None]
            tame = np.where(outliers(residual, VOLTAGE_FLOOR), 0, np.nan_to_num(residual - level))
            residual -= _following(tame, self.hidden)
        return reading, residual

    def _voltages(self, reading: Reading, residual: Floats) -> Iterator[Block]:
        """The differences between the voltages in each zone."""
        outlier = outliers(residual, VOLTAGE_FLOOR)
        # An odd voltage beside an odd power may be the power's fault, and a wrong power has great leverage.
        kept = self._used & ~(outlier.any(axis=0) & self.power_spikes)
        residual = np.where(outlier, np.nan, residual)[:, kept]
        entries, shared = self.unknowns.map.shape[0], self.unknowns.shared
        # One branch's own warming is not worth a term where its prior allows next to none.
        wanted = (
            abs(self._map[:entries]).max(axis=1).toarray().ravel()
            > np.isin(np.arange(entries), self.unknowns.entry["heating"]) * SLIGHT_WARMING
        )
        warming = self.unknowns.map[:, shared].toarray()[self.unknowns.entry["heating"]]
        terms = voltage_terms(self.given, self.model, self.taps, reading, self.unknowns.entry, wanted, warming)
        assert terms.whole is not None
        series, whole = (
            (own - _following(own, self.hidden) if len(self.hidden) else own)[..., kept]
            for own in (terms.series, terms.whole)
        )
        for zone in range(len(self._zone_v)):
            rows = (np.sum(~np.isnan(residual), axis=1) >= 3) & (self.given.feeder.meter_zone == zone)
            if rows.sum() > 1:
                heard = terms.effect[rows].any(axis=0)
                entry = np.r_[terms.entry[heard], entries + np.arange(len(shared))]
                own = Sensitivities(entry, terms.effect[rows][:, heard], series[heard], whole[:, rows])
                yield own, residual[rows], VOLTAGE_FLOOR, True

    def _powers(self, reading: Reading) -> list[Block]:
        """The balance of power between each meter on the HV side and the heads below it, where all of them report."""
        feeder, measured = self.given.feeder, self.given.measurements.power_va
        branches = np.arange(len(feeder.name))
        below = {0: branches} | {
            feeder.primaries.start + k: own[None] for k, own in enumerate(branches[feeder.lines :])
        }
        blocks: list[Block] = []
        for (meter, own), kind in ((pair, kind) for pair in below.items() for kind in range(2)):
            kept = self._used & ~np.isnan(measured[kind, meter])
            kept &= self.given.loads.measured[:, own[own >= feeder.lines] - feeder.lines].all(axis=(0, 1))
            if kept.sum() < 10:
                continue
            size = power_scale(reading.power_va[kind, meter])
            residual = np.where(kept, measured[kind, meter] - reading.power_va[kind, meter], np.nan) / size
            kept &= ~outliers(residual[None], POWER_FLOOR)[0]
            terms = power_terms(reading, kind, meter, own, feeder.lines, self.unknowns.entry)
            if kind and not meter and feeder.banks:
                step_var = np.array(
                    [bank.step_siemens.imag * reading.zone_v[feeder.zone[bank.node]] ** 2 for bank in feeder.banks]
                )
                series = np.vstack([terms.series, -step_var * self.given.loads.steps_on])
                terms = Sensitivities(
                    np.r_[terms.entry, self.unknowns.entry["bank_size"]], np.ones((1, len(series))), series
                )
            blocks.append(
                (replace(terms, series=(terms.series / size)[:, kept]), residual[None, kept], POWER_FLOOR, False)
            )
        return blocks


def voltage_terms(
    given: Conditions,
    model: Model,
    taps: Taps,
    reading: Reading,
    entry: dict[str, Ints],
    wanted: Bools,
    warming: Floats,
) -> Sensitivities:
    """The Jacobian of every meter's relative voltage.

    One ohm of R in a branch lowers each meter beyond it by P / U², and one ohm of X by Q / U².

    Args:
        given: The measurements, with their loads.
        model: The model about which to linearise.
        taps: Its taps.
        reading: Its power flow.
        entry: ``Unknowns.entry``.
        wanted: Which entries of the model need a term.
        warming: For each unknown that warms many branches, its entries of ``heating``: (drivers, branches, unknowns).
    """
    feeder, flow, known = given.feeder, reading.flow, given.loads
    level = flow.voltage.mean(axis=1)
    own = slice(feeder.lines, None)
    metered = np.concatenate([[reading.zone_v[0].mean()], level[own], flow.sent_voltage[own].mean(axis=1)])
    drop = -feeder.meter_path * level / metered[:, None]
    p, q = per_ohm = flow.power / flow.voltage**2
    per_ohm[:, own] *= reading.tapped[:2]
    warmer = [
        p * model.impedance[0, :, None] * (series - usual[:, None])
        for series, usual in zip([*given.loading, *given.waves], model.usual_heat, strict=True)
    ]
    moved = (taps.at(given.measurements.times) - taps.last[:, None]) / 100
    parts = [
        (entry["impedance"][0], drop, p * given.warmth(model)),
        (entry["impedance"][1], drop, q),
        (entry["voltage_gain"], np.diag(1 / model.voltage_gain), np.ones_like(reading.voltage_v)),
        (entry["heating"][0], drop, warmer[0]),
        (
            entry["uk_slope"],
            drop[:, own] * moved.any(axis=1),
            moved * (per_ohm * model.impedance[:2, :, None])[:, own].sum(axis=0),
        ),
    ]
    whole = np.zeros((warming.shape[2], *reading.voltage_v.shape))
    for driver, unknown in np.argwhere(warming.any(axis=1)):
        whole[unknown] += drop * warming[driver, :, unknown] @ warmer[driver]
    shapes = given.shapes(model)
    for kind, (loaded, surplus) in enumerate(_load_effects(given, model, reading)):
        gain = entry["power_gain"][kind]
        parts.append((gain[feeder.heads], loaded, -flow.power[kind, own]))
        parts.append((gain[:1], surplus, -flow.source_power[kind, None]))
        parts.append((entry["noise"][[kind]], surplus, -known.flicker[[kind]]))
        if kind and feeder.banks:
            # A step of B siemens lifts a voltage by B times the X that they share, and hides B U² of unmetered vars.
            siemens = np.array([bank.step_siemens.imag for bank in feeder.banks])
            nodes = [bank.node for bank in feeder.banks]
            shared = feeder.meter_path * model.impedance[1] @ np.vstack([feeder.path, 0 * feeder.path[0]])[nodes].T
            parts.append((entry["bank_size"], siemens * (shared + surplus * level[nodes] ** 2), known.steps_on))
        for shape, entries in zip(shapes[kind], entry["unmetered"][kind].T, strict=True):
            parts.append((entries, loaded * 1e3 * feeder.kva, shape * ~known.measured[kind]))
    return replace(_joined(parts, wanted), whole=whole)


def power_terms(
    reading: Reading, kind: int, meter: int, below: Ints, lines: int, entry: dict[str, Ints]
) -> Sensitivities:
    """The Jacobian of the power at the source or at a primary meter, in watts or vars.

    One ohm in a branch adds its I² = (P² + Q²) / U² to the losses, and one siemens in a transformer adds U².

    Args:
        reading: The power flow about which to linearise.
        kind: 0 for watts, and 1 for vars.
        meter: The meter's row in ``Measurements``.
        below: The branches that are fed through it.
        lines: The number of lines in the feeder.
        entry: ``Unknowns.entry``.
    """
    flow, transformers = reading.flow, below[below >= lines]
    entries = [
        entry["impedance"][kind, below],
        entry["impedance"][2 + kind, transformers],
        entry["power_gain"][kind, 1 + transformers - lines],
        entry["power_gain"][kind, [meter]],
    ]
    squared = (flow.power[:, below] ** 2).sum(axis=0) / flow.voltage[below] ** 2
    squared[below >= lines] *= reading.tapped[kind, transformers - lines]
    series = [
        squared,
        flow.sent_voltage[transformers] ** 2 * reading.tapped[2 + kind, transformers - lines],
        -flow.power[kind, transformers],
        reading.power_va[kind, [meter]],
    ]
    return Sensitivities(np.concatenate(entries), np.ones((1, sum(map(len, entries)))), np.vstack(series))


def power_scale(power_va: Floats) -> Floats:
    """What an error in each power is relative to: its size, but never much less than the series' mean size."""
    size = np.abs(power_va)
    return np.hypot(size, 0.3 * size.mean(axis=-1, keepdims=True)) + 1


def _following(series: Floats, loads: Floats) -> Floats:
    """The part of each series that least squares explains by the `loads`, both about their means."""
    loads = loads - loads.mean(axis=1, keepdims=True)
    return series @ np.linalg.pinv(loads, 1e-6) @ loads


def _joined(parts: list[tuple[Ints, Floats, Floats]], wanted: Bools) -> Sensitivities:
    keep = [wanted[entry] & effect.any(axis=0) for entry, effect, _ in parts]
    return Sensitivities(
        np.concatenate([entry[k] for (entry, _, _), k in zip(parts, keep, strict=True)]),
        np.hstack([effect[:, k] for (_, effect, _), k in zip(parts, keep, strict=True)]),
        np.vstack([series[k] for (_, _, series), k in zip(parts, keep, strict=True)]),
    )


def _load_effects(given: Conditions, model: Model, reading: Reading) -> list[tuple[Floats, Floats]]:
    """For watts, then vars: how the voltages move with one more on each transformer, and on the source's meter.

    Where the source's power is measured, more load on one transformer means less on the unmetered ones. The two
    effects nearly cancel, so they come from the full equations, by nudging each load about its mean.
    """
    feeder, flow = given.feeder, reading.flow
    count, own = len(feeder.kva), slice(feeder.lines, None)
    nudge = 10 * np.tile(feeder.kva, 2)
    nudges = np.pad(np.diag(nudge), ((0, 0), (0, 1))).reshape(2, count, -1)
    zone_v, impedance = np.outer(reading.zone_v.mean(axis=1), np.ones(2 * count + 1)), model.impedance.copy()
    impedance[:, own] *= reading.tapped.mean(axis=2)
    moved = mv_power_flow(feeder, impedance[..., None], zone_v, flow.power[:, own].mean(axis=2, keepdims=True) + nudges)
    voltages = np.log(np.vstack([zone_v[0], moved.voltage[own], moved.sent_voltage[own]]))
    voltage, supply = ((x[:, :-1] - x[:, -1:]) / nudge for x in (voltages, moved.source_power))
    share = given.loads.share.mean(axis=2)
    shared = (np.eye(2)[:, None] * share[..., None]).reshape(-1, 2)
    surplus = voltage @ shared @ np.linalg.pinv(supply @ shared) * share.sum(axis=1)
    loaded = voltage - surplus @ supply
    return [(loaded[:, kind * count : (kind + 1) * count], surplus[:, [kind]]) for kind in range(2)]
