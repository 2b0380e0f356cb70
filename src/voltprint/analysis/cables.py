"""All that the readings say of one transformer's cables, and the rows that describe them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from voltprint.analysis.areas import Metered
from voltprint.analysis.losses import Losses, estimated_losses, fitted_losses
from voltprint.impedance.lv_fit import Fitted, feeders, fit
from voltprint.impedance.lv_flow import Demand, angles_deg, demand, headed
from voltprint.impedance.lv_joints import Joint, high_joints, risen_joints, undercounting
from voltprint.impedance.lv_loops import Doubt, Loops, held_back_days, loops, tried
from voltprint.impedance.lv_snapshots import at_the_snapshots
from voltprint.impedance.lv_tree import feeders_by_voltage
from voltprint.model.network import BETWEEN_LEGS, PAIRED, Area
from voltprint.model.readings import Readings
from voltprint.model.records import KEY
from voltprint.model.supply import CONNECTIONS
from voltprint.model.views import LoadedCircuit, node_names
from voltprint.numerics.arrays import Bools, Floats, Ints, mean_or_zero
from voltprint.topology.signals import prepare

FEWEST_TIMES = 48
LEAST_OHM = 0.003
"""A few metres of cable. If no customer is further from the head than this, the readings are not what they seem."""
MOST_HIDDEN = 1.5
"""Past this ``Trial.hidden``, too little of the load is metered to give any impedance."""
SOME_HIDDEN = 0.2
"""The ``Trial.hidden`` that is worth a note."""
RADIAL_HIDDEN = 0.1
"""The most that tied transformers may have, where their heads do not show that they share a busbar."""
ONE_BUSBAR_V = 0.1
"""The most that the voltages of two heads on one busbar wander apart, beside their noise."""
TERMINALS = "transformer terminals"
JUNCTION = "first shared junction"
MESHED = "Its transformer is tied to another, and the cables between them do not fit a tree from one busbar."
SNAPSHOTS = "Some voltages are snapshots, so the loads at their instant were estimated, and the intervals are wider."


@dataclass(frozen=True)
class Cables:
    """A fit that is to be believed."""

    fitted: Fitted
    loops: Loops
    hidden: float
    """As in ``Trial``."""
    risen: list[Joint]

    def doubting(self, channels: Bools, doubt: Doubt) -> "Cables":
        """With no loop impedance for these channels."""
        own = self.loops
        value, low, high = (np.where(channels, np.nan, ohm) for ohm in (own.value, own.low, own.high))
        return replace(self, loops=Loops(value, low, high, np.where(channels, doubt, own.doubt)))


@dataclass(frozen=True)
class Study(Metered):
    """What was found for one transformer, or for some tied ones."""

    held_back: Bools
    """The times on which whatever was found is tested."""
    load: Demand | None
    """None where too few of the customers report power."""
    feeder: Ints
    """Each channel's, from 1 for the one with most channels; 0 where nothing tells."""
    cables: Cables | None
    losses: Losses
    note: str
    """Why there are no cables, or what limits them."""

    @property
    def reference(self) -> str:
        """The point from which impedances are measured. With no head, whatever all meters share is not seen."""
        return TERMINALS if headed(self.area)[self.area.phase].any() else JUNCTION

    @property
    def primary(self) -> int:
        """The connection that most customers are said to have, which names a single-phase transformer's supply."""
        return int(self.rows.across.mode()[0])


def study(metered: Metered, tied: bool) -> Study:
    """Fit one area's cables if its readings allow it, and estimate its losses either way.

    Args:
        metered: The area's readings.
        tied: Whether it has several transformers.
    """
    area = metered.area
    load = demand(area) if np.mean(~np.isnan(area.power_va[0]).all(axis=1)) >= 0.5 else None
    held_back = held_back_days(metered.times, load.usable if load and load.usable.any() else ~metered.times.isna())

    def concluded(cables: Cables | None, losses: Losses, note: str) -> Study:
        feeder = _by_size(feeders(cables.fitted.circuit)) if cables else _feeders_by_voltage(area, metered.times)
        return Study(
            **vars(metered), held_back=held_back, load=load, feeder=feeder, cables=cables, losses=losses, note=note
        )

    if not load:
        return concluded(None, Losses(), "Without the customers' power, only feeders can be found.")
    if lack := MESHED if _wander_v(metered.heads_v) > ONE_BUSBAR_V else _lack(area, load):
        return concluded(None, estimated_losses(area, load), lack)
    try:
        cables, snapshots = _cables(area, load, held_back)
    except np.linalg.LinAlgError:
        return concluded(None, estimated_losses(area, load), "The readings are too alike to tell the cables apart.")
    if tied and len(metered.heads_v) < 2 and cables.hidden > RADIAL_HIDDEN:
        return concluded(None, estimated_losses(area, load), MESHED)
    if misfit := _misfit(area, load, cables):
        return concluded(None, Losses(), misfit)
    notes = ["Without reactive power, X is unknown and R may be too high."] * (not load.reactive)
    notes += ["Load that no meter shows has widened the intervals."] * (cables.hidden > SOME_HIDDEN and load.reactive)
    return concluded(cables, fitted_losses(area, load, cables.fitted), " ".join(notes + [SNAPSHOTS] * snapshots))


def _cables(area: Area, load: Demand, held_back: Bools) -> tuple[Cables, bool]:
    """Fit and test the cables; and say whether some voltages are snapshots, which takes a second fit."""
    fitted = fit(area, load, held_back)
    area, load = at_the_snapshots(area, load, fitted.drop_v(area))
    if load.snapshots:
        fitted = fit(area, load, held_back)
    trial, risen = tried(area, load, fitted.trial, held_back), risen_joints(area, load, fitted, held_back)
    cables = Cables(fitted, loops(area, load, fitted, trial), trial.hidden, risen)
    rose = np.isin(np.arange(len(area.meter)), [joint.row for joint in risen])
    cables = cables.doubting(rose, Doubt.RISEN)
    return cables.doubting(undercounting(area, load, fitted), Doubt.UNDERCOUNTED), load.snapshots


def _lack(area: Area, load: Demand) -> str:
    """What the readings lack for a fit, if anything."""
    if np.mean(np.bincount(area.home, area.heard) > 0) < 0.5:
        return "Under half of this transformer's meters report voltage, which is too few to trace its cables."
    if load.usable.sum() < FEWEST_TIMES:
        return f"Impedances need at least {FEWEST_TIMES} readings."
    compared = np.bincount(area.phase[area.heard], minlength=len(load.headed)) + load.headed
    if np.max(compared * ~load.following) < 2:
        return "With no head and no two meters on a phase, there is nothing to compare."
    return ""


def _misfit(area: Area, load: Demand, cables: Cables) -> str:
    """Why the fit is not to be believed, if it is not."""
    resistance, with_head = cables.loops.value[0], load.headed[area.phase].any()
    resistance = resistance[~np.isnan(resistance)]
    if cables.hidden > MOST_HIDDEN:
        return (
            "On the held-back days, the metered loads explain too little of the voltage drops. "
            "Many customers may not report, or the power and the voltage may have different clocks."
        )
    if len(resistance) < max(np.sum(area.heard & load.headed[area.phase]) / 2, 1):
        return "Too few meters show a drop in voltage when their own load rises."
    if with_head and resistance.max() < LEAST_OHM:
        return "The voltages fall too little with load for a cable; check the units."
    return ""


def _wander_v(heads_v: list[Floats]) -> float:
    """How far any head's voltage drifts from the first's. Noise does not last, so it is left out."""
    wander = 0.0
    for other in heads_v[1:]:
        gap = other - heads_v[0]
        gap -= mean_or_zero(gap, 1)[:, None]
        wander = max(wander, float(mean_or_zero(gap[:, 1:] * gap[:, :-1], 1).max()))
    return wander**0.5


def _feeders_by_voltage(area: Area, times: pd.DatetimeIndex) -> Ints:
    feeder, heard = np.zeros(len(area.meter), int), area.heard
    if heard.any():
        voltage, count = np.vstack([area.voltage_v[heard], area.head_v]), heard.sum()
        names = np.full(len(voltage), "", object)
        signal = prepare(Readings(times, names, names, voltage)).voltage
        phase = np.full(count, BETWEEN_LEGS) if area.split_phase else area.phase[heard]
        home = np.unique(area.home[heard], return_inverse=True)[1]
        feeder[heard] = _by_size(feeders_by_voltage(signal[:count], signal[count:], phase, home))
    return feeder


def _by_size(group: Ints) -> Ints:
    _, first, which, size = np.unique(group, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((first, -size)))[which] + 1


Rows: TypeAlias = Iterator[tuple[Any, ...]]

IMPEDANCES = [
    *("meter", "channel", "transformer"),
    *("loop_r_ohm", "loop_r_low_ohm", "loop_r_high_ohm", "loop_x_ohm", "loop_x_low_ohm", "loop_x_high_ohm"),
    *("reference", "note"),
]
SEGMENTS = ["transformer", "feeder", "from_node", "to_node", "meter", "r_ohm", "x_ohm"]
JOINTS = ["meter", "channel", "transformer", "own_r_ohm", "usual_r_ohm", "risen_at", "reason"]
NO_VOLTAGE = "It reports no voltage, so nothing shows its loop impedance."
NO_PHASE = "Its voltage does not belong to one known phase or pair, so nothing shows its loop impedance."


def impedances(study: Study) -> Rows:
    """The area's rows of ``impedances.csv``."""
    area, values = study.area, np.full((6, len(study.area.meter)), np.nan)
    transformers, no_voltage = study.rows.transformer.tolist(), study.rows.level_v.isna().tolist()
    if study.cables:
        loops = study.cables.loops
        values = np.stack([loops.value, loops.low, loops.high], axis=1).reshape(6, -1).round(5)
    for row in np.flatnonzero(~study.rows.duplicated(KEY)):
        blank, note = np.isnan(values[0, row]), study.note
        if not area.heard[row]:
            note = NO_VOLTAGE if no_voltage[row] else NO_PHASE
        elif study.cables and blank:
            note = str(study.cables.loops.doubt[row])
        key = area.meter[row], area.channel[row], transformers[row]
        yield *key, *values[:, row], "" if blank else study.reference, note


def segments(study: Study, cables: Cables) -> Rows:
    """The area's rows of ``segments.csv``."""
    circuit = cables.fitted.circuit
    meter = dict(zip(circuit.end.tolist(), study.area.meter, strict=True))
    node = node_names(circuit, study.area.meter)
    feeder = study.feeder[circuit.path[circuit.end].argmax(axis=0)]
    for k, (r, x) in enumerate(circuit.loop_ohm.T.round(5)):
        above = study.reference if circuit.parent[k] < 0 else node[circuit.parent[k]]
        x = x if study.load and study.load.reactive else np.nan
        yield study.area.transformer, f"F{feeder[k]}", above, node[k], meter.get(k, ""), r, x


def joints(study: Study, cables: Cables, usual_ohm: float) -> Rows:
    """The area's rows of ``joints.csv``. `usual_ohm` is the median resistance of a service in the whole run."""
    area, doubt = study.area, cables.loops.doubt
    found = [joint for joint in cables.risen if doubt[joint.row] == Doubt.RISEN]
    found += [
        joint for joint in high_joints(cables.fitted, usual_ohm) if not np.isnan(cables.loops.value[0, joint.row])
    ]
    for joint in sorted(found, key=lambda joint: joint.row):
        when = None if joint.risen_at is None else study.times[joint.risen_at]
        reason = f"Its own connection has {joint.own_ohm:.2f} ohm, where its neighbours' have {joint.usual_ohm:.2f}."
        if when is not None:
            reason = f"Its own connection rose from {joint.usual_ohm:.2f} to {joint.own_ohm:.2f} ohm on {when.date()}."
        ohms = round(joint.own_ohm, 4), round(joint.usual_ohm, 4)
        yield (
            area.meter[joint.row],
            area.channel[joint.row],
            study.rows.transformer.iloc[joint.row],
            *ohms,
            when,
            reason,
        )


def at_peak(study: Study, load: Demand, cables: Cables) -> LoadedCircuit:
    """The fitted circuit with its voltage and loads at the time when its customers drew the most."""
    area = study.area
    peak = int(np.argmax(np.where(load.usable, load.power_va[0].sum(axis=0), -np.inf)))
    source_v, power_va = cables.fitted.source_v[:, peak].astype(float), load.power_va[..., peak].astype(float)
    channel = area.channel.copy()
    for row in np.flatnonzero(study.rows.share < 1):
        channel[row] = f"{channel[row]} {CONNECTIONS[area.drawn[row]]}".strip()
    return LoadedCircuit(
        *(area.transformer, cables.fitted.circuit, area.meter, channel, area.drawn),
        *(study.times[peak], source_v[~PAIRED], power_va),
        source_deg=angles_deg(source_v) if PAIRED[area.phase].any() and not area.split_phase else None,
        primary=study.primary if area.split_phase else 0,
    )
