"""The rows that describe one transformer's cables."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from voltprint.analysis.study import Cables, Study
from voltprint.data.circuit import PAIRED
from voltprint.data.lv_model import LvNetwork
from voltprint.data.nodes import node_names
from voltprint.data.records import KEY
from voltprint.model.supply import CONNECTIONS
from voltprint.parameters.lv.joints import suspect_joints
from voltprint.parameters.lv.source import angles_deg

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
    area, values = study.area, np.full((6, len(study.area.meter)), np.nan)
    transformers, voiceless = study.rows.transformer.tolist(), study.rows.level_v.isna().tolist()
    if study.cables:
        loops = study.cables.loops
        values = np.stack([loops.value, loops.low, loops.high], axis=1).reshape(6, -1).round(5)
    for row in np.flatnonzero(~study.rows.duplicated(KEY)):
        blank, note = np.isnan(values[0, row]), study.note
        if not area.heard[row]:
            note = NO_VOLTAGE if voiceless[row] else NO_PHASE
        elif study.cables and blank:
            note = "Its own load varies too little, or it has no neighbour to compare with."
        key = area.meter[row], area.channel[row], transformers[row]
        yield *key, *values[:, row], "" if blank else study.reference, note


def segments(study: Study, cables: Cables) -> Rows:
    circuit = cables.fitted.circuit
    meter = dict(zip(circuit.end.tolist(), study.area.meter, strict=True))
    node = node_names(circuit, study.area.meter)
    feeder = study.feeder[circuit.path[circuit.end].argmax(axis=0)]
    for k, (r, x) in enumerate(circuit.loop_ohm.T.round(5)):
        above = study.reference if circuit.parent[k] < 0 else node[circuit.parent[k]]
        x = x if cables.load.reactive else np.nan
        yield study.area.transformer, f"F{feeder[k]}", above, node[k], meter.get(k, ""), r, x


def joints(study: Study, cables: Cables, usual_ohm: float, times: pd.DatetimeIndex) -> Rows:
    area = study.area
    for joint in suspect_joints(area, cables.load, cables.fitted, usual_ohm):
        when = None if joint.risen_at is None else times[joint.risen_at]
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


def network(study: Study, cables: Cables, times: pd.DatetimeIndex) -> LvNetwork:
    area, load = study.area, cables.load
    peak = int(np.argmax(np.where(load.usable, load.power_va[0].sum(axis=0), -np.inf)))
    source_v, power_va = cables.fitted.source_v[:, peak].astype(float), load.power_va[..., peak].astype(float)
    channel = area.channel.copy()
    for row in np.flatnonzero(study.rows.share < 1):
        channel[row] = f"{channel[row]} {CONNECTIONS[area.drawn[row]]}".strip()
    return LvNetwork(
        *(area.transformer, cables.fitted.circuit, area.meter, channel, area.drawn),
        *(times[peak], source_v[~PAIRED], power_va),
        source_deg=angles_deg(source_v) if PAIRED[area.phase].any() and not area.split_phase else None,
        primary=study.primary if area.split_phase else 0,
    )
