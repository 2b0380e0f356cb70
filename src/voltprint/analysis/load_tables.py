"""The rows that describe one transformer's load: its phases, a plan to even them out, and its energy balance."""

import numpy as np
import pandas as pd

from voltprint.analysis.cable_tables import Rows
from voltprint.analysis.losses import Energy, mean_losses_w, unexplained_w
from voltprint.analysis.rephasing import plan
from voltprint.analysis.study import Cables, Study
from voltprint.analysis.unbalance import by_phase, unbalance
from voltprint.data.arrays import Floats
from voltprint.data.readings import Readings
from voltprint.model.supply import PHASES
from voltprint.parameters.auto.estimates import Z90
from voltprint.topology.assignments import SURE

LOADING = ["transformer", "phase", "channels", "mean_kw", "peak_kva", "peak_a", "unbalance_percent", "measured_at"]
REPHASING = [
    *("transformer", "meter", "phase_before", "phase_after"),
    *("plan_saves_kwh", "plan_saves_percent", "unbalance_before_percent", "unbalance_after_percent"),
]
LOSSES = [
    *("transformer", "customers_kwh", "technical_loss_kwh", "head_kwh"),
    *("unexplained_by_records_kwh", "unexplained_by_records_margin_kwh", "unexplained_kwh", "unexplained_margin_kwh"),
    "alarm",
]
ALARM = 3.5
"""Standard errors from zero at which unexplained energy is more than the meters' errors."""


def _phase_va(study: Study, cables: Cables) -> tuple[Floats, bool]:
    """Each phase's watts and vars, and whether they are the head's."""
    surplus = cables.load.surplus_va
    own = by_phase(study.area.phase, cables.load.power_va)
    at_head = bool(np.mean(~np.isnan(surplus[0]).all(axis=0)) > 0.5)
    return own + np.nan_to_num(surplus) * at_head, at_head


def _single_phase(study: Study) -> bool:
    """Whether nothing shows that the transformer has more than one phase."""
    return len({*study.area.phase, *np.flatnonzero(~np.isnan(study.area.head_v).all(axis=1))}) == 1


def loading(study: Study, cables: Cables) -> Rows:
    power, at_head = _phase_va(study, cables)
    apparent, single = np.hypot(*power), _single_phase(study)
    uneven = np.nan if single else round(100 * unbalance(power), 1)
    for phase in study.area.phase[:1] if single else range(3):
        peak_a = np.max(apparent[phase] / cables.fitted.source_v[phase])
        figures = np.round([power[0, phase].mean() / 1e3, apparent[phase].max() / 1e3, peak_a], 2)
        channels = int(np.sum(study.area.phase == phase))
        yield study.area.transformer, PHASES[phase], channels, *figures, uneven, "head" if at_head else "customers"


def rephasing(study: Study, cables: Cables, losses_w: float, hours: float) -> Rows:
    area, circuit, source_v, power = study.area, cables.fitted.circuit, cables.fitted.source_v, cables.load.power_va
    if _single_phase(study) or losses_w <= 0:
        return
    movable = (area.channel == "") & (study.rows.confidence.to_numpy() >= SURE)
    moves = plan(circuit, area.phase, movable, (power[0] - 1j * power[1]) / source_v[area.phase])
    if not moves:
        return
    phase = area.phase.copy()
    phase[[move.row for move in moves]] = [move.phase for move in moves]
    saved = losses_w - mean_losses_w(circuit, phase, source_v, power)
    before = _phase_va(study, cables)[0]
    after = before - by_phase(area.phase, power) + by_phase(phase, power)
    gains = np.round([saved * hours / 1e3, 100 * saved / losses_w, 100 * unbalance(before), 100 * unbalance(after)], 1)
    for move in moves if saved > 0 else ():
        yield area.transformer, area.meter[move.row], PHASES[area.phase[move.row]], PHASES[move.phase], *gains


class Balance:
    """The energy that passed each transformer's meters."""

    def __init__(self, grid: Readings, placed: pd.DataFrame, hours: float) -> None:
        assert grid.p_kw is not None
        self._energy, self._kwh = Energy.of(1e3 * grid.p_kw[placed.row.to_numpy()]), hours / 1e3
        self._heard = ~np.isnan(grid.p_kw[placed.row.to_numpy()]).all(axis=1)
        self._head = (placed.role == "head").to_numpy()
        self._now, self._left, self._recorded = (
            placed[name].to_numpy() for name in ("transformer", "left", "recorded")
        )
        self._earlier = np.array([0 if pd.isna(since) else np.mean(grid.times < since) for since in placed.since])
        self._earlier *= self._left != ""
        confidence = placed.confidence.to_numpy()
        self._doubt = ((confidence > 0) & (confidence < SURE)) * (1 - confidence) * self._energy.net**2
        self._strays = self._doubt.sum() / len(set(self._now))

    def row(self, name: str, losses_w: float) -> tuple[object, ...]:
        """`losses_w` is NaN where the cables are not known; the unexplained energy then includes them."""
        head = 1.0 * (self._head & (self._now == name))
        found = ~self._head * ((self._now == name) * (1 - self._earlier) + (self._left == name) * self._earlier)
        watts, alarm = [found @ self._energy.net, losses_w, *[np.nan] * 5], ""
        if head.any() and self._heard[head > 0].all():
            watts[2:] = [head @ self._energy.net]
            for customers in (1.0 * (~self._head & (self._recorded == name)), found):
                rest, error = unexplained_w(self._energy, head, customers, np.nan_to_num(losses_w))
                # Uncertain customers may belong elsewhere, and a share of the other transformers' may belong here.
                error = np.sqrt(error**2 + customers @ self._doubt + self._strays)
                watts += [rest, Z90 * error]
            if abs(rest) > ALARM * error and not np.isnan(losses_w):
                alarm = (
                    "theft, or customers with no readings" if rest > 0 else "unmetered generation, or a faulty meter"
                )
        return name, *(np.round(np.array(watts) * self._kwh, 1) + 0.0), alarm  # not -0.0
