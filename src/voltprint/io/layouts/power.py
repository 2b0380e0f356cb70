"""Turn whatever the sources say of power into each channel's kW and kvar."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.data.arrays import Floats
from voltprint.data.errors import InputError
from voltprint.data.samples import Samples
from voltprint.data.wording import counted
from voltprint.io.layouts.energy import mean_power
from voltprint.io.layouts.levels import LEAST_VOLTS
from voltprint.io.layouts.measures import FORMS, key
from voltprint.io.layouts.rows import having, per_meter, turn

QUANTITIES = ("voltage", "p_kw", "q_kvar")


def with_power(samples: Samples, notes: list[str]) -> Samples:
    """The samples with a voltage, if only a blank one, and no quantity but ``QUANTITIES``."""
    values = {name: own for name, own in samples.values.items() if name in ("current", "power_factor", "angle")}
    values["voltage"] = samples.values.get("voltage", np.broadcast_to(np.float32(np.nan), len(samples.channel_of)))
    values |= {key(quantity): net for quantity in "pq" if (net := _net(samples, quantity, notes)) is not None}
    samples = _share_totals(replace(samples, values=values), notes)
    values = samples.values | _from_angle(samples, notes)
    final = {name: np.require(values[name], np.float32, "W") for name in QUANTITIES if name in values}
    return replace(samples, values=final)


def _first(choices: Iterable[Floats | None]) -> Floats | None:
    """For each row, the first of the ``choices`` that has a value."""
    best = None
    for values in choices:
        if values is not None:
            best = values if best is None else np.where(np.isnan(best), values, best)
    return best


def _net(samples: Samples, quantity: str, notes: list[str]) -> Floats | None:
    """Consumption less generation."""

    def rate(flow: str) -> Floats | None:
        return _first(
            mean_power(samples, values, form, bool(flow), notes) if form else values
            for form in FORMS
            if (values := samples.values.get(key(quantity, flow, form))) is not None
        )

    net, taken, given = rate(""), rate("import"), rate("export")
    flows = [flow for flow in (taken, None if given is None else -np.abs(given)) if flow is not None]
    if len(flows) < 2:
        return _first([net, *flows])
    has = [having(samples, ~np.isnan(flow))[samples.channel_of] for flow in flows]
    both = np.where(has[0] & has[1], flows[0] + flows[1], np.where(has[0], flows[0], flows[1]))
    if halves := int((np.isnan(both) & ~(np.isnan(flows[0]) & np.isnan(flows[1]))).sum()):
        notes.append(f"Left the power blank in {counted(halves, 'row')} with only one of its import and export.")
    return _first([net, both])


def _share_totals(samples: Samples, notes: list[str]) -> Samples:
    """Give to its phases what a meter reports only as a whole. They are those with a voltage, if it has any."""
    whole = samples.channel == ""
    if not (whole & (per_meter(samples, ~whole) > 0)).any():
        return samples
    volts = having(samples, ~np.isnan(samples.values["voltage"]))
    loaded = having(samples, np.any([~np.isnan(values) for values in samples.values.values()], axis=0))
    phases = np.where(per_meter(samples, volts) > 0, volts, loaded & ~whole)
    totals = whole & ~volts & (per_meter(samples, phases) > 0)
    phases &= per_meter(samples, totals) > 0
    if not totals.any():
        return samples
    source, target = np.flatnonzero(totals[samples.channel_of]), np.flatnonzero(phases[samples.channel_of])
    rows = np.concatenate([source, target])
    meter = pd.factorize(samples.meter)[0].astype(np.int64)
    turns = turn(samples.channel_of[rows].astype(np.int64) * len(samples.instants) + samples.instant_of[rows])
    stamp = meter[samples.channel_of[rows]] * len(samples.instants) + samples.instant_of[rows]
    moment = pd.factorize(stamp * (turns.max(initial=0) + 1) + turns)[0]
    given, own = moment[: len(source)], moment[len(source) :]

    count = per_meter(samples, phases)[samples.channel_of[target]]
    current = np.abs(samples.values.get("current", np.full(len(samples.channel_of), np.nan))[target])
    summed = np.bincount(own, current)[own]
    by_current = (summed > 0) & (np.bincount(own)[own] == count)
    share = np.divide(current, summed, out=1 / count, where=by_current)
    values, shared = dict(samples.values), np.zeros(len(target), bool)
    for name in values.keys() - {"voltage", "current"}:
        total = np.full(len(rows), np.nan)
        total[given] = values[name][source]
        lacking = np.isnan(values[name][target])
        values[name] = values[name].copy()
        values[name][target[lacking]] = (total[own] * (share if name in QUANTITIES else 1))[lacking]
        shared |= lacking & (np.abs(total[own]) > 0) & (name in QUANTITIES)
    for chosen, how in ((shared & by_current, "by current"), (shared & ~by_current, "equally")):
        if meters := len(np.unique(meter[samples.channel_of[target[chosen]]])):
            notes.append(f"Shared the total power of {counted(meters, 'meter')} among the phases {how}.")
    if unplaced := int((~np.isin(given, own)).sum()):
        notes.append(f"Left out {counted(unplaced, 'three-phase total')} at times with no reading of the phases.")
    return replace(samples, values=values).take(~totals)


def _from_angle(samples: Samples, notes: list[str]) -> dict[str, Floats]:
    """P and Q for the channels that lack them, from a power factor or an angle with the power or the current."""
    values = samples.values
    p, q = values.get("p_kw"), values.get("q_kvar")
    angle = np.radians(values["angle"]) if "angle" in values else None
    angle = _first([angle, _lag(values["power_factor"], notes) if "power_factor" in values else None])
    if angle is None:
        if "current" in values and p is None:
            notes.append("Did not use the current: it gives no power without a power factor or an angle.")
        return {}
    sines = None
    if "current" in values:
        kva = values["voltage"] * values["current"] / 1e3
        lacking = ~np.isnan(kva) & (p is None or np.isnan(p))
        if (volts := values["voltage"][lacking & (kva != 0)]).size and np.median(volts) < LEAST_VOLTS:
            raise InputError(
                f"{samples.name}: power cannot be had from the current, as the voltage is not in volts; "
                "if it is in kV, say so with --column TITLE=voltage_kv"
            )
        if lacking.any():
            notes.append("Worked out power from the voltage, the current and its power factor or angle.")
            p, sines = _first([p, kva * np.cos(angle)]), np.where(lacking, kva * np.sin(angle), np.nan)
    if p is None:
        notes.append("Did not use the power factor or angle: there is no power or current beside it.")
        return {}
    cosine = np.abs(np.cos(angle))
    tangents = np.abs(p) * np.sin(angle) / np.where(cosine > 1e-3, cosine, np.nan)
    if q is None and "power_factor" in values:
        notes.append("Worked out reactive power from the power factor, taken as lagging.")
    reactive = _first([q, sines, np.where(p == 0, 0, tangents)])
    assert reactive is not None
    return {"p_kw": p, "q_kvar": reactive}


def _lag(factor: Floats, notes: list[str]) -> Floats:
    """The angle of a power factor, which may be in percent. A negative one means export."""
    if (np.abs(factor) > 1.5).sum() > 0.5 * (np.abs(factor) > 0).sum():
        factor = factor / 100
    if (impossible := np.abs(factor) > 1.01).any():
        notes.append(f"Left out {counted(int(impossible.sum()), 'power factor')} above 1.")
    return np.arccos(np.where(impossible, np.nan, np.clip(factor.astype(float), -1, 1)))
