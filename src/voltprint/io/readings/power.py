"""Turn whatever the sources say of power or energy into each channel's kW and kvar."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.io.readings.channels import LEAST_VOLTS, earlier_repeats, having, per_meter
from voltprint.io.readings.measures import FORMS, key
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.readings import Samples
from voltprint.numerics.arrays import Bools, Floats, Ints
from voltprint.preprocess.time_grid import HOUR

RISING = 0.9
"""A series is a register if more than this share of its changes are rises."""
CREEPING = 0.002
"""A series is also a register if its median change is under this share of its size, as with net energy."""
FEWEST_CHANGES = 20
"""A channel with fewer changes is judged with all the others."""
STEADY_RUN = 8
"""Where this many gaps in a row are equal, that gap is the interval, even if the meter usually has another."""
LARGEST_ROLLOVER = 3
"""A fall in a register is a reset if, as a rollover, it would mean over this many times the largest usual rise."""
OTHER_SIGN = 0.02
"""If more than this share of the power factors beside an import are negative, their sign is not that of P."""

QUANTITIES = ("voltage", "p_kw", "q_kvar")


def with_power(samples: Samples, notes: list[Note]) -> Samples:
    """Reduce the samples to voltage (V), active power (kW) and reactive power (kvar).

    Power is the import less the export. It is taken from the first of these that a row has: a power, an energy per
    interval, a register, or a current with a power factor or an angle. A total that a meter reports for all its phases
    is shared among them. The result always has a voltage, which may be blank. Each conversion goes into ``notes``.

    Raises:
        InputError: Power has to come from the current, but the voltage is not in volts.
    """
    values = {name: own for name, own in samples.values.items() if name in ("current", "power_factor", "angle")}
    values["voltage"] = samples.values.get("voltage", np.broadcast_to(np.float32(np.nan), len(samples.channel_of)))
    values |= {key(quantity): net for quantity in "pq" if (net := _net(samples, quantity, notes)) is not None}
    samples = _share_totals(replace(samples, values=values), notes)
    values = samples.values | _from_angle(samples, notes)
    final = {name: np.require(values[name], np.float32, "W") for name in QUANTITIES if name in values}
    return replace(samples, values=final)


def _net(samples: Samples, quantity: str, notes: list[Note]) -> Floats | None:
    """Consumption less generation."""

    def rate(flow: str) -> Floats | None:
        return _first(
            _mean_power(samples, values, form, bool(flow), notes) if form else values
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
        notes.append(
            Note(
                f"Left the power blank in {counted(halves, 'row')} with only one of its import and export.",
                NoteCode.LEFT_OUT,
            )
        )
    return _first([net, both])


def _mean_power(samples: Samples, energy: Floats, form: str, one_way: bool, notes: list[Note]) -> Floats:
    """For each row, the mean power in kW or kvar since the reading before, from ``energy`` in kWh or kvarh.

    P = E / Δt for an energy per interval, and P = (E[k] - E[k-1]) / Δt for a register, with Δt in hours. ``form`` is as
    in ``Measure``. A register that is ``one_way`` counts only import or only export, so it should never fall.
    """
    power = np.full(len(energy), np.nan, np.float32)
    if (blank := np.isnan(energy)).all():
        return power
    rows = np.flatnonzero(~blank) if blank.any() else slice(None)
    channel, instant, given = samples.channel_of[rows], samples.instant_of[rows], energy[rows]
    first, repeat_of = _distinct(channel.astype(np.int64) * len(samples.instants) + instant)
    channel, value = channel[first], given[first]
    starts = np.flatnonzero(np.append(True, channel[1:] != channel[:-1]))
    hours, step = _changes(samples.instants.take(instant[first]), starts) / HOUR, _changes(value, starts)
    interval = _interval(hours, starts)
    register = np.ones(len(starts), bool) if form == "register" else _is_register(value, step, hours, starts, form)
    rate, reset = value / interval, np.zeros(len(value), bool)
    if register.any():
        running = _spread(register, starts, len(value))
        step, reset = _register_steps(value, step, starts, one_way)
        step[hours > 1.5 * interval] = np.nan
        interval, reset = np.where(running, hours, interval), reset & running
        rate = np.where(running, step, value) / interval

    # A repeated row that differs gets a different power, so that the conflict is reported with all others.
    power[rows] = rate[repeat_of] + (given - value[repeat_of]) / interval[repeat_of]
    for chosen, what in ((register, "a running register"), (~register, "the amount in each interval")):
        if chosen.any():
            note = Note(f"Worked out power from energy, read as {what}.", NoteCode.CONVERTED)
            notes += [] if note in notes else [note]
    if reset.any():
        meters = examples(np.unique(samples.meter[channel[reset]]))
        notes.append(
            Note(
                f"Left the power blank at {counted(int(reset.sum()), 'reset')} of an energy register: {meters}.",
                NoteCode.LEFT_OUT,
            )
        )
    return power


def _interval(hours: Floats, starts: Ints) -> Floats:
    """The length of the interval that ends at each reading, which a missing reading does not change."""
    runs = np.flatnonzero(np.append(True, hours[1:] != hours[:-1]))
    usual = _quantile(hours, starts, 0.4)[np.searchsorted(starts, runs, "right") - 1]
    lengths = np.diff(runs, append=len(hours))
    own = np.where(lengths >= STEADY_RUN, hours[runs], usual)
    own = np.where(np.isnan(hours[runs]) & ~np.isnan(usual), np.roll(own, -1), own)
    if (alone := np.isnan(own)).any() and not alone.all():
        own[alone] = np.median(np.repeat(own[~alone], lengths[~alone]))
    return np.repeat(own, lengths)


def _is_register(value: Floats, step: Floats, hours: Floats, starts: Ints, form: str) -> Bools:
    """For each channel, whether its energy is a running total.

    An energy that is titled as per interval may be one too: OBIS 1.9.0 may run on from the start of the billing period.
    It is taken for one only if it keeps rising for a day, which no load does.
    """
    change = np.abs(step)
    changes, rises = (np.add.reduceat(own > 0, starts, dtype=int) for own in (change, step))
    if form == "interval":
        if not (judged := changes >= FEWEST_CHANGES).any() or not (rising := judged & (rises > RISING * changes)).any():
            return np.zeros(len(starts), bool)
        rising &= np.add.reduceat(np.nan_to_num(hours), starts) >= 23
        return np.where(judged, rising, 2 * rising.sum() > judged.sum())
    change[change == 0] = np.nan
    creeping = _quantile(change, starts, 0.5) < CREEPING * _quantile(np.abs(value), starts, 0.5)
    together = rises.sum() >= RISING * changes.sum()
    return np.where(changes >= FEWEST_CHANGES, (rises > RISING * changes) | creeping, together)


def _register_steps(value: Floats, step: Floats, starts: Ints, one_way: bool) -> tuple[Floats, Bools]:
    """A register's steps, carried over each rollover and blank at each reset; and where the resets are."""
    before = value - step
    fell = step < 0
    if not one_way:  # a register of net energy also falls, but by little
        usual = _spread(_quantile(np.abs(step), starts, 0.9), starts, len(step))
        fell &= (-step > 10 * usual) | (value == 0)
    rebound = np.roll(fell, 1) & (value >= np.roll(before, 1))
    highest = _spread(np.fmax.reduceat(np.where(fell | rebound, np.nan, step), starts), starts, len(step))
    carried = step + 10 ** np.ceil(np.log10(np.where(before > 0, before, np.nan)))
    rolled = fell & (carried <= LARGEST_ROLLOVER * highest) & (carried < 0.1 * before) & ~np.roll(rebound, -1)
    reset = fell & ~rolled
    return np.where(rolled, carried, np.where(reset | rebound, np.nan, step)), reset


def _share_totals(samples: Samples, notes: list[Note]) -> Samples:
    """Share a meter's total among its phases, by their currents or else equally.

    If some of its channels have a voltage, only those get a share.
    """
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
    repeats = earlier_repeats(
        samples.channel_of[rows].astype(np.int64) * len(samples.instants) + samples.instant_of[rows]
    )
    stamp = meter[samples.channel_of[rows]] * len(samples.instants) + samples.instant_of[rows]
    moment = pd.factorize(stamp * (repeats.max(initial=0) + 1) + repeats)[0]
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
            notes.append(
                Note(
                    f"Shared the total power of {counted(meters, 'meter')} among the phases {how}.", NoteCode.CONVERTED
                )
            )
    if unplaced := int((~np.isin(given, own)).sum()):
        notes.append(
            Note(
                f"Left out {counted(unplaced, 'three-phase total')} at times with no reading of the phases.",
                NoteCode.LEFT_OUT,
            )
        )
    return replace(samples, values=values).take(~totals)


def _from_angle(samples: Samples, notes: list[Note]) -> dict[str, Floats]:
    """P (kW) and Q (kvar) for the rows that lack them, from a power factor or a phase angle φ.

    With a current I in A and a voltage V in V, P = V I cos φ / 1000 and Q = V I sin φ / 1000. With an active power, Q =
    |P| sin φ / |cos φ|.
    """
    values = samples.values
    p, q = values.get("p_kw"), values.get("q_kvar")
    angle = np.radians(values["angle"]) if "angle" in values else None
    angle = _first([angle, _lag(samples, notes) if "power_factor" in values else None])
    if angle is None:
        if "current" in values and p is None:
            notes.append(
                Note(
                    "Did not use the current: it gives no power without a power factor or an angle.", NoteCode.NOT_USED
                )
            )
        return {}
    sines = None
    if "current" in values:
        kva = values["voltage"] * values["current"] / 1e3
        lacking = ~np.isnan(kva) & (p is None or np.isnan(p))
        if (volts := values["voltage"][lacking & (kva != 0)]).size and np.median(volts) < LEAST_VOLTS:
            raise InputError(
                f"{samples.name}: power cannot be worked out from the current, as the voltage is not in volts; "
                "if it is in kV, say so with --column TITLE=voltage_kv",
                ErrorCode.BAD_VALUE,
            )
        if lacking.any():
            notes.append(
                Note(
                    "Worked out power from the voltage, the current and its power factor or angle.", NoteCode.CONVERTED
                )
            )
            p, sines = _first([p, kva * np.cos(angle)]), np.where(lacking, kva * np.sin(angle), np.nan)
    if p is None:
        notes.append(
            Note("Did not use the power factor or angle: there is no power or current beside it.", NoteCode.NOT_USED)
        )
        return {}
    cosine = np.abs(np.cos(angle))
    tangents = np.abs(p) * np.sin(angle) / np.where(cosine > 1e-3, cosine, np.nan)
    if q is None and "power_factor" in values and not (angle < 0).any():
        notes.append(Note("Worked out reactive power from the power factor, taken as lagging.", NoteCode.CONVERTED))
    reactive = _first([q, sines, np.where(p == 0, 0, tangents)])
    assert reactive is not None
    return {"p_kw": p, "q_kvar": reactive}


def _lag(samples: Samples, notes: list[Note]) -> Floats:
    """The angle of a power factor, which may be in percent.

    Under the IEC's convention its sign is that of P, and under the IEEE's it is negative for a lagging current. The
    sign is taken to tell lagging from leading if it is often negative while P is positive or, with no P, if it is
    mostly negative on most channels. The commoner sign is then lagging, which the check of the power may yet reverse.
    """
    factor, p = samples.values["power_factor"], samples.values.get("p_kw")
    if (np.abs(factor) > 1.5).sum() > 0.5 * (np.abs(factor) > 0).sum():
        factor = factor / 100
    if (impossible := np.abs(factor) > 1.01).any():
        notes.append(Note(f"Left out {counted(int(impossible.sum()), 'power factor')} above 1.", NoteCode.LEFT_OUT))
    factor = np.where(impossible, np.nan, np.clip(factor.astype(float), -1, 1))
    negative, positive = (np.bincount(samples.channel_of, side) for side in (factor < 0, (factor > 0) & (factor < 1)))
    if p is None or np.isnan(p[~np.isnan(factor)]).all():
        of_reactive = np.sum(negative > positive) > np.sum(negative < positive)
    else:
        of_reactive = np.sum((factor < 0) & (p > 0)) > OTHER_SIGN * np.sum((np.abs(factor) > 0) & (p > 0))
    if not of_reactive:
        return np.arccos(factor)
    lagging = -1 if negative.sum() > positive.sum() else 1
    text = f"Took a {'negative' if lagging < 0 else 'positive'} power factor as lagging, and its sign as not that of P."
    notes.append(Note(text, NoteCode.ASSUMED))
    return np.arccos(np.abs(factor)) * np.where(factor * lagging < 0, -1, 1)


def _distinct(stamps: Ints) -> tuple[Ints | slice, Ints | slice]:
    """The first row of each stamp, in order, and each row's place among those."""
    if (stamps[1:] > stamps[:-1]).all():
        return slice(None), slice(None)
    return np.unique(stamps, return_index=True, return_inverse=True)[1:]


def _changes(values: Floats | Ints, starts: Ints) -> Floats:
    """Each value less the one before in its channel. Each channel's rows begin at one of ``starts``."""
    changes = np.empty(len(values))
    changes[1:] = values[1:] - values[:-1]
    changes[starts] = np.nan
    return changes


def _spread(values: np.ndarray, starts: Ints, rows: int) -> np.ndarray:
    """Each channel's value in all its rows."""
    return np.repeat(values, np.diff(starts, append=rows))


def _quantile(values: Floats, starts: Ints, share: float) -> Floats:
    """For each channel, the value that has this share of the others below it, not counting NaN."""
    ranks = (share * (np.add.reduceat(~np.isnan(values), starts, dtype=int) - 1)).astype(int).tolist()
    return np.array([np.sort(own)[rank] for own, rank in zip(np.split(values, starts[1:]), ranks, strict=True)])


def _first(choices: Iterable[Floats | None]) -> Floats | None:
    """For each row, the first of the ``choices`` that has a value."""
    best = None
    for values in choices:
        if values is not None:
            best = values if best is None else np.where(np.isnan(best), values, best)
    return best
