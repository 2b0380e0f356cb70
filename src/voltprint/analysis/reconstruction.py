"""From the identified channels to a model of every transformer's cables, its loading and its energy balance."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from voltprint.analysis import cables as cable_tables
from voltprint.analysis.areas import areas, placed
from voltprint.analysis.cables import Cables, Rows, Study, study
from voltprint.analysis.findings import Findings
from voltprint.analysis.losses import Energy, Losses, mean_losses_w, unexplained_w
from voltprint.analysis.rephasing import plan, unbalance
from voltprint.impedance.lv_fit import own_resistance
from voltprint.impedance.lv_flow import Demand, by_phase, surplus_va
from voltprint.impedance.mv_calibration import Z90
from voltprint.model.network import ACROSS, BETWEEN_LEGS, PAIRED, Network, Phasors, phasors
from voltprint.model.options import Progress
from voltprint.model.readings import Readings
from voltprint.model.records import KEY
from voltprint.model.supply import CONNECTIONS, PHASES, THREE_PHASE
from voltprint.model.views import network_of
from voltprint.numerics.arrays import Floats, Ints, on_one_thread
from voltprint.topology.assignments import SURE

LOADING = ["transformer", "phase", "channels", "mean_kw", "peak_kva", "peak_a", "unbalance_percent", "measured_at"]
REPHASING = [
    *("transformer", "meter", "phase_before", "phase_after"),
    *("plan_saves_kwh", "plan_saves_percent", "unbalance_before_percent", "unbalance_after_percent"),
]
LOSSES = [
    *("transformer", "customers_kwh", "technical_loss_kwh", "head_kwh"),
    *("unexplained_by_records_kwh", "unexplained_by_records_margin_kwh", "unexplained_kwh", "unexplained_margin_kwh"),
    *("alarm", "loss_from"),
]
ALARM = 3.5
"""Standard errors from zero at which unexplained energy is more than the meters' errors."""


def _supply(study: Study) -> Phasors:
    return study.cables.fitted.circuit.phasors if study.cables else phasors(1, study.area.split_phase)


def _phase_va(study: Study, load: Demand, drawn: Ints) -> tuple[Floats, bool]:
    """Each phase's watts and vars with the customers on these connections, and whether the head's surplus is in."""
    surplus = surplus_va(study.area, load, _supply(study))
    at_head = bool(np.mean(~np.isnan(surplus[0]).all(axis=0)) > 0.5)
    return by_phase(drawn, load.power_va, _supply(study)) + np.nan_to_num(surplus) * at_head, at_head


def _unbalance_percent(study: Study, phase_va: Floats) -> float:
    paired = PAIRED[study.area.phase[study.rows.share == 1]]
    three_wire = 2 * paired.sum() > len(paired)
    return round(100 * unbalance(phase_va, _supply(study), bool(three_wire)), 1)


def loading(study: Study, load: Demand) -> Rows:
    """A row for each phase. There is only one for a single-phase transformer, or where the phases are not known."""
    area, channels = study.area, ~study.rows.duplicated(KEY)
    power, at_head = _phase_va(study, load, area.drawn)
    source_v = study.cables.fitted.source_v if study.cables else load.source_v
    whole, uneven = (channels.sum(), power.sum(axis=1)), np.nan
    if area.single_phase:
        parts = [(CONNECTIONS[study.primary], *whole, source_v[BETWEEN_LEGS if area.split_phase else study.primary])]
    elif np.mean(study.rows.phase[channels] == "") > 0.5 and not (at_head and area.head_va.shape[1] == len(PHASES)):
        parts = [(THREE_PHASE, *whole, source_v[~PAIRED].sum(axis=0))]
    else:
        on = np.count_nonzero(ACROSS[area.drawn[study.rows.phase != ""]], axis=0)
        parts = list(zip(PHASES, on, power.swapaxes(0, 1), source_v[~PAIRED], strict=True))
        uneven = _unbalance_percent(study, power)
    for phase, count, own, volts in parts:
        apparent = np.hypot(*own)
        figures = np.array([own[0].mean() / 1e3, apparent.max() / 1e3, np.max(apparent / volts)], float).round(2)
        yield area.transformer, phase, int(count), *figures, uneven, "head" if at_head else "customers"


def rephasing(study: Study, cables: Cables, hours: float) -> Rows:
    """A row for each move of the area's re-phasing plan, with what the plan would save over the `hours`."""
    area, circuit, source_v, power = study.area, cables.fitted.circuit, cables.fitted.source_v, cables.load.power_va
    losses_w = study.losses.watts
    if area.single_phase or losses_w <= 0:
        return
    movable = (np.bincount(area.home)[area.home] == 1) & (area.channel == "") & (study.rows.confidence >= SURE)
    moves = plan(circuit, area.drawn, movable.to_numpy(), (power[0] - 1j * power[1]) / source_v[area.drawn])
    if not moves:
        return
    drawn = area.drawn.copy()
    drawn[[move.row for move in moves]] = [move.phase for move in moves]
    saved = losses_w - mean_losses_w(circuit, drawn, source_v, power)
    uneven = [_unbalance_percent(study, _phase_va(study, cables.load, each)[0]) for each in (area.drawn, drawn)]
    gains = *np.round([saved * hours / 1e3, 100 * saved / losses_w], 1), *uneven
    for move in moves if saved > 0 else ():
        yield area.transformer, area.meter[move.row], CONNECTIONS[area.drawn[move.row]], CONNECTIONS[move.phase], *gains


class Balance:
    """The energy that passed each area's meters."""

    def __init__(self, readings: Readings, placed: pd.DataFrame, hours: float) -> None:
        assert readings.p_kw is not None
        self._energy, self._kwh = Energy.of(1e3 * readings.p_kw[placed.row.to_numpy()]), hours / 1e3
        self._head = (placed.role == "head").to_numpy()
        self._unwatched = _unwatched(placed.assign(counts=~np.isnan(readings.p_kw[placed.row.to_numpy()]).all(axis=1)))
        self._now, self._left, self._recorded = (placed[name].to_numpy() for name in ("area", "left", "recorded"))
        self._earlier = np.array([0 if pd.isna(since) else np.mean(readings.times < since) for since in placed.since])
        self._earlier *= self._left != ""
        confidence = placed.area_confidence.to_numpy()
        self._doubt = ((confidence > 0) & (confidence < SURE)) * (1 - confidence) * self._energy.net**2
        self._strays = self._doubt.sum() / len(set(self._now))

    def row(self, name: str, losses: Losses) -> tuple[object, ...]:
        """Where the losses are not known, the unexplained energy includes them, and raises no alarm."""
        head = 1.0 * (self._head & (self._now == name))
        found = ~self._head * ((self._now == name) * (1 - self._earlier) + (self._left == name) * self._earlier)
        watts, alarm = [found @ self._energy.net, losses.watts, *[np.nan] * 5], ""
        if head.any() and name not in self._unwatched:
            watts[2:] = [head @ self._energy.net]
            for customers in (1.0 * (~self._head & (self._recorded == name)), found):
                rest, error = unexplained_w(self._energy, head, customers, losses)
                # Uncertain customers may belong elsewhere, and a share of the other transformers' may belong here.
                error = np.sqrt(error**2 + customers @ self._doubt + self._strays)
                watts += [rest, Z90 * error]
            if abs(rest) > ALARM * error and not np.isnan(losses.watts):
                alarm = (
                    "theft, or customers with no readings" if rest > 0 else "unmetered generation, or a faulty meter"
                )
        return name, *(np.round(np.array(watts) * self._kwh, 1) + 0.0), alarm, losses.basis  # not -0.0


def _unwatched(placed: pd.DataFrame) -> set[str]:
    """The areas with a transformer whose head counts neither its total nor all of its channels."""
    heads = placed[placed.role == "head"]
    total = (
        (heads.counts & (heads.channel == "") & heads.phase.isin(["", THREE_PHASE])).groupby(heads.transformer).any()
    )
    watched = total.index[total | heads.groupby("transformer").counts.all()]
    return set(placed.area[~placed.transformer.isin(watched)])


COLUMNS = {
    "feeders": ["meter", "channel", "feeder"],
    "impedances": cable_tables.IMPEDANCES,
    "segments": cable_tables.SEGMENTS,
    "joints": cable_tables.JOINTS,
    "losses": LOSSES,
    "loading": LOADING,
    "rephasing": REPHASING,
}
BY_AREA = ("segments", "losses", "loading", "rephasing")
"""The tables that hold tied transformers under the first one's name, with the others in ``tied_with``."""


@dataclass(frozen=True)
class Cabling:
    """What ``reconstruct`` adds to an identification."""

    tables: dict[str, pd.DataFrame]
    """Under the names of ``COLUMNS``."""
    network: Network


@on_one_thread
def reconstruct_cables(readings: Readings, channels: pd.DataFrame, found: Findings, progress: Progress) -> Cabling:
    """Fit each transformer's cables, and make the tables that follow from them.

    Args:
        readings: The cleaned readings.
        channels: The roster.
        found: Where each channel was identified.
        progress: Called with the step's name and the share of it that is done.
    """
    table, times = placed(channels, found), readings.times
    hours = len(times) * (times[1] - times[0]).total_seconds() / 3600
    tied = {min(tie): ", ".join(sorted(tie)[1:]) for tie in found.ties}
    studies: list[Study] = []
    count = table.area.nunique()
    for rows, area, heads_v in areas(readings, table):
        progress("Fitting the cables", len(studies) / count)
        studies.append(study(rows, area, times, area.transformer in tied, heads_v))
    usual_ohm = np.median(
        np.concatenate([own_resistance(s.cables.fitted) for s in studies if s.cables] or [np.zeros(1)])
    )
    balance = None if readings.p_kw is None else Balance(readings, table, hours)
    made: dict[str, list] = {name: [] for name in COLUMNS}
    circuits = []
    for one in studies:
        area, cables = one.area, one.cables
        made["feeders"] += zip(area.meter, area.channel, (f"F{k}" if k else "" for k in one.feeder), strict=True)
        made["impedances"] += cable_tables.impedances(one)
        if one.load:
            made["loading"] += loading(one, one.load)
        if cables:
            made["segments"] += cable_tables.segments(one, cables)
            made["joints"] += cable_tables.joints(one, cables, float(usual_ohm), times)
            made["rephasing"] += rephasing(one, cables, hours)
            circuits.append(cable_tables.at_peak(one, cables, times))
        if balance:
            made["losses"].append(balance.row(area.transformer, one.losses))
    tables = {name: pd.DataFrame(made[name], columns=COLUMNS[name]) for name in made}
    tables["feeders"] = tables["feeders"].drop_duplicates(KEY)
    for name in BY_AREA:
        tables[name]["tied_with"] = [tied.get(first, "") for first in tables[name].transformer]
    return Cabling(tables, network_of(circuits))
