"""Test whether a fitted feeder explains its readings, and find the likely cause where it does not.

A meter's noise does not last from one reading to the next, and a fault of the model does. So the size of a residual r
is taken as √(mean of r(t) r(t - 1)), and is compared with the voltage drops that the model does explain.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.special import bdtrc

from voltprint.impedance.loads import bridged, source_level
from voltprint.impedance.mv_fit import Fit
from voltprint.impedance.mv_flow import mv_power_flow
from voltprint.impedance.mv_model import Conditions, Estimates, Reading
from voltprint.impedance.mv_prior import CENTRE, Kind
from voltprint.model.misfits import APART, LARGE, MISPLACED, Cause, Misfit, parted
from voltprint.model.network import Feeder
from voltprint.model.notes import ErrorCode, InputError
from voltprint.numerics.arrays import TINY, Bools, Floats, mean_or_zero, median, spread

MOST_DROP = 0.15
"""No single line drops this share of the voltage at its usual load. A whole feeder is planned for a third of that."""
UNBALANCED = 0.03
"""The share of the load by which the source's power may differ from the heads' and the losses, by meter error."""
WANDERING = 0.01
"""The same for the part of that difference which changes, and does not follow the load."""
SLIGHT = 2e-4
"""A residual under this share of the voltage is within what meters of class 0.5 drift by, whatever the load."""
EXPLAINED = 0.3
"""The model explains a voltage if the residual is under this share of the modelled drops."""
STANDS_OUT = 3
"""A group of meters is parted from the rest only if its residual is this many times that of the usual meter."""
BETTER_BUS = 0.5
"""Another bus fits a head if it leaves under this share of the residual's variance."""
SLIP = {"line": 4.0, "transformer": 6.0}
"""A value this many times off is not just another conductor or size."""
STEPPED = 0.3
"""Taps and capacitors hold still and then jump, so the usual move has under this share of the moves' variance."""
LOW_LINES = 0.03
"""The share of lines that are expected to have a much thicker conductor than is booked."""
OTHER_PLATE = 0.28
"""A reactance within this of a nameplate's, in log, fits it. That is four times the usual tolerance."""
WHOLESALE = 1.7
"""Short-circuit voltages of 4% and 6% differ by less. So no nameplate explains an X this far off, alone or in all."""
Finding: TypeAlias = tuple[list[Misfit], float]
"""Some misfits, and the variance of the residuals that they explain."""


def lasting(residual: Floats) -> Floats:
    """The size of the part of each row that lasts from one reading to the next. Gaps are NaN."""
    return np.sqrt(np.maximum(mean_or_zero(residual[..., 1:] * residual[..., :-1], -1), 0))


def refuse_impossible_drops(given: Conditions) -> None:
    """Refuse books in which one line could not carry its usual load.

    Raises:
        InputError: It names the line.
    """
    feeder = given.feeder
    through = median(given.loads.guess, 2) @ feeder.path[feeder.lines :, : feeder.lines]
    drop = np.abs(np.sum(through * feeder.booked[:2, : feeder.lines], axis=0))
    drop /= feeder.zone_v[feeder.zone[feeder.parent[: feeder.lines]]] ** 2
    if (drop > MOST_DROP).any():
        line, more = drop.argmax(), np.sum(drop > MOST_DROP) - 1
        raise InputError(
            f"line {feeder.name[line]!r} would drop {drop[line]:.0%} of the voltage at its usual load"
            f"{f', and {more} more lines over {MOST_DROP:.0%}' if more else ''}; check that r_ohm "
            f"({feeder.booked[0, line]:g}) and x_ohm are in ohms, not milliohms, and that power is in kW",
            ErrorCode.BAD_NETWORK,
        )


def unmetered_plant(given: Conditions) -> list[Misfit]:
    """Test the balance of power at the source, by the books, against what the unmetered transformers could carry."""
    feeder, known = given.feeder, given.loads
    surplus = _surplus(given)
    reporting = ~np.isnan(surplus).any(axis=0) & known.measured[:, ~known.unmetered].all(axis=(0, 1))
    if reporting.sum() < 24:
        return []
    surplus, load = surplus[:, reporting], known.guess[..., reporting]
    size = np.hypot(*load).sum(axis=0).mean()
    if known.unmetered.any():
        carried = np.hypot(*(surplus + load[:, known.unmetered].sum(axis=1)))
        wrong = np.quantile(carried, 0.9) > 1.5e3 * feeder.kva[known.unmetered].sum() + UNBALANCED * size
    else:
        total = load.sum(axis=1)
        causes = np.vstack(
            [np.ones(reporting.sum()), *total / size, (total**2).sum(axis=0) / size**2, *known.steps_on[:, reporting]]
        )
        tame = np.clip(surplus, *np.quantile(surplus, [0.02, 0.98], axis=1, keepdims=True))
        left = tame - tame @ np.linalg.pinv(causes) @ causes
        banks = known.banks_va[:, reporting]
        losses = np.abs(np.mean(given.measurements.power_va[:, 0, reporting] - surplus - total - banks, axis=1))
        losses += np.abs(banks).mean(axis=1) / 3
        wrong = np.any(
            (np.abs(tame.mean(axis=1)) > UNBALANCED * size + losses / 2) | (lasting(left) > WANDERING * size)
        )
    return [Misfit(Cause.UNMETERED_PLANT, -1, float(surplus[0].mean()))] if wrong else []


def _surplus(given: Conditions) -> Floats:
    """The source's watts and vars beyond those of the loads and the booked losses."""
    feeder, measured = given.feeder, given.measurements
    zone_v, known = np.outer(feeder.zone_v, source_level(feeder, measured)), given.loads
    flow = mv_power_flow(feeder, feeder.booked[..., None], zone_v, known.guess, None, known.steps_on)
    return measured.power_va[:, 0] - flow.source_power


def allowing_for(given: Conditions, misfits: Sequence[Misfit]) -> tuple[Conditions, Floats]:
    """The conditions of a fit that these misfits cannot bias, and the loads whose place it must not rely on.

    The meters beyond a line become a zone of their own, and a single transformer's voltages are left out.
    """
    measured, hidden = given.measurements, [np.zeros((0, len(given.measurements.times)))]
    (feeder, lost), power = parted(given.feeder, misfits), measured.power_va.copy()
    for misfit in misfits:
        if misfit.cause == Cause.UNMETERED_PLANT:
            hidden.append(np.stack([bridged(row)[0] for row in _surplus(given)]))
            power[:, 0] = np.nan
        elif misfit.cause in MISPLACED and misfit.branch >= 0:
            hidden.append(given.loads.guess[:, misfit.meters(feeder)[feeder.heads]].sum(axis=1))
    if not any(misfit.cause in (*APART, Cause.UNMETERED_PLANT) for misfit in misfits):
        return given, hidden[0]
    voltage = np.where(lost[:, None], np.nan, measured.voltage_v)
    amended = Conditions(feeder, replace(measured, voltage_v=voltage, power_va=power))
    amended.loads = replace(amended.loads, steps_on=given.loads.steps_on)
    return amended, np.vstack(hidden)


def out_of_place(fit: Fit) -> list[Misfit]:
    """The heads that follow another bus's voltage than their own; or else the group that most clearly follows none."""
    reading, residual = fit.errors()
    residual = residual - mean_or_zero(residual, 1)[:, None]
    (apart, by_parting), (moved, by_moving) = _apart(fit, reading, residual), _on_other_buses(fit, reading, residual)
    # A head that another bus explains is not on another feeder, although to leave it out would explain still more.
    if moved and (by_moving > by_parting or apart[0].branch in [misfit.branch for misfit in moved]):
        return moved
    return apart


def unexplained(fit: Fit, held: Bools) -> list[Misfit]:
    """The transformers whose voltage a fit does not explain on the `held` times, which it was not fitted to."""
    feeder = fit.given.feeder
    reading, residual = fit.errors()
    error, most = lasting(residual[:, held]), np.maximum(EXPLAINED * _shown(feeder, reading, residual), SLIGHT)
    error, most = error[feeder.heads], most[feeder.heads]
    return [Misfit(Cause.UNEXPLAINED, feeder.lines + int(k), float(error[k])) for k in np.flatnonzero(error > most)]


def implausible(feeder: Feeder, found: Estimates, booked: Floats) -> list[Misfit]:
    """The estimates that are further from the books than a wrong conductor or rating explains, alone or together.

    Args:
        feeder: The network as booked.
        found: The estimates.
        booked: The booked values at the same taps.
    """
    line, informed = np.arange(len(feeder.name)) < feeder.lines, found.informed[:2]
    factor = np.divide(found.value[:2], booked[:2], out=np.ones(informed.shape), where=informed)
    reactance = factor[1, ~line & informed[1]]
    if len(reactance) >= 3 and abs(np.log(usual := float(np.median(reactance)))) > np.log(WHOLESALE):
        return [Misfit(Cause.UNIT, -1, usual)]
    r, x = np.abs(np.log(factor) - np.outer([CENTRE[Kind.TRANSFORMER_R], 0], ~line) * informed)
    # A line's X alone may be that of an overhead line where a cable is booked.
    slipped = np.where(line, r > np.log(SLIP["line"]), np.maximum(r, x) > np.log(SLIP["transformer"]))
    # More lines than chance allows that all conduct too well have a path beside them.
    low = line & (factor[0] < 1) & (found.far_off[0] > 0.7)
    ring = low & (low.sum() > 1) & (bdtrc(max(low.sum() - 1, 0), max(np.sum(line & informed[0]), 1), LOW_LINES) < 0.05)
    # A wrong rating moves R and X together.
    reactive = ~line & informed.all(axis=0) & (x > np.maximum(np.log(WHOLESALE), 2 * r))
    cause = np.select([ring, reactive, slipped], [Cause.RING, Cause.REACTIVE, Cause.UNIT], "")
    return [Misfit(Cause(cause[k]), k, float(factor[int(not line[k]), k])) for k in np.flatnonzero(cause).tolist()]


def _drops(feeder: Feeder, reading: Reading) -> Floats:
    """Each meter's modelled voltage over its zone's, with taps taken out, about its mean."""
    own = slice(feeder.lines, None)
    volts = np.vstack([reading.zone_v[0], reading.flow.voltage[own], reading.flow.sent_voltage[own]])
    drops = volts / reading.zone_v[feeder.meter_zone]
    return drops - drops.mean(axis=1, keepdims=True)


def _shown(feeder: Feeder, reading: Reading, residual: Floats) -> Floats:
    """The size of each meter's modelled drop against the other meters of its zone."""
    drops, heard = _drops(feeder, reading), ~np.isnan(residual).all(axis=1)
    for zone in np.unique(feeder.meter_zone[heard]):
        own = feeder.meter_zone == zone
        drops[own] -= drops[own & heard].mean(axis=0)
    return drops.std(axis=1)


def _apart(fit: Fit, reading: Reading, residual: Floats) -> Finding:
    """The branch beyond which the meters' residuals differ most from the others', if that is beyond doubt."""
    feeder, heard = fit.given.feeder, np.asarray(~np.isnan(residual).all(axis=1))
    zone = np.r_[feeder.zone[feeder.parent], 0]
    beyond = np.tile(feeder.tree[feeder.lines :].T > 0, 2)
    beyond = np.vstack([np.pad(beyond, ((0, 0), (1, 0))), np.arange(len(heard)) == 0])
    within = heard & (feeder.meter_zone == zone[:, None])
    inside, outside = (beyond & within).sum(axis=1), (~beyond & within).sum(axis=1)
    contrast = beyond * within / np.maximum(inside, 1)[:, None] - ~beyond * within / np.maximum(outside, 1)[:, None]
    gap = contrast @ np.nan_to_num(residual)
    size = lasting(gap) * (inside > 0) * (outside > 0) * np.r_[~feeder.loops.any(axis=0), True]
    size[: feeder.lines] *= (beyond & within)[: feeder.lines, feeder.heads].sum(axis=1) > 1
    size[feeder.lines : -1] *= size[feeder.lines : -1] > LARGE
    strength = size**2 * inside * outside / np.maximum(inside + outside, 1)
    # Of branches that part the same meters, the source's meter is blamed first, and then the one furthest out.
    branch = int(np.flatnonzero(strength >= strength.max() * (1 - 1e-6))[-1])
    left = residual - np.outer(beyond[branch], gap[branch])
    usual = median(lasting(left - median(left[within[branch]], 0))[within[branch]], 0) if size[branch] else 0
    shown = np.std(contrast[branch] @ _drops(feeder, reading))
    if size[branch] <= max(EXPLAINED * shown, 2 * SLIGHT, STANDS_OUT * usual):
        return [], 0
    jumps = np.diff(gap[branch])
    if branch == len(feeder.name):
        cause = Cause.VOLTAGE_CONTROL if size[branch] > LARGE else Cause.OPEN_POINT
    elif spread(jumps) ** 2 < STEPPED * np.mean(jumps**2) and branch < feeder.lines:
        cause = Cause.VOLTAGE_CONTROL
    else:
        cause = Cause.OPEN_POINT if branch < feeder.lines else Cause.OTHER_FEEDER
    return [Misfit(cause, branch if branch < len(feeder.name) else -1, float(size[branch]))], float(strength[branch])


def _on_other_buses(fit: Fit, reading: Reading, residual: Floats) -> Finding:
    """The head that another node's voltage fits best, beside its own load; with its partner if two were swapped."""
    feeder, flow = fit.given.feeder, reading.flow
    nodes = np.log(np.abs(flow.phasor[np.r_[: feeder.lines, -1]]) * reading.zone_v[feeder.zone])
    nodes -= np.log(reading.zone_v[0])
    nodes -= nodes.mean(axis=1, keepdims=True)
    squares = np.mean(nodes[:, 1:] * nodes[:, :-1], axis=1)
    heads = np.flatnonzero(~np.isnan(residual[feeder.heads]).all(axis=1))
    if not len(heads):
        return [], 0
    branch, left = feeder.lines + heads, np.zeros((len(heads), len(nodes)))
    home = feeder.parent[branch]
    for k, number in enumerate(heads.tolist()):
        load = flow.power[:, branch[k]]
        basis = np.linalg.svd(load - load.mean(axis=1, keepdims=True), full_matrices=False)[2]
        # Its voltage at its HV terminals, less each node's, and less what its own load explains of that.
        own = np.vstack([np.nan_to_num(residual[1 + number]) + nodes[home[k]], basis])
        mix = np.column_stack([np.ones(len(nodes)), nodes @ basis.T - own[0] @ basis.T])
        left[k] = squares - 2 * np.sum(mix * _lagged_products(nodes, own), axis=1)
        left[k] += np.sum(mix @ _lagged_products(own, own) * mix, axis=1)
    left = np.maximum(left, 0) + SLIGHT**2 / 4
    at_home, best = left[np.arange(len(heads)), home], left.min(axis=1)
    moved, size = (
        (at_home > max(SLIGHT**2, STANDS_OUT * np.median(best))) & (best < BETTER_BUS * at_home),
        np.sqrt(at_home),
    )
    moved, gain = moved & (best < STANDS_OUT**2 * np.median(best)), at_home - best
    off = at_home > STANDS_OUT**2 * np.median(best)
    # [i, j]: whether head i fits the place of transformer j, and whether it fits that nameplate and not its own.
    there = left[:, home] < (best + np.where(moved, (at_home - best) / 4, at_home / 4))[:, None]
    tree = np.vstack([feeder.tree[: feeder.lines], np.zeros(len(feeder.name))])
    shared = tree[left.argmin(axis=1)] * np.hypot(*feeder.booked[:2]) @ tree[home].T
    there |= moved[:, None] & (shared > np.diag(shared)[:, None])
    plate = np.abs(np.log(fit.model.impedance[1, branch, None] + TINY) - np.log(feeder.booked[1, branch] + TINY))
    own_plate = np.diag(plate)[:, None]
    plate = (plate < np.minimum(OTHER_PLATE, own_plate / 2)) & (own_plate > OTHER_PLATE)
    place = there & moved[:, None]
    swapped = place & (place.T | plate.T | plate & off) | (there & plate) & (there & plate).T
    if swapped.any():
        i, j = np.unravel_index(np.argmax(swapped * (at_home + at_home[:, None] + plate.T)), swapped.shape)
        return [
            Misfit(Cause.SWAPPED_HEADS, int(branch[a]), float(size[a]), int(branch[b])) for a, b in ((i, j), (j, i))
        ], gain[[i, j]].sum() + TINY
    if not moved.any():
        return [], 0
    i = np.argmax(moved * gain)
    node = int(left[i].argmin())
    return [Misfit(Cause.OTHER_BUS, int(branch[i]), float(size[i]), node if node < feeder.lines else -1)], gain[i]


def _lagged_products(first: Floats, second: Floats) -> Floats:
    """The form whose value for a row with itself is the square of ``lasting``, for each pair of rows."""
    return (first[:, 1:] @ second[:, :-1].T + first[:, :-1] @ second[:, 1:].T) / (2 * (first.shape[1] - 1) + TINY)
