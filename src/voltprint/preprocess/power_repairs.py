"""Repairs to the power: the factors that a fault can amount to, and the record of what was done to each channel.

Several checks may touch one channel, and a later one may undo an earlier one. Only the net repair is reported.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.model.faults import Kind, RepairLog
from voltprint.model.records import PowerRepair, Repairs
from voltprint.numerics.arrays import Bools, Floats, Ints, mean_or_zero
from voltprint.preprocess.clocks import move, moved_by

CT_RATIOS = (
    *(2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80),
    *(100, 120, 150, 160, 200, 240, 250, 300, 400, 500, 600, 800, 1000, 1200, 1500, 1600, 2000),
)
"""The usual primary currents of current transformers, over a secondary current of 5 A or 1 A."""
ONE_WAY = 0.95
"""A power that has one sign in this share of its readings is expected to keep that sign."""
SEASONS = 2.0
"""The factor by which a meter's usual power may differ between a calibration and later readings."""


class PowerRepairs:
    """The power of a ``RepairLog``, which is changed in place, and the net repair of each channel."""

    def __init__(self, log: RepairLog) -> None:
        readings = log.readings
        assert readings.p_kw is not None
        self.log, self.p_kw = log, readings.p_kw
        self.power = [own for own in (readings.p_kw, readings.q_kvar) if own is not None]
        """P in kW, and Q in kvar if there is any."""
        self.meter: Ints = pd.factorize(readings.meter)[0]
        self.interval = readings.times[1] - readings.times[0]
        self.factor = np.ones((2, len(self.meter)))
        """What each channel's P and Q have been multiplied by."""
        self.later = np.zeros(len(self.meter), int)
        """The intervals by which each channel's power has been moved, apart from its voltage."""
        self._why: dict[tuple[Kind, int], str] = {}
        self._left_out: dict[int, float] = {}

    @property
    def units(self) -> tuple[float, ...]:
        """The factors that give kW from W, from Wh in an interval, from kWh in an interval, and from MW."""
        per_hour = pd.Timedelta(hours=1) / self.interval
        return tuple({1e-3, 1e-3 * per_hour, per_hour, 1e3} - {1})

    @property
    def ratios(self) -> tuple[float, ...]:
        """The ``units``, and the factors that supply a missing current transformer's ratio or undo a needless one."""
        return tuple({round(factor, 12) for factor in (*self.units, *CT_RATIOS, *(1 / ratio for ratio in CT_RATIOS))})

    def steps(self, rows: Ints | slice = slice(None), quantity: int = 0) -> Floats:
        """The change in P, or in Q if `quantity` is 1, from each reading to the next. NaN beside a gap."""
        own = self.power[quantity][rows] if quantity < len(self.power) else np.zeros_like(self.p_kw[rows])
        return own[:, 1:] - own[:, :-1]

    def sizes_kw(self, quantity: int = 0) -> Floats:
        """The mean size of each channel's P, or of its Q, on a sample of the times."""
        return mean_or_zero(np.abs(thinned(self.power[quantity])), 1)

    def multiply(self, rows: Ints, p_factor: float, q_factor: float, why: str) -> None:
        """Multiply the channels' P and Q. `why` names the evidence, as a clause."""
        for own, factor in zip(self.power, (p_factor, q_factor), strict=False):
            own[rows] *= factor
        self.factor[:, rows] *= np.array([[p_factor], [q_factor]])
        kinds = {Kind.POWER_SIGN: min(p_factor, q_factor) < 0, Kind.POWER_SCALE: {abs(p_factor), abs(q_factor)} != {1}}
        self._why |= {(kind, row): why for kind in kinds if kinds[kind] for row in rows.tolist()}

    def shift(self, rows: Ints, steps: int, why: str) -> None:
        """Move the channels' power later by so many intervals."""
        for own in self.power:
            for row in rows:
                move(own[row], steps, slice(None), np.nan)
        self.later[rows] += steps
        self._why |= {(Kind.POWER_TIME, row): why for row in rows.tolist()}

    def leave_out(self, rows: Ints, why: str) -> None:
        """Blank the channels' power. Their voltage is still used."""
        for row in rows.tolist():
            if (seen := ~np.isnan(self.p_kw[row])).any():
                self.log.note(row, Kind.POWER_UNUSABLE, f"Left out its power: {why}.", seen)
                self._left_out[row] = _size(self.p_kw[row]) / abs(float(self.factor[0, row]))
        for own in self.power:
            own[rows] = np.nan

    def keep_roughly(self, rows: Ints, factors: Floats) -> None:
        """Keep the channels' P times their estimated `factors` as ``rough_kw``, before it is left out."""
        if (rough := self.log.readings.rough_kw) is None:
            rough = np.full_like(self.p_kw, np.nan)
            self.log.readings = replace(self.log.readings, rough_kw=rough)
        rough[rows] = self.p_kw[rows] * factors[:, None]

    def repeat(self, earlier: Repairs) -> None:
        """Make an earlier run's repairs again, but for those that the size or the sign of the power shows to be gone.

        A factor is gone if the usual power is within ``SEASONS`` of the earlier run's without it, and not with it. A
        sign is gone if the power kept one sign then, and keeps the same sign now without the repair.
        """
        why = "the calibration found this fault, and these readings do not show that it is gone"
        for row, repair in self.log.rows_of(earlier):
            if np.isnan(self.p_kw[row]).all():
                continue
            rows, scale = np.array([row]), abs(repair["p_factor"])
            size = _size(self.p_kw[row]) / max(repair["usual_kw"], 1e-9)
            usual = 1 / SEASONS < size < SEASONS
            if repair["left_out"]:
                if usual:  # Here the earlier size is that of the faulty readings.
                    self.leave_out(rows, why)
                continue
            gone = usual and not 1 / SEASONS < size * scale < SEASONS
            then = zip((repair["p_factor"], repair["q_factor"]), (repair["p_sign"], repair["q_sign"]), strict=True)
            signs = [
                1 if factor > 0 or sign * _steady_sign(own[row]) > 0 else -1
                for (factor, sign), own in zip(then, [*self.power, self.p_kw], strict=False)
            ]
            sizes = (1, 1) if gone else (scale, abs(repair["q_factor"]))
            self.multiply(rows, sizes[0] * signs[0], sizes[1] * signs[1], why)
            if steps := round(pd.Timedelta(minutes=repair["power_minutes"]) / self.interval):
                self.shift(rows, steps, why)

    def report(self) -> Repairs:
        """List each net repair as a fault, and return them all."""
        log, made = self.log, Repairs()
        changed = ~np.isclose(self.factor, 1).all(axis=0) | (self.later != 0) | (log.moved != 0)
        for row in sorted({*np.flatnonzero(changed).tolist(), *self._left_out}):
            seen, (p_factor, q_factor) = ~np.isnan(self.p_kw[row]), self.factor[:, row].tolist()
            rough = 0 if log.readings.rough_kw is None else int(np.sum(~np.isnan(log.readings.rough_kw[row])))
            for kind, action in self._actions(row):
                if count := int(seen.sum()) or rough * (kind is Kind.POWER_TIME):
                    log.note(row, kind, f"{action}: {self._why[kind, row]}.", count=count)
            minutes = self.interval.total_seconds() / 60
            made.setdefault(log.readings.meter[row], {})[log.readings.channel[row]] = PowerRepair(
                p_factor=p_factor,
                q_factor=q_factor,
                power_minutes=int(self.later[row]) * minutes,
                clock_minutes=int(log.moved[row]) * minutes,
                left_out=row in self._left_out,
                usual_kw=_size(self.p_kw[row]) if seen.any() else self._left_out.get(row, 0.0),
                p_sign=_steady_sign(self.p_kw[row]),
                q_sign=_steady_sign(self.power[-1][row]),
            )
        return made

    def _actions(self, row: int) -> Iterable[tuple[Kind, str]]:
        factors = self.factor[: len(self.power), row]
        if reversed_ := [name for name, factor in zip(("active", "reactive"), factors, strict=False) if factor < 0]:
            yield Kind.POWER_SIGN, f"Reversed the sign of its {' and '.join(reversed_)} power"
        names = ("power",) if np.allclose(np.abs(factors), abs(factors[0])) else ("active power", "reactive power")
        for name, scale in zip(names, np.abs(factors), strict=False):
            if not np.isclose(scale, 1):
                verb = "Multiplied" if scale > 1 else "Divided"
                yield Kind.POWER_SCALE, f"{verb} its {name} by {max(scale, 1 / scale):.4g}"
        if self.later[row]:
            yield Kind.POWER_TIME, f"Moved its power {moved_by(int(self.later[row]), self.interval)}"


def thinned(series: Floats) -> Floats:
    """Every seventh time of a long record, which is enough for a level and keeps step with no daily pattern."""
    return series[:, ::7] if series.shape[1] > 500 else series


def zeroed(series: Floats, blank: Bools | None = None) -> Floats:
    """The series with zeros in its gaps, or wherever it is `blank`. It is changed in place."""
    series[np.isnan(series) if blank is None else blank] = 0
    return series


def only_one(factors: Iterable[float], low: float, high: float) -> float | None:
    """The one of the `factors` that lies between the bounds; None if there are none or several."""
    inside = [factor for factor in factors if low <= factor <= high]
    return inside[0] if len(inside) == 1 else None


def _size(power: Floats) -> float:
    return float(np.nanmean(np.abs(power)))


def _steady_sign(power: Floats) -> int:
    """1 or -1 if nearly all the readings that are not zero have that sign, and otherwise 0."""
    above, below = int(np.sum(power > 0)), int(np.sum(power < 0))
    return int(np.sign(above - below)) if max(above, below) >= ONE_WAY * (above + below) else 0
