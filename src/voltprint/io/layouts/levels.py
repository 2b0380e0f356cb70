"""Tell from their level which numbers are voltages, and which of those are in volts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from voltprint.data.arrays import Floats
from voltprint.data.samples import Samples
from voltprint.data.wording import counted, examples
from voltprint.io.cells import spellings
from voltprint.io.layouts.header import Plan
from voltprint.io.table import Table

LEAST_VOLTS = 50
"""A lower usual voltage is in kV or per unit."""
MOST_LOW_VOLTS = 1000
WIDEST_VOLTAGE = 0.2
"""The middle half of a meter's voltages lies within this share of their median; that of a load does not."""
CELLS_SAMPLED = 2000


def are_steady(series: Sequence[Floats]) -> bool:
    """Whether most of the series are as steady as a voltage. Each must have a value above zero."""
    low, middle, high = np.array([np.percentile(values[values > 0], [25, 50, 75]) for values in series]).T
    return bool(np.median((high - low) / middle) < WIDEST_VOLTAGE)


def note_likely_voltages(table: Table, plan: Plan, notes: list[str]) -> None:
    """Name the plan's spare columns whose numbers look like low voltages."""
    for name, position in plan.spare.items():
        cells = table.data.select([name])
        if pa.types.is_nested(cells[name].type) or pa.types.is_binary(cells[name].type):
            continue
        cells = cells.take(np.arange(0, len(cells), len(cells) // CELLS_SAMPLED + 1))
        written = pd.Series(spellings(replace(table, data=cells), name).rows(), dtype=object)
        values = pd.to_numeric(written.str.replace(",", "."), errors="coerce").to_numpy(float)
        live = values[np.isfinite(values) & (values > 0)]
        if len(live) and LEAST_VOLTS <= np.median(live) <= MOST_LOW_VOLTS and are_steady([live]):
            notes.append(
                f"{table.name}: has no column known as the voltage, but {examples([plan.header[position]])} looks like "
                "one; if it is, name it with --column TITLE=voltage."
            )


def note_mixed_levels(samples: Samples, notes: list[str]) -> None:
    """Name the meters that are not in volts, where others are. They are left as they are."""
    voltage = samples.values["voltage"]
    low = (voltage > 0) & (voltage < LEAST_VOLTS)
    if not low.any() or not (high := voltage >= LEAST_VOLTS).any():
        return
    lows, highs = (np.bincount(samples.channel_of[rows], minlength=len(samples.meter)) for rows in (low, high))
    if meters := sorted(set(samples.meter[lows > 0.1 * highs])):
        notes.append(
            f"The voltage of {counted(len(meters), 'meter')} is often under {LEAST_VOLTS}, while others are in volts: "
            f"{examples(meters)}. If it is in kV, say so with --column TITLE=voltage_kv."
        )
