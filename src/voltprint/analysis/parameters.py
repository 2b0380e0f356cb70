"""The tables of a calibration: parameters, suspect records, tap changes, regimes and voltages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from voltprint.impedance.calibrated import FeederModel, NetworkModel
from voltprint.impedance.mv_prior import sums
from voltprint.model.feeders import feeders_of
from voltprint.model.misfits import MISPLACED, Cause, Misfit, in_doubt, parted
from voltprint.model.multiphase import STANDARD_KVA
from voltprint.model.network import PARAMETERS, Feeder, Network
from voltprint.model.notes import counted, examples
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
SLIGHT_PART = 0.15
"""The most that the other parts of a sum may come to, beside a value, for that value to count as seen by itself.

Even if they were twice as large, it would still be within what ``identified`` means.
"""
WRONG_SHAPE = "It is far from the books, but so is the feeder's shape or load, which may be why; see misfits.csv."
VOUCHING = 3
"""The fewest taps that must fit the books to show the MV voltage where no meter does."""
UNSEEN_STEPS = 2
"""How far from the books a tap with no head meter may well be."""


def parameter_table(model: NetworkModel) -> pd.DataFrame:
    """Each transformer's five rows, then each line's two. ``far_off`` is there for the list of suspects."""
    rows = [row for part in model.feeders for row in _Rows(part).all()]
    fitted = {row[0] for row in rows}
    for feeder in feeders_of(model.books):
        booked, note = feeder.at_taps(feeder.tap_percent), "Its feeder has too few readings."
        for branch in (k for k in _in_order(feeder) if feeder.name[k] not in fitted):
            own = dict(
                zip(PARAMETERS, booked[:, branch] if branch >= feeder.lines else booked[:2, branch], strict=False)
            )
            own |= {TAP: feeder.tap_percent[branch - feeder.lines]} if branch >= feeder.lines else {}
            rows += [(feeder.name[branch], name, x, x, np.nan, np.nan, "booked", note, 0.0) for name, x in own.items()]
    columns = ["element", "parameter", "booked", "estimate", "low", "high", "status", "note", "far_off"]
    return pd.DataFrame(rows, columns=columns)


def _in_order(feeder: Feeder) -> list[int]:
    return [*(feeder.lines + np.flatnonzero(~feeder.is_customer)), *np.argsort(feeder.name[: feeder.lines])]


class _Rows:
    """One feeder's rows of ``parameters.csv``."""

    def __init__(self, model: FeederModel) -> None:
        self._model, self._found, misfits = model, model.fitted.estimates, model.fitted.misfits
        self._feeder, lost = parted(model.feeder, misfits)
        self._heard = ~np.isnan(model.metering.factor) & ~lost
        self._shape_in_doubt = any(
            misfit.cause in (*MISPLACED, Cause.RING, Cause.UNMETERED_PLANT) for misfit in misfits
        )
        self._booked = self._feeder.at_taps(model.fitted.taps.last)
        self._blamed = in_doubt(model.feeder, misfits, self._heard)
        self._partners = {(kind, k): np.setdiff1d(own, k) for kind, own in sums(self._feeder, self._heard) for k in own}
        self._seen = np.count_nonzero(self._feeder.meter_path[self._heard], axis=0)

    def all(self) -> Iterator[tuple]:
        feeder = self._feeder
        for branch in _in_order(feeder):
            for kind, parameter in enumerate(PARAMETERS if branch >= feeder.lines else PARAMETERS[:2]):
                yield feeder.name[branch], parameter, self._booked[kind, branch], *self._impedance(kind, branch)
            if (number := branch - feeder.lines) >= 0:
                yield feeder.name[branch], TAP, feeder.tap_percent[number], *self._tap(number), 0.0

    def _impedance(self, kind: int, branch: int) -> tuple[float, float, float, str, str, float]:
        found, at = self._found, (kind, branch)
        booked, value, low, high = (table[at] for table in (self._booked, found.value, found.low, found.high))
        partners = self._partners.get(at, np.zeros(0, int))
        rest = np.maximum(self._booked, found.value)[kind, partners].sum() if len(partners) else 0
        note = ""
        if branch in self._blamed:
            note = self._doubt(branch)
        elif branch < self._feeder.lines and found.far_off[at] > 0.5 and self._shape_in_doubt:
            return value, min(low, booked), max(high, booked), "weak", WRONG_SHAPE, 0.0
        elif rest > SLIGHT_PART * value:
            note = f"Seen only as a sum with {examples(self._feeder.name[partners])}."
        elif kind < 2 and not self._seen[branch]:
            note = "No voltage meter lies beyond it."
        if booked == 0:
            return 0.0, 0.0, 0.0, "booked", "Booked as zero, and kept so.", 0.0
        if not found.informed[at]:
            return booked, min(low, booked), max(high, booked), "booked", note or "The readings cannot tell.", 0.0
        status = "identified" if high - low <= WIDEST_IDENTIFIED * value and not note else "weak"
        return value, low, high, status, note, found.far_off[at] * (rest < value)

    def _tap(self, number: int) -> tuple[float, float, float, str, str]:
        feeder, fitted, row = self._feeder, self._model.fitted, self._feeder.heads.start + number
        booked, step, tap = feeder.tap_percent[number], feeder.tap_step_percent[number], fitted.taps.last[number]
        misfit = self._blamed.get(feeder.lines + number)
        if step == 0:
            return booked, booked, booked, "booked", "It has no tap changer."
        if np.isnan(self._model.metering.factor[row]) or (misfit and misfit.hides_level):
            note = self._doubt(feeder.lines + number) if misfit else "No head meter shows its LV voltage."
            return booked, booked - UNSEEN_STEPS * step, booked + UNSEEN_STEPS * step, "booked", note
        gain = 100 * (np.mean([own.voltage_gain[row] for own in fitted.models]) - 1)
        if (
            misfit
            and misfit.cause != Cause.REACTIVE
            and (misfit.cause != Cause.UNEXPLAINED or 100 * misfit.size > DOUBTFUL_GAIN * step / 2)
        ):
            note = self._doubt(feeder.lines + number)
        elif abs(gain) > DOUBTFUL_GAIN * step:
            note = f"The head meter reads {gain:+.1f}% from this tap's voltage, so the tap or the meter may be off."
        elif not self._has_level(row):
            note = "No meter shows its MV voltage, so the taps around it may all be off together."
        else:
            return tap, tap, tap, "identified", ""
        return tap, tap - step, tap + step, "weak", note

    def _has_level(self, row: int) -> bool:
        """Whether the MV voltage in a meter's zone is measured, or enough taps there fit the books to vouch for it."""
        feeder, lost = parted(
            self._model.feeder, [one for one in self._model.fitted.misfits if one.hides_level or one.branch >= 0]
        )
        heard = ~np.isnan(self._model.metering.factor) & ~lost & (feeder.meter_zone == feeder.meter_zone[row])
        tapped = heard[feeder.heads] & ~feeder.is_customer
        agree = np.isclose(self._model.fitted.taps.last, feeder.tap_percent)[tapped]
        return bool(heard.sum() > tapped.sum() or agree.sum() >= max(VOUCHING, 2 * np.sum(~agree)))

    def _doubt(self, branch: int) -> str:
        misfit = self._blamed[branch]
        place = f"at {self._feeder.name[misfit.branch]!r}" if misfit.branch >= 0 else "of this feeder"
        return f"The model does not explain the readings {place} ({misfit.cause}); see misfits.csv."


def misfit_table(model: NetworkModel) -> pd.DataFrame:
    """One row for each thing that the model does not explain, with the meters that show it."""
    rows = []
    for part in model.feeders:
        for misfit in sorted(part.fitted.misfits, key=lambda one: (list(Cause).index(one.cause), -abs(one.size))):
            feeder, meters = part.feeder, part.metering.meter[misfit.meters(part.feeder)]
            element = feeder.name[misfit.branch] if misfit.branch >= 0 else feeder.bus[-1]
            cause, reason = misfit.cause, _reason(model, feeder, misfit)
            if cause == Cause.OTHER_BUS and any(
                one.cause in (Cause.OPEN_POINT, Cause.RING) for one in part.fitted.misfits
            ):
                cause, reason = Cause.UNEXPLAINED, f"{reason} That may only follow from the feeder's other misfits."
            rows.append((element, str(cause), ", ".join(meters[meters != ""]), reason))
    return pd.DataFrame(rows, columns=["element", "cause", "meters", "reason"])


def _reason(model: NetworkModel, feeder: Feeder, misfit: Misfit) -> str:
    size, other = f"{100 * misfit.size:.2g}%", misfit.other or 0
    match misfit.cause:
        case Cause.SWAPPED_HEADS:
            return f"Its head's voltage fits the place of {feeder.name[other]!r}, and the reverse; check the records."
        case Cause.OTHER_BUS:
            booked = feeder.bus[int(feeder.parent[misfit.branch])]
            return f"Its voltage follows bus {feeder.bus[other]!r} or one near it, and not the booked {booked!r}."
        case Cause.OTHER_FEEDER:
            return (
                f"Its voltage moves by {size} against the rest and follows no bus here. It is probably fed from "
                "elsewhere, has a tap changer that the books lack, or has another transformer's head meter."
            )
        case Cause.OPEN_POINT if misfit.branch < 0:
            return (
                f"The voltages move together by {size} against the source's. A ring may be closed that the books have "
                "open, or there may be load or generation that no meter shows."
            )
        case Cause.OPEN_POINT:
            ties = _open_beside(
                model.books,
                [feeder.bus[k] for k in np.flatnonzero(feeder.tree[: feeder.lines, misfit.branch]).tolist()],
            )
            through = f", such as {examples(ties)}, which the books have open" if ties else ""
            return (
                f"The voltages beyond it move together by {size} against the rest. That part may be fed another way"
                f"{through}, or may have load or generation that no meter shows. Check this line's own ohms too."
            )
        case Cause.VOLTAGE_CONTROL if misfit.branch < 0:
            return (
                f"The source meter's voltage moves by {size} against all the others. It may be on another busbar, "
                "or a regulator may lie between."
            )
        case Cause.VOLTAGE_CONTROL:
            return f"The voltages beyond it jump together by about {size}, as a regulator or capacitor makes them."
        case Cause.UNMETERED_PLANT:
            return (
                f"The source's power differs from the transformers' by {misfit.size / 1e3:+,.0f} kW on average, or in "
                "its vars, by more than losses explain. Look for an MV customer, a generator, a capacitor or a "
                "transformer that the books lack or have on another feeder."
            )
        case Cause.RING:
            return (
                f"It fits {misfit.size:.2g} times its booked impedance, and other lines are as far off. A ring may be "
                "closed that the books have open."
            )
        case Cause.REACTIVE:
            return (
                f"Its X fits {misfit.size:.2g} times the booked value while its R does not follow, as it would for "
                "another rating. Check the reactive power that its head meter reports."
            )
        case Cause.UNIT if misfit.branch < 0:
            return (
                f"The usual transformer has {misfit.size:.2g} times its booked reactance. Check the unit of the "
                "powers, and of kva and uk_percent."
            )
        case Cause.UNIT:
            return f"It fits {misfit.size:.2g} times its booked impedance; check its unit, and for a parallel path."
    return (
        f"On days that it was not fitted to, the model misses this voltage by {size}, which is large beside its drops."
    )


def _open_beside(books: Network, buses: list[str]) -> list[str]:
    """The lines that the books have open, and that end at one of these buses."""
    own, lines = books.buses.index[books.buses.id.isin(buses)], books.lines[~books.switched_in("lines")]
    return list(lines.id[lines.from_bus.isin(own) | lines.to_bus.isin(own)])


SURE_ENOUGH = {"r_ohm": 0.7, "x_ohm": 0.7, "g_siemens": 0.9, "b_siemens": 0.9}
USUAL_KVA = np.array(STANDARD_KVA["IEC"])
QUANTITY = {
    "r_ohm": "Resistance",
    "x_ohm": "Reactance",
    "g_siemens": "No-load loss",
    "b_siemens": "Magnetising current",
}
TOGETHER = 0.15
"""R and X both this far from the books on one side, in log, point to another rating or another length."""


def suspect_table(model: NetworkModel, parameters: pd.DataFrame) -> pd.DataFrame:
    """Wrong taps first, as one step moves the voltage more than a wrong impedance does; then by the error's size."""
    part = {name: one for one in model.feeders for name in one.feeder.name}
    on_load = {
        name
        for one in model.feeders
        for name in one.feeder.name[one.feeder.lines :][one.fitted.models[0].held_v[one.feeder.heads] > 0]
    }
    is_tap = parameters.parameter == TAP
    taps = parameters[is_tap & ~parameters.booked.between(parameters.low - 1e-6, parameters.high + 1e-6)]
    taps = taps[(taps.status != "booked") & ~taps.element.isin(on_load) & ~taps.note.str.contains("misfits.csv")]
    taps = taps.assign(
        size=(taps.estimate - taps.booked).abs(),
        reason=[_suspect_tap(part[row.element], row) for row in taps.itertuples()],
    )
    rest = parameters[~is_tap & (parameters.booked > 0) & (parameters.estimate > 0)]
    rest = rest.assign(ratio=rest.estimate / rest.booked)
    ratios = rest.set_index(["element", "parameter"]).ratio.to_dict()
    rest = rest[rest.far_off > rest.parameter.map(SURE_ENOUGH)]
    reasons = [_suspect_impedance(part[row.element], row, ratios) for row in rest.itertuples()]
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


def tap_table(model: NetworkModel) -> pd.DataFrame:
    """One row for each change of tap, in order of time."""
    rows = []
    for part in model.feeders:
        now = part.fitted.taps.first.copy()
        for change in part.fitted.taps.changes:
            name = part.feeder.name[part.feeder.lines + change.transformer]
            rows.append((name, change.at, now[change.transformer], change.percent))
            now[change.transformer] = change.percent
    rows.sort(key=lambda row: row[1])
    return pd.DataFrame(rows, columns=["element", "changed_at", "tap_before_percent", "tap_after_percent"])


def regime_table(parts: Sequence[FeederModel], described: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One row for each set and element of these feeders: the set's description, and the element's values in it."""
    tables = []
    for part, sets in zip(parts, described, strict=True):
        feeder, taps = part.feeder, part.fitted.taps.last
        values = np.hstack([replace(feeder, booked=own.impedance).at_taps(taps) for own in part.fitted.models])
        rows = sets.loc[sets.index.repeat(len(feeder.name))]
        rows = rows.assign(element=np.tile(feeder.name, len(sets)), **dict(zip(PARAMETERS, values, strict=True)))
        tables.append(rows[~rows.element.isin(feeder.customers)])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["regime", "element", *PARAMETERS])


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
    return pd.concat(parts, ignore_index=True)


def _own_stamps(steps: Ints, samples: Samples, meter: str) -> Ints:
    """The common times, each replaced by the meter's own stamp where its reading was moved there."""
    own = samples.instants[np.unique(samples.instant_of[(samples.meter == meter)[samples.channel_of]])]
    nearest = np.searchsorted((steps[1:] + steps[:-1]) // 2, own, "right")
    distance = np.abs(own - steps[nearest])
    moved = (2 * distance <= np.diff(steps).min(initial=np.iinfo(np.int64).max)) & ~np.isin(steps, own)[nearest]
    stamps = steps.copy()
    stamps[nearest[moved]] = own[moved]
    return stamps
