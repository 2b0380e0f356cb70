"""Read a run's readings into one long table of samples, whatever each source's layout and quantities.

``read_source`` turns one source into samples. ``samples_from`` then joins the sources, settles each meter's channels,
works out power and keeps the chosen period. ``read_samples`` does both.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import not_

import numpy as np
import pandas as pd

from voltprint.io.readings.channels import (
    end_to_end,
    join,
    merge,
    note_likely_voltages,
    note_mixed_levels,
    one_kind_of_channel,
    positions,
    single_phase,
    stack,
)
from voltprint.io.readings.columns import Measurement, preferred, read_measurements, read_times
from voltprint.io.readings.industry import read_industry
from voltprint.io.readings.layout import Plan, ReadingsLayout
from voltprint.io.readings.measures import ALL_CHANNELS, channel_cells, spelling, stem
from voltprint.io.readings.power import with_power
from voltprint.io.tables.cells import Coded, refuse, texts
from voltprint.io.tables.sources import Source, load
from voltprint.io.tables.table import Table, missing_column, note_unused
from voltprint.io.tables.timestamps import common_zone
from voltprint.io.tables.titles import rank
from voltprint.model.notes import ErrorCode, InputError, Note, NoteCode, counted, examples
from voltprint.model.options import NO_OPTIONS, Progress, ReadingOptions, silent
from voltprint.model.readings import Samples
from voltprint.numerics.arrays import Bools, Floats, Ints, Texts, occurring

MOST_SIMILAR_NOTES = 3


@dataclass(frozen=True)
class Assembled:
    """One source's samples, before they are joined with others, and how its columns were understood."""

    samples: Samples
    layout: str
    columns: dict[str, str]
    ignored: list[str]
    by_phase: Texts
    """The meters whose channels are only a place in the layout, so that they may be single-phase."""


@dataclass(frozen=True)
class Understanding:
    """How one source was read, as ``inspect`` shows it. Its ``samples`` are in V, kW and kvar."""

    name: str
    layout: str
    columns: dict[str, str]
    """For each title that was used, its meaning and unit."""
    ignored: list[str]
    samples: Samples


def read_samples(
    sources: Sequence[Source],
    notes: list[Note],
    progress: Progress = silent,
    *,
    options: ReadingOptions = NO_OPTIONS,
    expect_voltage: bool = True,
    understood: list[Understanding] | None = None,
) -> Samples:
    """Read all the sources' readings in the chosen period, in V, kW and kvar.

    Args:
        sources: Files, parts of files and frames, as ``expand`` lists them.
        notes: Receives what was skipped, converted or assumed.
        progress: Called before each source.
        options: The user's column names, time zone, period and date order.
        expect_voltage: Whether the readings must hold a voltage or an active power.
        understood: If given, receives an account of how each source was read.

    Raises:
        InputError: As for ``read_source`` and ``samples_from``.
    """
    parts, by_source = [], []
    for done, source in enumerate(sources):
        progress("Reading", done / len(sources))
        own: list[Note] = []
        parts.append(read_source(source, options, own, expect_voltage=expect_voltage))
        by_source.append((parts[-1].samples.name, own))
    notes += condensed(by_source)
    samples = samples_from(parts, options, notes, expect_voltage=expect_voltage)
    if understood is not None:
        for part in parts:
            alone = samples if len(parts) == 1 else _within_period(_combined([part], []), options, [])
            understood.append(Understanding(part.samples.name, part.layout, part.columns, part.ignored, alone))
    return samples


def read_source(source: Source, options: ReadingOptions, notes: list[Note], *, expect_voltage: bool) -> Assembled:
    """Read one source, without yet turning its energy or current into power.

    The other arguments are those of ``read_samples``.

    Raises:
        InputError: The source cannot be read, holds no readings, or has columns that are missing or ambiguous.
    """
    if (table := read_industry(source, notes, options.timezone)) is not None:
        layout = ReadingsLayout({})
        layout.locate(table.data.column_names, table.name, notes)
        plan = replace(layout.plan, layout="industry format")
    else:
        layout = ReadingsLayout(options.columns)
        table = load(_with_time_column(source), "readings", layout, notes)
        plan = layout.plan
    return _assemble(table, plan, stem(source), options, notes, expect_voltage=expect_voltage)


def samples_from(
    parts: Sequence[Assembled], options: ReadingOptions, notes: list[Note], *, expect_voltage: bool
) -> Samples:
    """Join the ``parts`` that ``read_source`` gave into one table in V, kW and kvar, within the chosen period.

    The other arguments are those of ``read_samples``.

    Raises:
        InputError: A voltage is expected and there is neither voltage nor power, only some sources have a time zone, or
            no reading is in the period.
    """
    if expect_voltage and not any(
        name.startswith(("voltage", "p_kw")) for part in parts for name in part.samples.values
    ):
        raise missing_column(["voltage"], [*parts[0].columns, *parts[0].ignored], parts[0].samples.name)
    whole = _combined(parts, notes)
    samples = _within_period(whole, options, notes)
    if not len(samples.instants):
        held = " to ".join(map(str, whole.times(whole.instants[[0, -1]]))) if len(whole.instants) else "nothing"
        raise InputError(
            f"{samples.name}: has no readings in the chosen period; it covers {held}", ErrorCode.NOT_ENOUGH_DATA
        )
    note_mixed_levels(samples, notes)
    return samples


def condensed(by_source: Sequence[tuple[str, list[Note]]]) -> list[Note]:
    """The notes on each named source, with one note standing for many that differ only in the source's name."""
    similar: dict[str, list[Note]] = defaultdict(list)
    for name, notes in by_source:
        for note in notes:
            similar[note.removeprefix(name)].append(note)
    kept = []
    for first, *others in similar.values():
        if len(others) < MOST_SIMILAR_NOTES:
            kept += [first, *others]
        else:
            kept.append(Note(f"{first} Likewise in {counted(len(others), 'other source')}.", first.code))
    return kept


def _with_time_column(source: Source) -> Source:
    """A frame's ``DatetimeIndex`` is its timestamp, whatever it is called."""
    if isinstance(source, pd.DataFrame) and isinstance(source.index, pd.DatetimeIndex):
        return source if source.index.name in source.columns else source.rename_axis("timestamp")
    return source


def _assemble(
    table: Table, plan: Plan, stem: str, options: ReadingOptions, notes: list[Note], *, expect_voltage: bool
) -> Assembled:
    """Give each of the table's measurements its meter, channel and time, and lay them end to end."""
    measurements = read_measurements(table, plan, stem, options.columns, notes)
    meters = _meters(table, plan, stem, notes)
    number = {meter: position for position, meter in enumerate(meters.values)}
    cells = channel_cells(table, needed=any(not one.measure.phase for one in measurements))
    labels = {one.measure.phase for one in measurements} | {*cells.values}
    voltages = {one.measure.phase for one in measurements if one.measure.quantity == "voltage"} | {*cells.values}
    channel, channel_names = spelling(labels, voltages, table.name)
    channels = np.array([channel[label] for label in cells.values], np.int32).take(cells.codes)

    def pairs(one: Measurement) -> Ints:
        """Each value's meter and channel, as one number."""
        meter = number[one.column.meter] if one.column.meter else meters.codes[one.rows]
        own = channel[one.measure.phase] if one.measure.phase else channels[one.rows]
        return np.broadcast_to(meter * len(ALL_CHANNELS) + own, len(one.values))

    measurements = preferred(measurements, pairs, table.name, notes)
    # A block is the quantities that share their rows, meter, time of day and phase.
    blocks: dict[object, list[Measurement]] = defaultdict(list)
    for one in measurements:
        blocks[one.kind, one.column.meter, one.column.clock, one.measure.phase].append(one)
    firsts = [block[0] for block in blocks.values()]
    values = [_values(block) for block in blocks.values()]
    measured = [np.any([~np.isnan(column) for column in own.values()], axis=0) for own in values]
    needed: dict[str, Bools] = defaultdict(lambda: np.zeros(len(table.data), bool))
    for one, filled in zip(firsts, measured, strict=True):
        needed[one.column.clock][one.rows] |= filled
    if not any(rows.any() for rows in needed.values()):
        raise InputError(f"{table.name}: has a header but no readings", ErrorCode.NOT_ENOUGH_DATA)
    used = np.any(list(needed.values()), axis=0)
    refuse(table, "meter", meters, used & meters.where(not_), "")
    stamps = read_times(table, plan, needed, options)

    timed = [stamps[one.column.clock].readable[one.rows] for one in firsts]
    keep = end_to_end([has_value & has_time for has_value, has_time in zip(measured, timed, strict=True)])
    rows = slice(None) if keep.all() else keep
    pair = end_to_end([pairs(one) for one in firsts])
    clock = {name: position for position, name in enumerate(stamps)}
    starts = np.cumsum([0, *(len(own.microseconds) for own in stamps.values())], dtype=np.int32)
    code = end_to_end([stamps[one.column.clock].codes[one.rows] + starts[clock[one.column.clock]] for one in firsts])
    code = code[rows]
    microseconds = np.concatenate([own.microseconds for own in stamps.values()])
    instants = np.unique(microseconds[occurring(code, len(microseconds))])

    # A channel whose rows are all blank stays listed, to be reported as having no data.
    listed = np.flatnonzero(occurring(pair, len(meters.values) * len(ALL_CHANNELS)))
    listed = listed[meters.values[listed // len(ALL_CHANNELS)] != ""]
    samples = Samples(
        name=table.name,
        meter=meters.values[listed // len(ALL_CHANNELS)],
        channel=np.array(ALL_CHANNELS, object)[listed % len(ALL_CHANNELS)],
        instants=instants,
        zone=common_zone([own.zone for own in stamps.values()]),
        channel_of=positions(listed, np.arange(listed[-1] + 1)).take(pair[rows]),
        instant_of=positions(instants, microseconds).take(code),
        values={name: column[rows] for name, column in stack(values).items()},
        channel_names=channel_names,
    )
    apart = not any(cells.values) and len({one.kind for one in measurements}) == 1
    if not apart and len({frozenset(own) for own in values}) > 1:
        samples = merge(samples)
    if expect_voltage:
        _note_blank_voltages(table.name, measurements, meters, notes)
    columns, ignored = _column_meanings(table.name, plan, measurements, notes)
    note_likely_voltages(table, plan, notes)
    if "meter" not in plan.roles and ignored and len(samples.channel_of) > 1.5 * len(listed) * len(instants):
        raise InputError(
            f"{table.name}: its times repeat, but no column is known as the meter; "
            f"name one of {examples(ignored, 8)} with --column TITLE=meter",
            ErrorCode.MISSING_COLUMN,
        )
    by_phase = "phase" in plan.roles or any(one.measure.phase for one in measurements)
    return Assembled(samples, plan.layout, columns, ignored, samples.meter if by_phase else samples.meter[:0])


def _meters(table: Table, plan: Plan, stem: str, notes: list[Note]) -> Coded:
    """The ids, from a column, the titles or the file's name."""
    if "meter" in plan.roles:
        return texts(table, "meter")
    if not (ids := sorted({column.meter for column in plan.columns.values()} - {""})):
        if not stem:
            raise InputError(
                f"{table.name}: missing column 'meter'; found {examples(plan.header, 8)}", ErrorCode.MISSING_COLUMN
            )
        ids = [stem]
        notes.append(Note(f"{table.name}: has no meter column; took its name as the meter's id.", NoteCode.ASSUMED))
    return Coded(np.array(ids, object), np.zeros(len(table.data), np.int32))


def _values(block: list[Measurement]) -> dict[str, Floats]:
    """Measurements under one key belong to different meters, so they never overlap."""
    values: dict[str, Floats] = {}
    for measurement in block:
        key = measurement.measure.key
        values[key] = np.fmax(values[key], measurement.values) if key in values else measurement.values
    return values


def _note_blank_voltages(name: str, measurements: list[Measurement], meters: Coded, notes: list[Note]) -> None:
    voltages = [measurement for measurement in measurements if measurement.measure.quantity == "voltage"]
    if len(voltages) != 1 or not (blank := np.isnan(voltages[0].values)).any():
        return
    meter = meters.codes[voltages[0].rows]
    reporting = occurring(meter[~blank], len(meters.values))
    if count := int(np.count_nonzero(reporting[meter[blank]])):
        notes.append(Note(f"{name}: the voltage is blank in {counted(count, 'row')}.", NoteCode.LEFT_OUT))


def _column_meanings(
    name: str, plan: Plan, measurements: list[Measurement], notes: list[Note]
) -> tuple[dict[str, str], list[str]]:
    """The meaning of each title and type that was used, and the titles that were not."""
    columns = {plan.header[position]: role for role, position in plan.roles.items()}
    for measurement in measurements:
        title, typed = plan.header[measurement.column.position], "type" in plan.roles
        columns[title] = "value" if typed else str(measurement.measure)
        if typed:
            columns[measurement.title] = str(measurement.measure)
    if "timestamp" in plan.roles and rank(title := plan.header[plan.roles["timestamp"]], "timestamp") == 2:
        notes.append(
            Note(
                f"{name}: {title!r} is the start of each interval; other sources must be stamped the same way.",
                NoteCode.DOUBTFUL_INPUT,
            )
        )
    unitless = {
        m.title: m.measure.taken_unit for m in measurements if not m.measure.unit and m.measure.quantity in ("p", "q")
    }
    for title, unit in unitless.items():
        notes.append(
            Note(f"{name}: {examples([title]) if title else 'it'} states no unit; took it as {unit}.", NoteCode.ASSUMED)
        )
    used = [*plan.roles.values(), *(measurement.column.position for measurement in measurements)]
    return columns, note_unused(plan.header, used, name, notes)


def _combined(parts: Sequence[Assembled], notes: list[Note]) -> Samples:
    """One meter's phases, quantities and times may be spread over sources, so these steps come after joining them."""
    samples = one_kind_of_channel(join([part.samples for part in parts]), notes)
    return with_power(single_phase(samples, np.concatenate([part.by_phase for part in parts]), notes), notes)


def _within_period(samples: Samples, options: ReadingOptions, notes: list[Note]) -> Samples:
    """The rows from ``options.start`` to ``options.end``. These may be none."""
    first, last = options.period
    if first is None and last is None:
        return samples
    times = samples.times(samples.instants)
    local = (times.tz_convert(options.zone) if times.tz and options.zone else times).tz_localize(None)

    def clock(bound: datetime) -> pd.DatetimeIndex:
        if bound.tzinfo and times.tz is None:
            raise InputError(
                f"{samples.name}: its times have no zone, but --from or --to has one; give --timezone",
                ErrorCode.BAD_OPTION,
            )
        return times if bound.tzinfo else local

    kept = np.ones(len(times), bool)
    if first:
        kept &= clock(first) >= first
    if last:
        kept &= clock(last) <= last
    rows = kept[samples.instant_of]
    if not rows.all():
        notes.append(
            Note(f"Left out {counted(int((~rows).sum()), 'reading')} outside the chosen period.", NoteCode.LEFT_OUT)
        )
    return replace(
        samples,
        instants=samples.instants[kept],
        channel_of=samples.channel_of[rows],
        instant_of=(np.cumsum(kept, dtype=np.int32) - 1)[samples.instant_of[rows]],
        values={name: values[rows] for name, values in samples.values.items()},
    )
