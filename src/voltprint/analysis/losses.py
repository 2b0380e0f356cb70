"""Technical losses in the cables, and the energy that neither they nor the meters explain, with its likely cause."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import hypot

import numpy as np
import pandas as pd

from voltprint.analysis.areas import Metered
from voltprint.impedance.loads import bridged
from voltprint.impedance.lv_fit import Fitted
from voltprint.impedance.lv_flow import Demand, losses_w, lv_power_flow
from voltprint.model.network import Area, Circuit
from voltprint.model.notes import counted, examples
from voltprint.model.readings import Readings
from voltprint.model.supply import THREE_PHASE
from voltprint.numerics.arrays import TINY, Bools, Floats, Ints, by_meter, mean_or_zero, median
from voltprint.topology.assignments import SURE

GAIN_ERROR = 0.007
LOSS_ERROR = 0.15
GAP_ERROR = 0.5
"""Standard deviations: of a meter's energy, of the losses, and of the energy in a meter's gaps."""
SEASON_ERROR = 0.1
"""The part of the error in gaps that all meters share, as the gaps may fall in one season."""
UNHEARD_ERROR = 0.3
"""The further error in fitted losses, for each unit of the share of channels that have no voltage."""
TRUNK_ERROR = 0.5
"""And where no head reads the voltage, for the cable above the first junction that all meters share."""
DROP_ERROR = (0.2, 0.6)
"""Of losses from voltage drops: the method's own, and that of letting one channel stand for all the others."""
FEWEST_DROPS, FEWEST_READINGS = 3, 24
TYPICAL = {"mains": (0.015, 0.01), "services": (0.006, 0.005)}
"""The share of the customers' energy that LV cables are taken to lose where nothing shows it, and its spread.

A single-phase transformer has little but service cables.
"""
ALARM = 3.5
"""Standard errors from zero at which unexplained energy is more than the meters' errors."""
LARGEST = (0.1, 40, 400)
"""The share of a meter's steps in power that are compared with the balance, and their least and greatest number."""
FEWEST_STEPS = 4
"""The fewest of them that must fall on the held-back days, and on the others."""
FOLLOWS = (0.6, 0.5)
"""The balance follows a meter if this share of its steps move it by one factor, to within this share of the factor."""
LEAST_FACTOR = 0.15
"""A smaller factor may be the losses that the meter's own load causes."""
LEFT_BY_RATIO = 0.5
"""A wrong ratio at the head leaves less than this share of the balance's steps unexplained."""
MOST_SUSPECTS = 3
"""If the balance follows more meters than this, their loads have a common cause, such as a time switch."""
LARGE_HOME = 3
"""A customer with no readings may have used this many times the mean of the others."""


@dataclass(frozen=True)
class Losses:
    """The cables' mean loss, its standard error, and what it was worked out from."""

    watts: float = np.nan
    error_w: float = 0
    basis: str = ""


def fitted_losses(area: Area, load: Demand, fitted: Fitted) -> Losses:
    """The sum of I²R over the fitted cables."""
    watts = mean_losses_w(fitted.circuit, area.drawn, fitted.source_v, load.power_va)
    errors = LOSS_ERROR, UNHEARD_ERROR * np.mean(~area.heard), TRUNK_ERROR * (not load.headed[area.phase].any())
    return Losses(watts, watts * hypot(*errors), "cables")


def estimated_losses(area: Area, load: Demand) -> Losses:
    """With no model of the cables. All that they lose is each customer's current times its drop from the head."""
    power = load.power_va[0]
    gross = np.abs(power).mean(axis=1)
    enough = np.sum(~np.isnan(area.voltage_v), axis=1) >= FEWEST_READINGS
    rows = np.flatnonzero(enough & load.headed[area.phase] & (gross > 0))
    share, spread = TYPICAL["services" if area.single_phase else "mains"]
    typical = Losses(share * float(gross.sum()), spread * float(gross.sum()), "typical share")
    if len(rows) < min(FEWEST_DROPS, len(gross)):
        return typical
    lost = sum(_lost_w(area, load, row) for row in rows.tolist())
    watts = float(lost * gross.sum() / (gross[rows].sum() + TINY))
    error = watts * hypot(DROP_ERROR[0], DROP_ERROR[1] * np.sqrt(1 / len(rows) - 1 / len(gross)))
    return Losses(watts, error, "voltage drops") if watts > 0 else typical


def _lost_w(area: Area, load: Demand, row: int) -> float:
    """One channel's current times its drop. A drop that remains at no load is the meters' error, and is left out."""
    power, drop = load.power_va[0], load.source_v[area.phase[row]] - area.voltage_v[row]
    seen = ~np.isnan(drop)
    causes = np.stack([np.ones(len(drop)), power[row], (area.drawn == area.drawn[row]) @ power, power.sum(axis=0)])
    offset = np.linalg.lstsq(causes[:, seen].T, drop[seen], rcond=1e-9)[0][0]
    current = power[row] / load.source_v[area.phase[row]]
    return _with_peaks(lambda amps, volts: amps * volts, current[seen], drop[seen] - offset)


def mean_losses_w(circuit: Circuit, drawn: Ints, source_v: Floats, power_va: Floats) -> float:
    """The cables' mean loss in watts. The arguments are those of ``lv_power_flow``."""
    return _with_peaks(
        lambda v, va: losses_w(circuit, lv_power_flow(circuit, drawn, v, va, sweeps=2)), source_v, power_va
    )


def _with_peaks(losses: Callable[[Floats, Floats], Floats], *series: Floats) -> float:
    """A mean over an interval hides peaks, and so losses. What averaging over two intervals hides is added back."""
    read, averaged = losses(*series).mean(), losses(*((x[..., :-1:2] + x[..., 1::2]) / 2 for x in series)).mean()
    return float(read + 0.7 * max(read - averaged, 0))


class Alarm(StrEnum):
    """The likely cause of an energy balance that does not close."""

    NONE = ""
    THEFT = "theft, or a faulty meter"
    GENERATION = "unmetered generation"
    UNMETERED = "load that no meter shows"
    RATIO = "a wrong ratio at the head"
    MISPLACED = "a customer on another transformer"
    OVERCOUNTED = "the meters count more than the head"


@dataclass(frozen=True)
class Imbalance:
    """The head's mean watts, and what its customers and the losses leave of them."""

    head_w: float
    rest_w: float
    error_w: float
    series_w: Floats
    """The rest at each time of the run, and NaN where it is not known."""


@dataclass(frozen=True)
class Cause:
    """Why a balance does not close."""

    alarm: Alarm = Alarm.NONE
    note: str = ""
    meters: tuple[str, ...] = ()
    """Those whose power is not what the head sees them draw."""


@dataclass(frozen=True)
class Account:
    """One area's energy balance. With no head, it has only the customers' mean watts."""

    customers_w: float
    found: Imbalance | None = None
    by_records: Imbalance | None = None
    cause: Cause = Cause()


class Balance:
    """The energy that passed each area's meters.

    Args:
        readings: The cleaned readings, with power.
        placed: From ``areas.placed``.
        unread: The transformer on record of each customer's meter that has no readings.
    """

    def __init__(self, readings: Readings, placed: pd.DataFrame, unread: pd.Series) -> None:
        assert readings.p_kw is not None
        self._power_w, self._times = 1e3 * readings.p_kw[placed.row.to_numpy()], readings.times
        self._placed, self._unread = placed.reset_index(drop=True), unread
        self._head, self._counts = (placed.role == "head").to_numpy(), ~np.isnan(self._power_w).all(axis=1)
        self._unwatched = _unwatched(placed.assign(counts=self._counts))
        self._now, self._left, self._recorded = (placed[name].to_numpy() for name in ("area", "left", "recorded"))
        self._since = np.array([0 if pd.isna(since) else np.sum(readings.times < since) for since in placed.since])
        self._since *= self._left != ""
        confidence = placed.area_confidence.to_numpy()
        self._doubt = ((confidence > 0) & (confidence < SURE)) * (1 - confidence) * mean_or_zero(self._power_w, 1) ** 2
        self._strays = self._doubt.sum() / len(set(self._now))

    def account(self, metered: Metered, losses: Losses, held_back: Bools) -> Account:
        """An area's balance, over the times of its record at which its head reports.

        Where the losses are not known, the unexplained energy includes them, and raises no alarm.
        """
        name = metered.area.transformer
        rows = np.flatnonzero(~self._head & ((self._now == name) | (self._left == name)))
        earlier = np.arange(len(self._times)) < self._since[rows, None]
        power = self._power_w[rows] * np.where(earlier, self._left[rows, None] == name, self._now[rows, None] == name)
        head = self._power_w[self._head & (self._now == name) & self._counts]
        times = metered.recorded & ~np.isnan(head).any(axis=0)
        if not len(head) or name in self._unwatched or times.sum() < FEWEST_READINGS:
            return Account(float(mean_or_zero(power[:, metered.recorded], 1).sum()))
        booked = np.flatnonzero(~self._head & (self._recorded == name))
        found = self._imbalance(head, power, rows, times, losses)
        by_records = self._imbalance(head, self._power_w[booked], booked, times, losses)
        cause = Cause()
        if abs(found.rest_w) > ALARM * found.error_w and not np.isnan(losses.watts):
            later = np.zeros_like(times)
            later[metered.recorded] = held_back
            cause = self._traced(name, found, later) or self._untraced(metered, found, later)
        return Account(float(mean_or_zero(power[:, times], 1).sum()), found, by_records, cause)

    def _imbalance(self, head: Floats, power: Floats, rows: Ints, times: Bools, losses: Losses) -> Imbalance:
        """In the mean, a customer's gaps count as its mean. In the series they are interpolated, and the losses go with
        the square of the head's power.
        """
        head, power = head[:, times].astype(float), power[:, times].astype(float)
        missing, gross, total = np.isnan(power), mean_or_zero(np.abs(power), 1), head.sum(axis=0)
        customers = sum(bridged(own)[0] for own in power)
        series = np.full(len(times), np.nan)
        series[times] = total - customers - np.nan_to_num(losses.watts) * total**2 / (np.mean(total**2) + TINY)
        gaps = gross * missing.mean(axis=1)
        # A head's channels share their error.
        errors = GAIN_ERROR * np.abs(head).mean(axis=1).sum(), SEASON_ERROR * gaps.sum(), losses.error_w
        variance = np.sum((GAIN_ERROR * gross) ** 2 + (GAP_ERROR * gaps) ** 2) + np.sum(np.square(errors))
        # Uncertain customers may belong elsewhere, and a share of the other transformers' may belong here.
        variance += self._doubt[rows].sum() + self._strays
        rest = total.mean() - mean_or_zero(power, 1).sum() - np.nan_to_num(losses.watts)
        return Imbalance(float(total.mean()), float(rest), float(np.sqrt(variance)), series)

    @cached_property
    def _first_channels(self) -> Ints:
        """The first row of each meter."""
        return np.flatnonzero(self._placed.meter != self._placed.meter.shift())

    @cached_property
    def _largest_steps(self) -> tuple[Ints, Floats]:
        """The times and watts of each meter's largest steps, in the hours of the day with the least export.

        By day, every PV system steps with every other, metered or not.
        """
        power = by_meter(np.add, np.where(self._counts[:, None], self._power_w, 0), self._placed.meter.to_numpy())
        hour, steps = self._times.hour.to_numpy(), np.diff(power)
        export = np.bincount(hour, np.sum(self._power_w[~self._head] < 0, axis=0), 24)
        steps[:, (export > np.median(export))[hour[1:]]] = np.nan
        count = int(np.clip(LARGEST[0] * np.sum(~np.isnan(steps), axis=1).max(), *LARGEST[1:]))
        at = np.argsort(-np.abs(np.nan_to_num(steps)), axis=1, kind="stable")[:, :count]
        watts = np.take_along_axis(steps, at, axis=1)
        return at, np.where(watts == 0, np.nan, watts)

    def _factors(self, steps_w: Floats, later: Bools) -> Floats:
        """The watts by which the balance steps for each watt of a meter's steps, or 0 where it does not follow them.

        The factor is found without the `later` steps, which are held back, and must hold on those too.
        """
        at, watts = self._largest_steps
        ratio, later = steps_w[at] / watts, later[at]
        factor = np.nan_to_num(median(np.where(later, np.nan, ratio), 1))
        agrees = np.abs(ratio - factor[:, None]) < FOLLOWS[1] * np.abs(factor[:, None])
        follows = ~self._head[self._first_channels] & (np.abs(factor) > LEAST_FACTOR)
        for part in (later, ~later):
            count = np.sum(part & ~np.isnan(ratio), axis=1)
            follows &= (count >= FEWEST_STEPS) & (np.sum(part & agrees, axis=1) >= FOLLOWS[0] * count)
        return factor * follows

    def _traced(self, name: str, found: Imbalance, held_back: Bools) -> Cause | None:
        """The cause, where the balance follows the steps of some customers' power.

        A head with a wrong ratio moves it alike for all the customers on a phase. Beyond that, a meter that records a
        share s of its load moves it by 1 / s - 1 for each watt. One that is really on another transformer moves it by
        -1, and one from elsewhere that is really here by 1.
        """
        own, phase = ~self._head & (self._now == name), self._placed.number.to_numpy()
        steps, later = np.diff(found.series_w), held_back[1:]
        phases = (np.unique(phase[own])[:, None] == phase[own]) @ np.nan_to_num(np.diff(self._power_w[own]))
        known = ~np.isnan(steps) & ~later
        slopes = np.linalg.lstsq(phases[:, known].T.astype(float), steps[known])[0]
        left = steps - slopes @ phases
        if np.nansum(np.abs(left[later])) < LEFT_BY_RATIO * np.nansum(np.abs(steps[later])):
            times = 1 + slopes[np.argmax(np.abs(slopes) * np.abs(phases).sum(axis=1))]
            note = (
                f"On at least one phase, the head counts {times:.2f} watts for each that the customers' meters count."
            )
            return Cause(Alarm.RATIO, f"{note} Check its current transformers first, and then those meters.")
        factor, own = self._factors(steps, later) * (self._factors(left, later) != 0), own[self._first_channels]
        meter = self._placed.meter.to_numpy()[self._first_channels]
        if 0 < len(meters := tuple(meter[own & (factor > 0)])) <= MOST_SUSPECTS and found.rest_w > 0:
            share = 1 / (1 + factor[own].max())
            return Cause(Alarm.THEFT, f"Meter {examples(meters)} records only {share:.0%} of its load.", meters)
        if 0 < len(meters := tuple(meter[np.abs(factor - np.where(own, -1, 1)) < LEAST_FACTOR])) <= MOST_SUSPECTS:
            return Cause(Alarm.MISPLACED, f"The balance follows meter {examples(meters)}. Check where it is.", meters)
        return None

    def _untraced(self, metered: Metered, found: Imbalance, held_back: Bools) -> Cause:
        """The cause, where no meter's steps show it. Only generation has a mark of its own: it is absent at night."""
        series, hour, name = found.series_w, self._times.hour.to_numpy(), metered.area.transformer
        if found.rest_w < 0:
            by_hour = pd.Series(series[~held_back]).groupby(hour[~held_back]).mean()
            night = np.isin(hour, by_hour.nlargest(len(by_hour) // 3).index)
            dark, lit = (mean_or_zero(series[held_back & part], 0) for part in (night, ~night))
            if abs(dark) < np.minimum(-lit / 10, ALARM * found.error_w):
                return Cause(Alarm.GENERATION, "The balance closes at night, and the head counts too little by day.")
            return Cause(
                Alarm.OVERCOUNTED, "Check the head's ratio, and whether a tie to another transformer is closed."
            )
        own = ~self._head & (self._now == name)
        counting = set(self._placed.meter[own & self._counts & (self._placed.unusable == "")])
        silent = {*self._placed.meter[own], *self._unread.index[self._unread.isin(metered.rows.transformer)]} - counting
        if found.rest_w < LARGE_HOME * len(silent) * abs(found.head_w - found.rest_w) / max(len(counting), 1):
            return Cause(
                note=f"No usable readings came from {counted(len(silent), 'customer')}: {examples(sorted(silent))}."
            )
        return Cause(
            Alarm.UNMETERED,
            "It follows no meter. It may be customers who are not in the readings, street lighting, a connection that "
            "passes no meter, or a head that reads high.",
        )


def _unwatched(placed: pd.DataFrame) -> set[str]:
    """The areas with a transformer whose head counts neither its total nor all of its channels."""
    heads = placed[placed.role == "head"]
    total = (
        (heads.counts & (heads.channel == "") & heads.phase.isin(["", THREE_PHASE])).groupby(heads.transformer).any()
    )
    watched = total.index[total | heads.groupby("transformer").counts.all()]
    return set(placed.area[~placed.transformer.isin(watched)])
