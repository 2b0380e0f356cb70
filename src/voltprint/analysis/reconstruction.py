"""From the identified channels to a model of every transformer's cables, and what that model says."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from voltprint.analysis import cable_tables, load_tables
from voltprint.analysis.areas import areas, placed
from voltprint.analysis.study import Study, study
from voltprint.data.lv_model import LvModel
from voltprint.data.options import Progress
from voltprint.data.readings import Readings
from voltprint.data.records import KEY
from voltprint.data.threads import on_one_thread
from voltprint.parameters.lv.joints import own_resistance
from voltprint.topology.findings import Findings

COLUMNS = {
    "feeders": ["meter", "channel", "feeder"],
    "impedances": cable_tables.IMPEDANCES,
    "segments": cable_tables.SEGMENTS,
    "joints": cable_tables.JOINTS,
    "losses": load_tables.LOSSES,
    "loading": load_tables.LOADING,
    "rephasing": load_tables.REPHASING,
}
BY_AREA = ("segments", "losses", "loading", "rephasing")
"""The tables that hold tied transformers under the first one's name, with the others in ``tied_with``."""


@dataclass(frozen=True)
class Cabling:
    tables: dict[str, pd.DataFrame]
    """Under the names of ``COLUMNS``."""
    model: LvModel


@on_one_thread
def reconstruct_cables(grid: Readings, channels: pd.DataFrame, found: Findings, progress: Progress) -> Cabling:
    table, times = placed(channels, found), grid.times
    hours = len(times) * (times[1] - times[0]).total_seconds() / 3600
    tied = {min(tie): ", ".join(sorted(tie)[1:]) for tie in found.ties}
    studies: list[Study] = []
    count = table.area.nunique()
    for rows, area, heads_v in areas(grid, table):
        progress("Fitting the cables", len(studies) / count)
        studies.append(study(rows, area, times, area.transformer in tied, heads_v))
    usual_ohm = np.median(
        np.concatenate([own_resistance(s.cables.fitted) for s in studies if s.cables] or [np.zeros(1)])
    )
    balance = None if grid.p_kw is None else load_tables.Balance(grid, table, hours)
    made: dict[str, list] = {name: [] for name in COLUMNS}
    networks = []
    for one in studies:
        area, cables = one.area, one.cables
        made["feeders"] += zip(area.meter, area.channel, (f"F{k}" if k else "" for k in one.feeder), strict=True)
        made["impedances"] += cable_tables.impedances(one)
        if one.load:
            made["loading"] += load_tables.loading(one, one.load)
        if cables:
            made["segments"] += cable_tables.segments(one, cables)
            made["joints"] += cable_tables.joints(one, cables, float(usual_ohm), times)
            made["rephasing"] += load_tables.rephasing(one, cables, hours)
            networks.append(cable_tables.network(one, cables, times))
        if balance:
            made["losses"].append(balance.row(area.transformer, one.losses))
    tables = {name: pd.DataFrame(made[name], columns=COLUMNS[name]) for name in made}
    tables["feeders"] = tables["feeders"].drop_duplicates(KEY)
    for name in BY_AREA:
        tables[name]["tied_with"] = [tied.get(first, "") for first in tables[name].transformer]
    return Cabling(tables, LvModel(tuple(networks)))
