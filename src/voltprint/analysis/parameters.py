"""The tables of a calibration: parameters, suspect records, tap changes, regimes and voltages."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from voltprint.impedance.mv_model import FeederModel
from voltprint.model.network import PARAMETERS
from voltprint.model.notes import counted
from voltprint.model.readings import CHANNELS, LINE_CHANNELS, Samples
from voltprint.numerics.arrays import Floats, Ints
from voltprint.preprocess.feeder_meters import Metering

TAP = "tap_percent"
PARAMETER_STATUSES = {
    "identified": "the readings fix it to within 15%",
    "weak": "the readings help, but doubt remains",
    "booked": "the readings cannot tell, so the booked value stands",
}
WIDEST_IDENTIFIED = 0.3
"""The interval's width over the estimate."""
DOUBTFUL_GAIN = 0.35
"""A head whose gain is off by this part of a step might be on another tap."""
UNSEEN_STEPS = 2
"""How far from the books a tap with no head meter may well be."""


def parameter_table(model: FeederModel) -> pd.DataFrame:
    """Each transformer's five rows, then each line's two. ``far_off`` is there for the list of suspects."""
    feeder, notes, rows = model.feeder, _sums(model), []
    for number, branch in enumerate(range(feeder.lines, len(feeder.name))):
        rows += [_impedance(model, kind, branch, notes[branch] if kind < 2 else "") for kind in range(4)]
        rows.append((feeder.name[branch], TAP, feeder.tap_percent[number], *_tap(model, number), 0.0))
    for branch in np.argsort(feeder.name[: feeder.lines]).tolist():
        rows += [_impedance(model, kind, branch, notes[branch]) for kind in range(2)]
    columns = ["element", "parameter", "booked", "estimate", "low", "high", "status", "note", "far_off"]
    return pd.DataFrame(rows, columns=columns)


def _impedance(model: FeederModel, kind: int, branch: int, note: str) -> tuple:
    found, at = model.fitted.estimates, (kind, branch)
    booked, value, low, high = (table[at] for table in (model.feeder.booked, found.value, found.low, found.high))
    key = model.feeder.name[branch], PARAMETERS[kind], booked
    if booked == 0:
        return *key, 0.0, 0.0, 0.0, "booked", "Booked as zero, and kept so.", 0.0
    if not found.informed[at]:
        return *key, booked, min(low, booked), max(high, booked), "booked", note or "The readings cannot tell.", 0.0
    status = "identified" if high - low <= WIDEST_IDENTIFIED * value else "weak"
    return *key, value, low, high, status, note, found.far_off[at]


def _tap(model: FeederModel, number: int) -> tuple[float, float, float, str, str]:
    feeder, row = model.feeder, model.feeder.heads.start + number
    booked, step, tap = feeder.tap_percent[number], feeder.tap_step_percent[number], model.fitted.taps.last[number]
    if step == 0:
        return booked, booked, booked, "booked", "It has no tap changer."
    if np.isnan(model.metering.factor[row]):
        reach = UNSEEN_STEPS * step
        return booked, booked - reach, booked + reach, "booked", "No head meter shows its LV voltage."
    gain = 100 * (np.mean([own.voltage_gain[row] for own in model.fitted.models]) - 1)
    if abs(gain) > DOUBTFUL_GAIN * step:
        note = f"The head meter reads {gain:+.1f}% from this tap's voltage, so the tap or the meter may be off."
        return tap, tap - step, tap + step, "weak", note
    return tap, tap, tap, "identified", ""


def _sums(model: FeederModel) -> list[str]:
    """For each branch, a note on the others that carry the same loads with no voltage meter in between."""
    feeder = model.feeder
    seen_by = feeder.meter_path[~np.isnan(model.metering.factor)]
    signature = np.vstack([feeder.path[feeder.lines :], seen_by]).T
    alike = defaultdict(list)
    for branch in np.flatnonzero(feeder.booked[:2].any(axis=0) & seen_by.any(axis=0)):
        alike[signature[branch].tobytes()].append(branch)
    notes = ["" if seen else "No voltage meter lies beyond it." for seen in seen_by.sum(axis=0)]
    for group in (group for group in alike.values() if len(group) > 1):
        for branch in group:
            notes[branch] = f"Seen only as a sum with {', '.join(feeder.name[b] for b in group if b != branch)}."
    return notes


SURE_ENOUGH = {"r_ohm": 0.7, "x_ohm": 0.7, "g_siemens": 0.9, "b_siemens": 0.9}
USUAL_KVA = np.array(
    [25, 30, 50, 63, 80, 100, 125, 160, 200, 250, 315, 400, 500, 630, 800, 1000, 1250, 1600, 2000, 2500]
)
QUANTITY = {
    "r_ohm": "Resistance",
    "x_ohm": "Reactance",
    "g_siemens": "No-load loss",
    "b_siemens": "Magnetising current",
}
TOGETHER = 0.15
"""R and X both this far from the books on one side, in log, point to another rating or another length."""


def suspect_table(model: FeederModel, parameters: pd.DataFrame) -> pd.DataFrame:
    """Wrong taps first, as one step moves the voltage more than a wrong impedance does; then by the error's size."""
    is_tap = parameters.parameter == TAP
    taps = parameters[is_tap & ~parameters.booked.between(parameters.low - 1e-6, parameters.high + 1e-6)]
    taps = taps.assign(
        size=(taps.estimate - taps.booked).abs(), reason=[_suspect_tap(model, row) for row in taps.itertuples()]
    )
    rest = parameters[~is_tap & (parameters.booked > 0) & (parameters.estimate > 0)]
    rest = rest.assign(ratio=rest.estimate / rest.booked)
    ratios = rest.set_index(["element", "parameter"]).ratio.to_dict()
    rest = rest[rest.far_off > rest.parameter.map(SURE_ENOUGH)]
    reasons = [_suspect_impedance(model, row, ratios) for row in rest.itertuples()]
    rest = rest.assign(size=np.abs(np.log(rest.ratio)) * rest.far_off, reason=reasons)
    columns = ["element", "parameter", "reason", "booked", "estimate"]
    ranked = (part.sort_values("size", ascending=False, kind="stable")[columns] for part in (taps, rest))
    table = pd.DataFrame([row for part in ranked for row in part.itertuples(index=False)], columns=columns)
    return table.astype({"booked": float, "estimate": float})


def _number(model: FeederModel, element: str) -> int:
    """The transformer's number; negative for a line."""
    return list(model.feeder.name).index(element) - model.feeder.lines


def _suspect_tap(model: FeederModel, row: Any) -> str:
    number = _number(model, row.element)
    steps = round(abs(row.estimate - row.booked) / model.feeder.tap_step_percent[number])
    changes = [change.at for change in model.fitted.taps.changes if change.transformer == number]
    return (
        f"The LV voltage fits a tap of {row.estimate:+.3g}%, "
        f"{counted(steps, 'step')} from the booked {row.booked:+.3g}%"
        + (f"; it last changed on {changes[-1].date()}." if changes else ".")
    )


def _suspect_impedance(model: FeederModel, row: Any, ratios: dict[tuple[str, str], float]) -> str:
    number, higher = _number(model, row.element), row.ratio > 1
    series = np.log([ratios.get((row.element, name), 1) for name in ("r_ohm", "x_ohm")])
    together = (series > TOGETHER).all() or (series < -TOGETHER).all()
    if number < 0:
        if together:
            cause = f"the line may be {'longer' if higher else 'shorter'} than booked, or of another conductor"
        elif row.parameter == "x_ohm":
            cause = f"check its length, and whether it is {'overhead line' if higher else 'cable'}"
        else:
            cause = "the conductor may be " + (
                "thinner than booked, or have a bad joint" if higher else "thicker than booked"
            )
    elif together:
        booked_kva = model.feeder.kva[number]
        kva = booked_kva / np.exp(series[1])
        usual = USUAL_KVA[np.abs(np.log(USUAL_KVA / kva)).argmin()]
        likely = usual if abs(usual / kva - 1) < 0.13 and usual != booked_kva else float(f"{kva:.2g}")
        cause = f"it behaves like a transformer of about {likely:g} kVA, not the booked {booked_kva:g} kVA"
    else:
        cause = {
            "r_ohm": "check the nameplate's load loss" + (", and look for a bad connection" if higher else ""),
            "x_ohm": "check the nameplate's kVA and short-circuit voltage",
            "g_siemens": "check the nameplate's no-load loss" + (", and look for an unmetered load" if higher else ""),
            "b_siemens": "check the nameplate's no-load current",
        }[row.parameter]
    return f"{QUANTITY[row.parameter]} is {row.ratio:.2g} times the booked value: {cause}. {row.note}".strip()


def tap_table(model: FeederModel) -> pd.DataFrame:
    """One row for each change of tap, in order of time."""
    feeder, taps, rows = model.feeder, model.fitted.taps, []
    now = taps.first.copy()
    for change in taps.changes:
        name = feeder.name[feeder.lines + change.transformer]
        rows.append((name, change.at, now[change.transformer], change.percent))
        now[change.transformer] = change.percent
    return pd.DataFrame(rows, columns=["element", "changed_at", "tap_before_percent", "tap_after_percent"])


def regime_table(model: FeederModel, described: pd.DataFrame) -> pd.DataFrame:
    """One row for each set and element: the set's description, and the element's values in it."""
    if described.empty:
        return pd.DataFrame(columns=["regime", "element", *PARAMETERS])
    names = model.feeder.name
    values = np.hstack([own.impedance for own in model.fitted.models])
    rows = described.loc[described.index.repeat(len(names))].reset_index(drop=True)
    return rows.assign(element=np.tile(names, len(described)), **dict(zip(PARAMETERS, values, strict=True)))


def voltage_table(metering: Metering, times: pd.DatetimeIndex, voltage_v: Floats, samples: Samples) -> pd.DataFrame:
    """A row for each head and primary channel and time. A meter that never gave a voltage gets it line to line."""
    scale = metering.scale.copy()
    scale[np.isnan(metering.factor), 0] = 1
    steps, parts = times.as_unit("us").asi8, []
    between = metering.between_terminals
    if not any(channel in samples.channel_names for channel in LINE_CHANNELS):
        # Some meters call their line-to-line voltages L1, L2 and L3.
        between &= ~np.isin(metering.meter, samples.meter[np.isin(samples.channel, CHANNELS[1:])])
    for row in 1 + np.flatnonzero(metering.meter[1:] != ""):
        stamps = samples.times(_own_stamps(steps, samples, metering.meter[row]))
        names = ("", *LINE_CHANNELS) if between[row] else CHANNELS
        for channel in np.flatnonzero(~np.isnan(scale[row])):
            key = {"timestamp": stamps, "meter": metering.meter[row], "channel": names[channel]}
            parts.append(pd.DataFrame({**key, "voltage": voltage_v[row] * scale[row, channel]}))
    table = pd.concat(parts, ignore_index=True)
    return table if (table.channel != "").any() else table.drop(columns="channel")


def _own_stamps(steps: Ints, samples: Samples, meter: str) -> Ints:
    """The common times, each replaced by the meter's own stamp where its reading was moved there."""
    own = samples.instants[np.unique(samples.instant_of[(samples.meter == meter)[samples.channel_of]])]
    nearest = np.searchsorted((steps[1:] + steps[:-1]) // 2, own, "right")
    distance = np.abs(own - steps[nearest])
    moved = (2 * distance <= np.diff(steps).min(initial=np.iinfo(np.int64).max)) & ~np.isin(steps, own)[nearest]
    stamps = steps.copy()
    stamps[nearest[moved]] = own[moved]
    return stamps
