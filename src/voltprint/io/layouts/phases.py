"""How channels are spelt, and which meters have only one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools, Floats, Texts
from voltprint.data.errors import InputError
from voltprint.data.readings import CHANNELS, LINE_CHANNELS
from voltprint.data.samples import Samples
from voltprint.data.wording import counted, examples
from voltprint.io.aliases import PHASE_SETS, plain
from voltprint.io.cells import Coded, blank_if_missing, refuse, texts
from voltprint.io.layouts.measures import TERMINALS, Measure, measure
from voltprint.io.layouts.rows import having, merge, per_meter, relabel
from voltprint.io.table import Table

ALL_CHANNELS = tuple(sorted((*CHANNELS, *LINE_CHANNELS)))
CHANNEL_OF = {"": ""} | {label: own for labels in PHASE_SETS for label, own in zip(labels, CHANNELS[1:], strict=True)}
LINE_OF = {
    label: LINE_CHANNELS[place]
    for labels in PHASE_SETS
    for place in range(3)
    for label, terminals in TERMINALS.items()
    if {*terminals} == {labels[place], labels[(place + 1) % 3]}
}
WHOLE_METER = {"total", "sum", *("".join(labels).lower() for labels in PHASE_SETS)}


def channel_cells(table: Table, *, needed: bool) -> Coded:
    """Each row's phase as the user spells it; blank for the whole meter."""
    column = "channel" if "channel" in table.data.column_names else "phase"
    if not needed:
        return Coded(np.array([""], object), np.zeros(len(table.data), np.int32))
    cells = texts(table, column).map(lambda text: text if (label := channel_label(text)) in LINE_OF else label)
    cause = f"is not a phase such as L1, A, R or L1-L2; if the column is something else, use --column {column}=type or =ignore"
    refuse(table, column, cells, cells.where(lambda text: channel_label(text) not in CHANNEL_OF | LINE_OF), cause)
    return cells


def channel_label(text: str) -> str:
    """The phase or the two terminals that a cell names; blank for the whole meter, and otherwise the text."""
    if not blank_if_missing(text) or plain(text) in WHOLE_METER:
        return ""
    one = measure(f"voltage {text}", lettered=True)
    if one and one.phase in LINE_OF and replace(one, unit=one.unit or "V") == Measure("voltage", one.phase, unit="V"):
        return one.phase
    one = measure(text, lettered=True)
    return one.phase if one and one.phase and not one.quantity else text


def spelling(written: set[str], voltages: set[str], name: str) -> tuple[dict[str, int], dict[str, str]]:
    """The place in ``ALL_CHANNELS`` of each that is ``written``, and how those of the ``voltages`` are spelt."""
    labels = {text: channel_label(text) for text in written}
    letters = _terminals(labels.values())
    second, third = bool(letters & {"A", "C"}), bool(letters & {"R", "Y", "W"})
    if "B" in written and second == third:
        raise InputError(
            f"{name}: among phases {examples(sorted(written - {''}), 8)}, B could be the second (A/B/C) or the third "
            "(R/Y/B); write L1, L2 and L3, or name its column with --column TITLE=voltage_l2"
        )
    ours = CHANNEL_OF | LINE_OF | {"B": "L2" if second else "L3"}
    used = (voltages & CHANNEL_OF.keys()) - {""} or _terminals(labels[text] for text in voltages) or letters
    sets = [own for own in PHASE_SETS if used and all(own[CHANNELS.index(ours[one]) - 1] == one for one in used)]
    names = dict(zip(CHANNELS[1:], sets[0], strict=True)) if sets else {}
    names |= {ours[labels[text]]: text for text in sorted(voltages) if labels[text] in LINE_OF}
    return {text: ALL_CHANNELS.index(ours[label]) for text, label in labels.items()}, names


def _terminals(labels: Iterable[str]) -> set[str]:
    return {terminal for label in labels for terminal in TERMINALS.get(label, [label])} - {""}


def one_kind_of_channel(samples: Samples, notes: list[str]) -> Samples:
    """Each meter on its channels to neutral or, if its only voltages are between terminals, on those.

    A terminal's power goes with the line channel that starts there. A meter's only line channel becomes blank.
    """
    line = np.isin(samples.channel, LINE_CHANNELS)
    if not line.any():
        return samples
    terminal, voltage = ~line & (samples.channel != ""), _voltage(samples)
    volts = having(samples, voltage > 0)
    to_neutral, between, terminals = (per_meter(samples, own) for own in (terminal & volts, line & volts, terminal))
    by_terminal = (to_neutral > 0) | ((between == 0) & (terminals > 0))
    lone = ~by_terminal & (per_meter(samples, line & _live(samples)) == 1)
    if meters := len(set(samples.meter[by_terminal & line & volts])):
        notes.append(f"Did not use the line-to-line voltages of {counted(meters, 'meter')} with voltages to neutral.")
    if meters := len(set(samples.meter[lone])):
        notes.append(f"Took {counted(meters, 'meter')} with only one line-to-line voltage as single-phase.")
    other = np.where(by_terminal, line, terminal)
    if not (other | lone).any():
        return samples
    swapped = dict(zip((*CHANNELS[1:], *LINE_CHANNELS), (*LINE_CHANNELS, *CHANNELS[1:]), strict=True))
    channel = np.array([swapped.get(own, own) for own in samples.channel], object)
    channel = np.where(lone & line, "", np.where(other & ~lone, channel, samples.channel))
    voltage = np.where(other[samples.channel_of], np.nan, voltage)
    samples = replace(samples, values=samples.values | {"voltage": voltage})
    keep = ~(other | lone) | _live(samples)
    return merge(relabel(samples.take(keep), channel[keep]))


def _voltage(samples: Samples) -> Floats:
    return samples.values.get("voltage", np.full(len(samples.channel_of), np.nan, np.float32))


def _live(samples: Samples) -> Bools:
    """For each channel, whether it has a reading other than zero."""
    sizes = [values for name, values in samples.values.items() if name not in ("power_factor", "angle")]
    return having(samples, np.any([np.abs(values) > 0 for values in sizes or samples.values.values()], axis=0))


def single_phase(samples: Samples, meters: Texts, notes: list[str]) -> Samples:
    """Of the ``meters``, those with readings on at most one phase get a blank channel, and lose the others."""
    phased = (samples.channel != "") & pd.Index(samples.meter).isin(meters)
    if not phased.any():
        return samples
    live = phased & _live(samples)
    single = phased & (per_meter(samples, live) <= 1)
    voltage = _voltage(samples)
    volts = having(samples, voltage > 0)
    whole = samples.channel == ""

    # A meter that is silent throughout keeps one channel, so that it is reported.
    first = phased & np.append(True, (samples.meter[1:] != samples.meter[:-1]) | whole[:-1])
    keep = ~single | live | (first & (per_meter(samples, live | (whole & volts)) == 0))
    spare = whole & (per_meter(samples, live & volts) > 0) & having(samples, ~np.isnan(voltage))
    if spare.any():
        voltage = np.where(spare[samples.channel_of], np.nan, voltage)
        samples = replace(samples, values=samples.values | {"voltage": voltage})
        if (spare & volts).any():
            count = counted(int((spare & volts).sum()), "meter")
            notes.append(f"Did not use the overall voltage of {count} with a voltage for each phase.")
    if (lone := single & live).any():
        notes.append(f"Took {counted(int(lone.sum()), 'meter')} with readings on only one phase as single-phase.")
    samples = samples.take(keep)
    samples = relabel(samples, np.where(single[keep], "", samples.channel))
    return merge(samples) if whole.any() else samples
