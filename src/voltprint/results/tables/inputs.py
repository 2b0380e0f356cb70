"""The tables of an inspection."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from voltprint.data import timeline
from voltprint.data.arrays import Bools, Floats, median
from voltprint.data.errors import InputError
from voltprint.data.readings import Readings
from voltprint.data.records import Records
from voltprint.data.samples import Samples
from voltprint.data.support import COMMANDS
from voltprint.io.layouts.rows import having
from voltprint.io.readings import Understanding

FILE_COLUMNS = ["file", "layout", "meters", "channels", "readings", "start", "end", "interval_minutes", "coverage"]
CHANNEL_COLUMNS = ["meter", "channel", "role", "recorded", "coverage", "median_v", "has_power"]


def file_table(understood: Sequence[Understanding], problems: Mapping[str, str]) -> pd.DataFrame:
    """A row for each source: what it holds, or why it cannot be read."""
    rows = [{"file": own.name, "layout": own.layout, **_extent(own.samples), "problem": ""} for own in understood]
    rows += [{"file": name, "layout": "", "problem": problem} for name, problem in problems.items()]
    table = pd.DataFrame(rows, columns=[*FILE_COLUMNS, "problem"])
    return table.astype(dict.fromkeys(["meters", "channels", "readings"], "Int64"))


def _extent(samples: Samples) -> dict[str, Any]:
    extent = {"meters": len(set(samples.meter)), "channels": len(samples.meter), "readings": len(samples.channel_of)}
    if not len(samples.instants):
        return extent
    start, end = samples.times(samples.instants[[0, -1]])
    pace = {}
    with suppress(InputError):  # A file with one time has no interval, but may be one of many.
        step = timeline.interval(samples)
        steps = round((samples.instants[-1] - samples.instants[0]) / step) + 1
        has_voltage = having(samples, samples.values["voltage"] > 0)[samples.channel_of]
        live = int(_live(samples.values["voltage"], samples.values.get("p_kw"), has_voltage).sum())
        coverage = round(min(live / steps / len(samples.meter), 1), 3)
        pace = {"interval_minutes": step / timeline.MINUTE, "coverage": coverage}
    return {**extent, "start": start.isoformat(" "), "end": end.isoformat(" "), **pace}


def _live(voltage: Floats, p_kw: Floats | None, has_voltage: Bools) -> Bools:
    """The readings that count as coverage: those with a voltage or, on a channel that never has one, a power."""
    return voltage > 0 if p_kw is None else np.where(has_voltage, voltage > 0, ~np.isnan(p_kw))


def column_table(understood: Sequence[Understanding], records: Records | None) -> pd.DataFrame:
    """What each column was taken for. The meaning is blank for one that is not used."""
    meanings = [(own.name, {**own.columns, **dict.fromkeys(own.ignored, "")}) for own in understood]
    if records:
        used = {title: name for name, title in records.titles.items()}
        meanings.append((records.name, {str(title): used.get(title, "") for title in records.original}))
    rows = [(name, title, meaning) for name, columns in meanings for title, meaning in columns.items()]
    return pd.DataFrame(rows, columns=["file", "column", "meaning"], dtype=str)


def channel_table(grid: Readings | None, records: Records) -> pd.DataFrame:
    """A row for each channel that was read, before any cleaning."""
    if grid is None:
        return pd.DataFrame(columns=CHANNEL_COLUMNS)
    table, live = records.of(grid.keys), grid.voltage > 0
    return table.assign(
        recorded=table.meter.isin(records.table.meter),
        coverage=_live(grid.voltage, grid.p_kw, np.reshape(live.any(axis=1), (-1, 1))).mean(axis=1).round(3),
        median_v=median(np.where(live, grid.voltage, np.nan), 1).astype(float).round(2),
        has_power=grid.p_kw is not None and ~np.isnan(grid.p_kw).all(axis=1),
    )[CHANNEL_COLUMNS]


def command_table(obstacles: Mapping[str, str]) -> pd.DataFrame:
    rows = [(name, name not in obstacles, obstacles.get(name, fine)) for name, fine in COMMANDS.items()]
    return pd.DataFrame(rows, columns=["command", "supported", "reason"])
