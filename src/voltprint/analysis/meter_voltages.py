"""Work out what every meter of a corrected model will read, from the power that the customers draw."""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.correction.meters import power_of
from voltprint.correction.proof import supply_level
from voltprint.correction.residuals import Observed
from voltprint.impedance.corrected import Channels, CorrectedModel
from voltprint.impedance.loads import bridged
from voltprint.impedance.multiphase_flow import DEAD_V, TOLERANCE, Nodal
from voltprint.model.network import Phasors
from voltprint.model.notes import Note, NoteCode, counted, examples
from voltprint.model.options import Progress
from voltprint.model.readings import Readings
from voltprint.numerics.arrays import Floats

TIMES_AT_ONCE = 200
"""How many times are solved together, which bounds the memory that the nodes' voltages take."""
NEAR = 0.2
"""A voltage that is further than this share from the model's at no load says nothing of the supply."""


def meter_voltages(model: CorrectedModel, readings: Readings, notes: list[Note], progress: Progress) -> Floats:
    """What each of the model's channels reads at each time, in volts, with its own gain: (channels, times).

    Args:
        model: What ``correct`` stored.
        readings: The customers' power, and any voltages. Those only set the sources' level.
        notes: Gains a note on where that level came from, and on whatever was assumed or left blank.
        progress: Called with the step's name and the share of it that is done.
    """
    nodal, observed = Nodal(model.multiphase), _observed(model.channels, readings)
    idle_v = model.channels.volts(nodal, nodal.idle_v[:, None])
    voltage_v = observed.voltage_v / model.gain[:, None]
    voltage_v[~(np.abs(voltage_v - idle_v) < NEAR * idle_v)] = np.nan
    observed = replace(observed, voltage_v=_nearest_the_source(voltage_v, model.channels, notes))
    power_va, heard = _loads(model, observed, notes), np.asarray(~np.isnan(observed.voltage_v).all(axis=0))
    spans = [slice(first, first + TIMES_AT_ONCE) for first in range(0, len(heard), TIMES_AT_ONCE)]
    if heard.any():
        level = np.concatenate([supply_level(nodal, observed.at(span), power_va[:, span]) for span in spans])
        level = bridged(np.where(heard, level, np.nan))[0]
    else:
        level = np.full(len(heard), model.peak_level)
        text = (
            f"The readings have no usable voltage, so the source is held at {model.peak_level:.1%} of its booked "
            "voltage, as at the stored peak. Every prediction is off by as much as the real supply differs."
        )
        notes.append(Note(text, NoteCode.ASSUMED))
    predicted = np.empty(voltage_v.shape)
    for span in spans:
        progress("Predicting", span.start / len(heard))
        voltage, moved = nodal.flow(power_va[:, span], level[span])
        predicted[:, span] = np.where(moved < 100 * TOLERANCE, model.channels.volts(nodal, voltage), np.nan)
    if unsolved := int(np.isnan(predicted).all(axis=0).sum()):
        text = f"Left the voltage blank at {counted(unsolved, 'time')} at which the model cannot carry the load."
        notes.append(Note(text, NoteCode.LEFT_OUT))
    if (dead := idle_v[:, 0] < DEAD_V).any():
        meters = examples(dict.fromkeys(model.channels.meter[dead]))
        notes.append(Note(f"Left the voltage of {meters} blank, as no source reaches there.", NoteCode.LEFT_OUT))
    return np.where(dead[:, None], np.nan, predicted * model.gain[:, None])


def _observed(channels: Channels, readings: Readings) -> Observed:
    """The readings in the channels' order. A meter whose power now comes in other channels has it shared evenly."""
    keys = pd.MultiIndex.from_arrays([channels.meter, channels.channel])
    row = pd.MultiIndex.from_frame(readings.keys).get_indexer(keys)
    read = power_of(readings)
    voltage_v, power_va = (np.where(row[:, None] < 0, np.nan, own[row]) for own in (readings.voltage, read))
    counts = ~np.isnan(read[:, 0])
    for meter in {*readings.meter[counts]} - {*channels.meter[~np.isnan(power_va[:, 0])]}:
        if (own := channels.meter == meter).any():
            power_va[own] = read[counts & (readings.meter == meter)].sum(axis=0) / own.sum()
    return Observed(channels, voltage_v.astype(float), power_va)


def _loads(model: CorrectedModel, observed: Observed, notes: list[Note]) -> Phasors:
    """What each part of each load draws: as its meter says, or else its stored mean."""
    shares = model.channels.shares(model.multiphase)
    metered = shares @ observed.counted > 0
    names = np.array([name for name, load in model.multiphase.loads.items() for _ in load.across], object)
    if lacking := list(dict.fromkeys(names[~metered])):
        text = f"The readings have no power for {counted(len(lacking), 'load')}, so each draws its stored mean"
        notes.append(Note(f"{text}: {examples(lacking)}.", NoteCode.ASSUMED))
    return np.where(metered[:, None], shares @ np.nan_to_num(observed.power_va), model.usual_va[:, None])


def _nearest_the_source(voltage_v: Floats, channels: Channels, notes: list[Note]) -> Floats:
    """The voltages less the customers' at each time that a source meter or a head was read."""
    customers = np.asarray(channels.draws.any(axis=1))
    above, below = (~np.isnan(voltage_v[rows]).all(axis=0) for rows in (~customers, customers))
    origins = {
        "the source meter or the heads": above,
        "the customers' voltages": below & ~above,
        "the times before and after": ~below & ~above,
    }
    if (above | below).any():
        used = [f"from {name} at {counted(int(at.sum()), 'time')}" for name, at in origins.items() if at.any()]
        notes.append(Note(f"Took the source's voltage {', and '.join(used)}.", NoteCode.ASSUMED))
    return np.where(customers[:, None] & above, np.nan, voltage_v)
