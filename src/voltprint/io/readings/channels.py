"""Join the samples of several sources, settle which channels each meter has, and check that voltages look right."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from voltprint.io.readings.layout import Plan
from voltprint.io.tables.cells import spellings
from voltprint.io.tables.table import Table
from voltprint.io.tables.timestamps import common_zone
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.readings import CHANNELS, LINE_CHANNELS, Samples
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts, occurring

LEAST_VOLTS = 50
"""A lower usual voltage is in kV or per unit."""
MOST_LOW_VOLTS = 1000
WIDEST_VOLTAGE = 0.2
"""The middle half of a meter's voltages lies within this share of their median; that of a load does not."""
CELLS_SAMPLED = 2000


def join(parts: Sequence[Samples]) -> Samples:
    """Put the rows of several sources' samples in one table.

    Raises:
        InputError: Some sources have a time zone and others do not.
    """
    if len(parts) == 1:
        return parts[0]
    zoned = {part.zone is not None: part.name for part in parts}
    if len(zoned) > 1:
        raise InputError(
            f"{zoned[False]}: its timestamps have no time zone, but those of {zoned[True]} do; give --timezone",
            ErrorCode.AMBIGUOUS,
        )
    instants = np.unique(np.concatenate([part.instants for part in parts]))
    meter, channel, number = _numbered(
        np.concatenate([part.meter for part in parts]), np.concatenate([part.channel for part in parts])
    )
    numbers = np.split(number, np.cumsum([len(part.meter) for part in parts[:-1]]))
    spellings = sorted({spelt for part in parts for spelt in part.channel_names.items()})
    joined = Samples(
        name=f"{parts[0].name} and {counted(len(parts) - 1, 'other source')}",
        meter=meter,
        channel=channel,
        instants=instants,
        zone=common_zone([part.zone for part in parts]),
        channel_of=np.concatenate([own.take(part.channel_of) for part, own in zip(parts, numbers, strict=True)]),
        instant_of=np.concatenate([_among(instants, part) for part in parts]),
        values=stack([part.values for part in parts]),
        channel_names=dict(spellings) if len(dict(spellings)) == len(spellings) else {},
    )
    return merge(joined) if len({frozenset(part.values) for part in parts}) > 1 else joined


def merge(samples: Samples) -> Samples:
    """Put the quantities of one channel and time in one row. A quantity that is given twice stays in two rows."""
    stamp = samples.channel_of.astype(np.int64) * len(samples.instants) + samples.instant_of
    filled = {name: np.flatnonzero(~np.isnan(values)) for name, values in samples.values.items()}
    repeats = {name: earlier_repeats(stamp[rows]) for name, rows in filled.items()}
    depth = 1 + max(int(own.max(initial=0)) for own in repeats.values())
    keys = [stamp[rows] * depth + repeats[name] for name, rows in filled.items()]
    row_of, distinct = pd.factorize(np.concatenate(keys))
    values = {}
    for (name, rows), own in zip(filled.items(), np.split(row_of, np.cumsum([*map(len, keys)])), strict=False):
        values[name] = np.full(len(distinct), np.nan, samples.values[name].dtype)
        values[name][own] = samples.values[name][rows]
    channel_of, instant_of = (part.astype(np.int32) for part in np.divmod(distinct // depth, len(samples.instants)))
    return replace(samples, channel_of=channel_of, instant_of=instant_of, values=values)


def one_kind_of_channel(samples: Samples, notes: list[Note]) -> Samples:
    """Leave each meter either its channels to neutral or, failing those, its line-to-line channels.

    A terminal's power goes with the line-to-line channel that starts at that terminal. A meter with only one such
    channel is taken as single-phase. What was dropped or assumed goes into ``notes``.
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
        notes.append(
            Note(
                f"Did not use the line-to-line voltages of {counted(meters, 'meter')} with voltages to neutral.",
                NoteCode.NOT_USED,
            )
        )
    if meters := len(set(samples.meter[lone])):
        notes.append(
            Note(
                f"Took {counted(meters, 'meter')} with only one line-to-line voltage as single-phase.", NoteCode.ASSUMED
            )
        )
    other = np.where(by_terminal, line, terminal)
    if not (other | lone).any():
        return samples
    swapped = dict(zip((*CHANNELS[1:], *LINE_CHANNELS), (*LINE_CHANNELS, *CHANNELS[1:]), strict=True))
    channel = np.array([swapped.get(own, own) for own in samples.channel], object)
    channel = np.where(lone & line, "", np.where(other & ~lone, channel, samples.channel))
    voltage = np.where(other[samples.channel_of], np.nan, voltage)
    samples = replace(samples, values=samples.values | {"voltage": voltage})
    keep = ~(other | lone) | _live(samples)
    return merge(_relabel(samples.take(keep), channel[keep]))


def single_phase(samples: Samples, meters: Texts, notes: list[Note]) -> Samples:
    """Take as single-phase those of the ``meters`` that have readings on at most one phase.

    Such a meter keeps one channel, with a blank name. A meter with a voltage for each phase loses its overall voltage.
    Both are counted in ``notes``.
    """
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
    overall = whole & (per_meter(samples, live & volts) > 0) & having(samples, ~np.isnan(voltage))
    if overall.any():
        voltage = np.where(overall[samples.channel_of], np.nan, voltage)
        samples = replace(samples, values=samples.values | {"voltage": voltage})
        if (overall & volts).any():
            count = counted(int((overall & volts).sum()), "meter")
            notes.append(
                Note(f"Did not use the overall voltage of {count} with a voltage for each phase.", NoteCode.NOT_USED)
            )
    if (lone := single & live).any():
        notes.append(
            Note(
                f"Took {counted(int(lone.sum()), 'meter')} with readings on only one phase as single-phase.",
                NoteCode.ASSUMED,
            )
        )
    samples = samples.take(keep)
    samples = _relabel(samples, np.where(single[keep], "", samples.channel))
    return merge(samples) if whole.any() else samples


def note_likely_voltages(table: Table, plan: Plan, notes: list[Note]) -> None:
    """Name the plan's unknown columns whose numbers look like low voltages."""
    for name, position in plan.unknown_columns.items():
        cells = table.data.select([name])
        if pa.types.is_nested(cells[name].type) or pa.types.is_binary(cells[name].type):
            continue
        cells = cells.take(np.arange(0, len(cells), len(cells) // CELLS_SAMPLED + 1))
        written = pd.Series(spellings(replace(table, data=cells), name).rows(), dtype=object)
        values = pd.to_numeric(written.str.replace(",", "."), errors="coerce").to_numpy(float)
        live = values[np.isfinite(values) & (values > 0)]
        if len(live) and LEAST_VOLTS <= np.median(live) <= MOST_LOW_VOLTS and are_steady([live]):
            notes.append(
                Note(
                    f"{table.name}: has no column known as the voltage, but {examples([plan.header[position]])} "
                    "looks like one; if it is, name it with --column TITLE=voltage.",
                    NoteCode.DOUBTFUL_INPUT,
                )
            )


def note_mixed_levels(samples: Samples, notes: list[Note]) -> None:
    """Name the meters that are not in volts, where others are. They are left as they are."""
    voltage = samples.values["voltage"]
    low = (voltage > 0) & (voltage < LEAST_VOLTS)
    if not low.any() or not (high := voltage >= LEAST_VOLTS).any():
        return
    lows, highs = (np.bincount(samples.channel_of[rows], minlength=len(samples.meter)) for rows in (low, high))
    if meters := sorted(set(samples.meter[lows > 0.1 * highs])):
        notes.append(
            Note(
                f"The voltage of {counted(len(meters), 'meter')} is often under {LEAST_VOLTS}, "
                f"while others are in volts: {examples(meters)}. "
                "If it is in kV, say so with --column TITLE=voltage_kv.",
                NoteCode.DOUBTFUL_INPUT,
            )
        )


def are_steady(series: Sequence[Floats]) -> bool:
    """Whether most of the series are as steady as a voltage. Each must have a value above zero."""
    low, middle, high = np.array([np.percentile(values[values > 0], [25, 50, 75]) for values in series]).T
    return bool(np.median((high - low) / middle) < WIDEST_VOLTAGE)


def having(samples: Samples, rows: Bools) -> Bools:
    """For each channel, whether any of the chosen ``rows`` of the samples belongs to it."""
    return occurring(samples.channel_of[rows], len(samples.meter))


def per_meter(samples: Samples, channels: Bools) -> Ints:
    """For each channel, how many of the chosen ``channels`` its meter has."""
    meter = pd.factorize(samples.meter)[0]
    return np.bincount(meter[channels], minlength=len(meter))[meter]


def stack(blocks: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    """The blocks' values end to end, NaN where a block lacks a quantity."""
    blanks = [np.broadcast_to(np.float32(np.nan), len(next(iter(block.values())))) for block in blocks]
    return {
        name: end_to_end([block.get(name, blank) for block, blank in zip(blocks, blanks, strict=True)])
        for name in dict.fromkeys(name for block in blocks for name in block)
    }


def end_to_end(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The arrays as one, without copying a lone one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def positions(ordered: Ints, values: Ints) -> Ints:
    """Where each value is in ``ordered``."""
    return np.searchsorted(ordered, values).astype(np.int32)


def earlier_repeats(keys: Ints) -> Ints:
    """For each key, how many times it has come before."""
    order = np.argsort(keys, kind="stable")
    ordered, repeats = keys[order], np.zeros(len(keys), np.int64)
    if (again := ordered[1:] == ordered[:-1]).any():
        place = np.arange(len(keys))
        repeats[order] = place - np.maximum.accumulate(np.where(np.append(False, again), 0, place))
    return repeats


def _among(instants: Ints, part: Samples) -> Ints:
    """Each row's place in ``instants``, which hold all of the part's own."""
    same = len(instants) == len(part.instants)
    return part.instant_of if same else positions(instants, part.instants).take(part.instant_of)


def _relabel(samples: Samples, channel: Texts) -> Samples:
    """The samples with new names for their channels, sorted, and with those of one name made one."""
    meter, channel, number = _numbered(samples.meter, channel)
    return replace(samples, meter=meter, channel=channel, channel_of=number.take(samples.channel_of))


def _numbered(meter: Texts, channel: Texts) -> tuple[Texts, Texts, Ints]:
    """The distinct channels, sorted, and each given one's place among them."""
    keys = list(zip(meter, channel, strict=True))
    number = {key: position for position, key in enumerate(sorted(set(keys)))}
    meter, channel = np.array(list(number), object).T
    return meter, channel, np.array([number[key] for key in keys], np.int32)


def _voltage(samples: Samples) -> Floats:
    return samples.values.get("voltage", np.full(len(samples.channel_of), np.nan, np.float32))


def _live(samples: Samples) -> Bools:
    """For each channel, whether it has a reading other than zero."""
    sizes = [values for name, values in samples.values.items() if name not in ("power_factor", "angle")]
    return having(samples, np.any([np.abs(values) > 0 for values in sizes or samples.values.values()], axis=0))
