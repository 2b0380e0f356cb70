"""The unknowns of an MV fit, how the readings respond to them, and how the residuals are weighed."""

from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.fft import dct, idct
from scipy.linalg import eigh, null_space
from scipy.sparse.linalg import LinearOperator, cg

from voltprint.impedance.mv_model import Conditions, Model, Reading
from voltprint.impedance.node_equations import mv_power_flow
from voltprint.model.network import Feeder
from voltprint.numerics.arrays import Bools, Floats, Ints

FIELDS = ("impedance", "voltage_gain", "power_gain", "unmetered", "noise", "heating")


class Kind(IntEnum):
    """Unknowns of one kind share a prior. All but ``OTHER`` are factors on the booked value, or on a true reading."""

    LINE_R = 0
    LINE_X = 1
    TRANSFORMER_R = 2
    TRANSFORMER_X = 3
    TRANSFORMER_G = 4
    TRANSFORMER_B = 5
    VOLTAGE_GAIN = 6
    POWER_GAIN = 7
    OTHER = 8
    """Normal about zero, in units of its prior standard deviation."""


@dataclass(frozen=True)
class Warming:
    """Prior standard deviations of the relative change in R for one unit of a driver."""

    load: float
    waves: tuple[float, ...]


THERMAL = Warming(0.15, (0.04, 0.04, 0.02, 0.02))
"""Copper gains 0.4% a kelvin: tens of kelvins at full load, about ten over the year and five over the day."""
REGIME = 0.05
"""The prior standard deviation of one regime's R about the whole record's."""
SOURCE_GAIN = 0.005
REACTIVE_GAIN = 0.002
"""The prior standard deviation of a meter's gain for vars about its gain for watts."""
UNMETERED = 0.5
"""The prior standard deviation of each shape's part in an unmetered load."""


class Unknowns:
    """A linear map from the unknowns to the entries of a model's ``FIELDS``, laid end to end."""

    def __init__(self, feeder: Feeder, blank: Model, meters: Bools, unmetered: Bools, warming: Warming) -> None:
        self.blank = blank
        ends = np.cumsum([getattr(blank, name).size for name in FIELDS])
        self.entry: dict[str, Ints] = {
            name: np.arange(end - getattr(blank, name).size, end).reshape(getattr(blank, name).shape)
            for name, end in zip(FIELDS, ends, strict=True)
        }
        """Where each entry of a field lies."""
        columns: list[tuple[Kind, Ints, Floats]] = []

        def each(kind: Kind, entries: Ints, weight: Floats | float) -> None:
            weights = np.broadcast_to(weight, entries.shape).ravel()
            columns.extend((kind, entries.ravel()[[k]], weights[[k]]) for k in np.flatnonzero(weights > 0))

        lines, transformers = slice(feeder.lines), slice(feeder.lines, None)
        for row in range(2):
            each(Kind(Kind.LINE_R + row), self.entry["impedance"][row, lines], feeder.booked[row, lines])
        for row in range(4):
            entries = self.entry["impedance"][row, transformers]
            each(Kind(Kind.TRANSFORMER_R + row), entries, feeder.booked[row, transformers])
        self.impedances = np.array([entries[0] for _, entries, _ in columns], int)
        """The entries of ``impedance`` that the first unknowns scale."""
        both = self.entry["impedance"][:2, lines][:, (feeder.booked[:2, lines] > 0).all(axis=0)]
        self.line_pairs = np.argmax(both[..., None] == self.impedances, axis=2)
        each(Kind.VOLTAGE_GAIN, self.entry["voltage_gain"][meters], 1)
        # Where some load is unmetered, nothing can check the source's power, and a free gain would only soak up misfit.
        checked = meters & ((np.arange(len(meters)) > 0) | ~unmetered.any())
        columns += [(Kind.POWER_GAIN, pair, np.ones(2)) for pair in self.entry["power_gain"][:, checked].T]
        columns += [
            (Kind.OTHER, pair, np.full(2, SOURCE_GAIN)) for pair in self.entry["power_gain"][:, meters & ~checked].T
        ]
        each(Kind.OTHER, self.entry["power_gain"][1, meters], REACTIVE_GAIN)
        each(Kind.OTHER, self.entry["unmetered"][:, unmetered], UNMETERED)
        each(Kind.OTHER, self.entry["noise"], 0.5 * unmetered.any())
        # A spur that feeds a small part of the feeder stays cold, however loaded its transformers are.
        heats = feeder.path[transformers].T @ feeder.kva / feeder.kva.sum()
        heats[transformers] = 1
        heating = self.entry["heating"]
        for group in (lines, transformers):
            scales = [warming.load * heats[group]] * 2 + [np.full_like(heats[group], wave) for wave in warming.waves]
            columns += [(Kind.OTHER, heating[k, group], scale) for k, scale in enumerate(scales) if scale.any()]
        each(Kind.OTHER, heating[0], 0.4 * warming.load * heats * (feeder.booked[0] > 0))

        kinds, rows, weights = zip(*columns, strict=True)
        self.kind = np.array(kinds)
        place = np.concatenate(rows), np.repeat(np.arange(len(kinds)), list(map(len, rows)))
        self.map = sparse.csr_array((np.concatenate(weights), place), shape=(ends[-1], len(kinds)))
        self.start = 1.0 * (self.kind != Kind.OTHER)

    def table(self, values: Floats) -> Floats:
        """A figure for each unknown that scales an impedance, as ``PARAMETERS`` by branch; zero elsewhere."""
        full = np.zeros(self.blank.impedance.size)
        full[self.impedances] = values[: len(self.impedances)]
        return full.reshape(self.blank.impedance.shape)

    def model(self, values: Floats) -> Model:
        change = self.map @ (values - self.start)
        return replace(self.blank, **{name: getattr(self.blank, name) + change[self.entry[name]] for name in FIELDS})


# How the readings respond to small changes in a model.
#
# To first order, each entry of a model moves a fixed pattern of meters in step with one time series. Keeping the two
# apart, instead of forming the Jacobian, is what makes the fit fast.


@dataclass(frozen=True)
class Terms:
    """A unit change in model entry ``entry[k]`` moves the readings by ``outer(effect[:, k], series[k])``."""

    entry: Ints
    effect: Floats
    series: Floats


def _joined(parts: list[tuple[Ints, Floats, Floats]], wanted: Bools) -> Terms:
    keep = [wanted[entry] & effect.any(axis=0) for entry, effect, _ in parts]
    return Terms(
        np.concatenate([entry[k] for (entry, _, _), k in zip(parts, keep, strict=True)]),
        np.hstack([effect[:, k] for (_, effect, _), k in zip(parts, keep, strict=True)]),
        np.vstack([series[k] for (_, _, series), k in zip(parts, keep, strict=True)]),
    )


def voltage_terms(given: Conditions, model: Model, reading: Reading, entry: dict[str, Ints], wanted: Bools) -> Terms:
    """For each meter's voltage, relative to its value. Only the entries that are `wanted` get a term."""
    feeder, flow, known = given.feeder, reading.flow, given.loads
    level = flow.voltage.mean(axis=1)
    own = slice(feeder.lines, None)
    metered = np.concatenate([[level.max()], level[own], flow.sent_voltage[own].mean(axis=1)])
    drop = -feeder.meter_path * level / metered[:, None]
    p, q = flow.power / flow.voltage**2
    parts = [
        (entry["impedance"][0], drop, p * given.warmth(model)),
        (entry["impedance"][1], drop, q),
        (entry["voltage_gain"], np.diag(1 / model.voltage_gain), np.ones_like(reading.voltage_v)),
    ]
    for driver, series in enumerate([*given.loading, *given.waves]):
        if wanted[entry["heating"][driver]].any():
            warmer = model.impedance[0, :, None] * (series - model.usual_heat[driver, :, None])
            parts.append((entry["heating"][driver], drop, p * warmer))
    shapes = given.shapes(model)
    for kind, (loaded, surplus) in enumerate(_load_effects(given, model, reading)):
        gain = entry["power_gain"][kind]
        parts.append((gain[feeder.heads], loaded, -flow.power[kind, own]))
        parts.append((gain[:1], surplus, -flow.source_power[kind, None]))
        parts.append((entry["noise"][[kind]], surplus, -known.flicker[[kind]]))
        for shape, entries in zip(shapes[kind], entry["unmetered"][kind].T, strict=True):
            parts.append((entries, loaded * 1e3 * feeder.kva, shape * ~known.measured[kind]))
    return _joined(parts, wanted)


def _load_effects(given: Conditions, model: Model, reading: Reading) -> list[tuple[Floats, Floats]]:
    """For watts, then vars: how the voltages move with one more on each transformer, and on the source's meter.

    Where the source's power is measured, more load on one transformer means less on the unmetered ones. The two
    effects nearly cancel, so they come from the full equations, by nudging each load about its mean.
    """
    feeder, flow = given.feeder, reading.flow
    count, own = len(feeder.kva), slice(feeder.lines, None)
    nudge = 10 * np.tile(feeder.kva, 2)
    nudges = np.pad(np.diag(nudge), ((0, 0), (0, 1))).reshape(2, count, -1)
    source_v = np.full(2 * count + 1, flow.sent_voltage[0].mean())
    moved = mv_power_flow(
        feeder, model.impedance[..., None], source_v, flow.power[:, own].mean(axis=2, keepdims=True) + nudges
    )
    voltages = np.log(np.vstack([source_v, moved.voltage[own], moved.sent_voltage[own]]))
    voltage, supply = ((x[:, :-1] - x[:, -1:]) / nudge for x in (voltages, moved.source_power))
    share = given.loads.share.mean(axis=2)
    spread = (np.eye(2)[:, None] * share[..., None]).reshape(-1, 2)
    surplus = voltage @ spread @ np.linalg.pinv(supply @ spread) * share.sum(axis=1)
    loaded = voltage - surplus @ supply
    return [(loaded[:, kind * count : (kind + 1) * count], surplus[:, [kind]]) for kind in range(2)]


def power_terms(reading: Reading, kind: int, meter: int, below: Ints, lines: int, entry: dict[str, Ints]) -> Terms:
    """For the watts or vars at the source or a primary meter, through which the branches `below` are fed."""
    flow, transformers = reading.flow, below[below >= lines]
    entries = [
        entry["impedance"][kind, below],
        entry["impedance"][2 + kind, transformers],
        entry["power_gain"][kind, 1 + transformers - lines],
        entry["power_gain"][kind, [meter]],
    ]
    series = [
        (flow.power[:, below] ** 2).sum(axis=0) / flow.voltage[below] ** 2,
        flow.sent_voltage[transformers] ** 2,
        -flow.power[kind, transformers],
        reading.power_va[kind, [meter]],
    ]
    return Terms(np.concatenate(entries), np.ones((1, sum(map(len, entries)))), np.vstack(series))


# Weigh residuals by how they really vary: together across meters, and more slowly than meter noise would.
#
# Unmetered load and weather leave errors that several meters share and that last for hours. Treating
# them as independent
# would give intervals that are far too narrow. So the residuals are split into bands of frequency, and each band gets
# a covariance between meters of its own.

NARROWEST = 20
"""The fewest cosines in a band."""


def information(terms: Terms, residual: Floats, floor: float, free_common: bool) -> tuple[Floats, Floats]:
    """Curvature and gradient of the log likelihood in each term. `residual` is (meters, times) with NaN for gaps.

    `floor` is the least noise that a reading has. With `free_common`, whatever all meters share says nothing.
    """
    missing = np.isnan(residual)
    basis = null_space(np.ones((1, len(residual)))) if free_common else np.eye(len(residual))
    offset = np.nanmean(residual, axis=1, keepdims=True)  # A gain not yet fitted is no noise.
    residual = np.nan_to_num(residual - offset)
    noise = np.sum(np.diff(residual) ** 2, axis=1) / 2 / np.maximum(np.sum(~missing, axis=1), 1) + floor**2
    for _ in range(2 if missing.any() else 1):
        bands = _bands(dct(residual, norm="ortho"), basis, noise)
        residual = _imputed(residual, missing, bands)
    heard = (terms.effect != 0).T.astype(np.float32) @ ~missing > 0
    level = np.mean(terms.series, axis=1, keepdims=True, where=heard)
    series = dct(np.where(heard, terms.series, level), norm="ortho", overwrite_x=True)
    spectrum = dct(residual + offset, norm="ortho")
    curvature, gradient = np.zeros((len(series), len(series))), np.zeros(len(series))
    for band, precision in bands:
        weighted = terms.effect.T @ precision
        curvature += (weighted @ terms.effect) * (series[:, band] @ series[:, band].T)
        gradient += np.einsum("kt,kt->k", weighted @ spectrum[:, band], series[:, band])
    return curvature, gradient


def _bands(spectrum: Floats, basis: Floats, noise: Floats) -> list[tuple[slice, Floats]]:
    """Each band's precision, fastest first. A band is like the one before, except where it clearly is not."""
    edges = [spectrum.shape[1]]
    while edges[-1] // 3 >= NARROWEST:
        edges.append(edges[-1] // 3)
    covariance = (basis.T * noise) @ basis
    bands: list[tuple[slice, Floats]] = []
    for high, low in pairwise([*edges, 0]):
        part = basis.T @ spectrum[:, low:high]
        values, vectors = eigh(part @ part.T / (high - low), covariance)
        chance = np.sqrt(len(values) / (high - low))
        ordinary = values < (1 + chance) ** 2
        if bands:
            values[ordinary] = max(values[ordinary].mean(), 1) if ordinary.any() else 1
        else:
            values = np.maximum(values, 0.02) if chance < 0.3 else np.where(ordinary, 1, values)
        directions = covariance @ vectors
        covariance = (directions * values) @ directions.T
        bands.append((slice(low, high), basis @ (vectors / values) @ vectors.T @ basis.T))
    return bands


def _imputed(residual: Floats, missing: Bools, bands: list[tuple[slice, Floats]]) -> Floats:
    """The residuals with each gap at its most likely value, where it pulls the fit in no direction."""

    def pull(values: Floats) -> Floats:
        spectrum = dct(values, norm="ortho")
        for band, precision in bands:
            spectrum[:, band] = precision @ spectrum[:, band]
        return idct(spectrum, norm="ortho")[missing]

    def placed(values: Floats) -> Floats:
        full = np.zeros_like(residual)
        full[missing] = values
        return full

    count = int(missing.sum())
    if not count:
        return residual
    operator = LinearOperator((count, count), lambda values: pull(placed(values)), dtype=float)
    return residual + placed(cg(operator, -pull(residual), rtol=1e-2, maxiter=15)[0])
