"""From the identified channels to a model of every transformer's cables, its loading and its energy balance."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.analysis import cables as cable_tables
from voltprint.analysis.areas import areas, placed
from voltprint.analysis.cables import Cables, Rows, Study, study
from voltprint.analysis.findings import Findings
from voltprint.analysis.losses import Account, Balance, mean_losses_w
from voltprint.analysis.rephasing import plan, unbalance
from voltprint.impedance.lv_flow import Demand, by_phase, surplus_va
from voltprint.impedance.lv_joints import own_resistance
from voltprint.impedance.lv_loops import Doubt
from voltprint.impedance.mv_calibration import Z90
from voltprint.model.network import ACROSS, BETWEEN_LEGS, PAIRED, Network, Phasors, phasors
from voltprint.model.options import Progress
from voltprint.model.readings import Readings
from voltprint.model.records import KEY
from voltprint.model.supply import CONNECTIONS, PHASES, THREE_PHASE
from voltprint.model.views import network_of
from voltprint.numerics.arrays import TINY, Floats, Ints, on_one_thread
from voltprint.topology.assignments import SURE

LOADING = ["transformer", "phase", "channels", "mean_kw", "peak_kva", "peak_a", "unbalance_percent", "measured_at"]
REPHASING = [
    *("transformer", "meter", "phase_before", "phase_after"),
    *("plan_saves_kwh", "plan_saves_percent", "unbalance_before_percent", "unbalance_after_percent"),
]
LOSSES = [
    *("transformer", "customers_kwh", "technical_loss_kwh", "head_kwh"),
    *("unexplained_by_records_kwh", "unexplained_by_records_margin_kwh", "unexplained_kwh", "unexplained_margin_kwh"),
    *("alarm", "loss_from", "hours", "note"),
]
UNMETERED = 1.5
"""The unmetered load is taken to be (this times ``Cables.hidden``)² of the metered. The fit absorbs part of it."""
LEAST_UNMETERED = 0.05
"""The least that is allowed for where no head counts the whole load."""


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


def rephasing(study: Study, load: Demand, cables: Cables, account: Account) -> Rows:
    """A row for each move of the area's re-phasing plan, with what the plan would save over the record."""
    area, circuit, source_v, power = study.area, cables.fitted.circuit, cables.fitted.source_v, load.power_va
    losses_w = study.losses.watts
    if area.single_phase or losses_w <= 0:
        return
    movable = (np.bincount(area.home)[area.home] == 1) & (area.channel == "") & (study.rows.confidence >= SURE)
    movable &= ~np.isnan(cables.loops.value[0])
    current = (power[0] - 1j * power[1]) / source_v[area.drawn]
    moves = plan(circuit, area.drawn, movable.to_numpy(), current, _unknown(study, cables, account), study.held_back)
    if not moves:
        return
    drawn = area.drawn.copy()
    drawn[[move.row for move in moves]] = [move.phase for move in moves]
    saved = losses_w - mean_losses_w(circuit, drawn, source_v, power)
    uneven = [_unbalance_percent(study, _phase_va(study, load, each)[0]) for each in (area.drawn, drawn)]
    gains = *np.round([saved * study.hours / 1e3, 100 * saved / losses_w], 1), *uneven
    for move in moves if saved > 0 else ():
        yield area.transformer, area.meter[move.row], CONNECTIONS[area.drawn[move.row]], CONNECTIONS[move.phase], *gains


def _unknown(study: Study, cables: Cables, account: Account) -> Floats:
    """For each channel, the load of unknown phase that stands beside it, as a multiple of its own.

    That is the load which no meter shows, by the residuals or by the head. A channel whose own phase or place is in
    doubt counts as such load too.
    """
    assert study.load
    unmetered = LEAST_UNMETERED
    if account.found:
        unmetered = abs(account.found.rest_w) / (np.abs(study.load.power_va[0]).mean(axis=1).sum() + TINY)
    misplaced = ~study.area.heard | np.isin(cables.loops.doubt, [Doubt.STRAY, Doubt.UNTESTED, Doubt.MISCOUNTED])
    return max(unmetered, (UNMETERED * cables.hidden) ** 2) + np.maximum(
        1 - study.rows.confidence.to_numpy(), misplaced
    )


def losses(study: Study, account: Account) -> tuple[object, ...]:
    """The area's row of ``losses.csv``."""
    watts = [account.customers_w, study.losses.watts, account.found.head_w if account.found else np.nan]
    for one in (account.by_records, account.found):
        watts += [one.rest_w, Z90 * one.error_w] if one else [np.nan, np.nan]
    kwh = np.round(np.array(watts) * study.hours / 1e3, 1) + 0.0  # not -0.0
    cause = account.cause
    return study.area.transformer, *kwh, str(cause.alarm), study.losses.basis, round(study.hours, 2), cause.note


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
    table = placed(channels, found)
    tied = {min(tie): ", ".join(sorted(tie)[1:]) for tie in found.ties}
    studies: list[Study] = []
    count = table.area.nunique()
    for metered in areas(readings, table):
        progress("Fitting the cables", len(studies) / count)
        studies.append(study(metered, metered.area.transformer in tied))
    usual_ohm = np.median(
        np.concatenate([own_resistance(s.cables.fitted) for s in studies if s.cables] or [np.zeros(1)])
    )
    unread = channels[(channels.row < 0) & (channels.role == "customer") & (channels.continued_by == "")]
    balance = None if readings.p_kw is None else Balance(readings, table, unread.set_index("meter").transformer)
    made: dict[str, list] = {name: [] for name in COLUMNS}
    circuits = []
    for one in studies:
        area, load = one.area, one.load
        account = balance.account(one, one.losses, one.held_back) if balance else None
        cables = one.cables
        if cables and account:
            cables = cables.doubting(np.isin(area.meter, account.cause.meters), Doubt.MISCOUNTED)
        made["feeders"] += zip(area.meter, area.channel, (f"F{k}" if k else "" for k in one.feeder), strict=True)
        made["impedances"] += cable_tables.impedances(replace(one, cables=cables))
        if account:
            made["losses"].append(losses(one, account))
        if load:
            made["loading"] += loading(one, load)
        if load and cables and account:
            made["segments"] += cable_tables.segments(one, cables)
            made["joints"] += cable_tables.joints(one, cables, float(usual_ohm))
            made["rephasing"] += rephasing(one, load, cables, account)
            circuits.append(cable_tables.at_peak(one, load, cables))
    tables = {name: pd.DataFrame(made[name], columns=COLUMNS[name]) for name in made}
    tables["feeders"] = tables["feeders"].drop_duplicates(KEY)
    for name in BY_AREA:
        tables[name]["tied_with"] = [tied.get(first, "") for first in tables[name].transformer]
    return Cabling(tables, network_of(circuits))
