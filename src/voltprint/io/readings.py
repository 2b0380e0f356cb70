"""Read the readings of a run, whatever each source's layout and quantities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voltprint.data.errors import InputError
from voltprint.data.options import Progress, silent
from voltprint.data.reading_options import NO_OPTIONS, ReadingOptions
from voltprint.data.samples import Samples
from voltprint.data.wording import counted, examples
from voltprint.io.industry import read_industry
from voltprint.io.layouts.assembly import Assembled, assemble
from voltprint.io.layouts.channels import one_kind_of_channel, single_phase
from voltprint.io.layouts.header import ReadingsLayout
from voltprint.io.layouts.levels import note_mixed_levels
from voltprint.io.layouts.period import within_period
from voltprint.io.layouts.power import with_power
from voltprint.io.layouts.rows import join
from voltprint.io.layouts.stems import stem
from voltprint.io.sources import Source, load

MOST_LIKE_NOTES = 3


@dataclass(frozen=True)
class Understanding:
    """How one source was read."""

    name: str
    layout: str
    columns: dict[str, str]
    """For each title that was used, its meaning and unit."""
    ignored: list[str]
    samples: Samples


def read_samples(
    sources: Sequence[Source],
    notes: list[str],
    progress: Progress = silent,
    *,
    options: ReadingOptions = NO_OPTIONS,
    expect_voltage: bool = True,
    understood: list[Understanding] | None = None,
) -> Samples:
    """All the sources' readings in the chosen period, as volts, kW and kvar. Adds each source to ``understood``."""
    parts, said = [], []
    for done, source in enumerate(sources):
        progress("Reading", done / len(sources))
        own: list[str] = []
        parts.append(read_source(source, options, own, expect_voltage=expect_voltage))
        said.append((parts[-1].samples.name, own))
    notes += condensed(said)
    samples = samples_from(parts, options, notes, expect_voltage=expect_voltage)
    if understood is not None:
        for part in parts:
            alone = samples if len(parts) == 1 else within_period(_finish([part], []), options, [])
            understood.append(Understanding(part.samples.name, part.layout, part.columns, part.ignored, alone))
    return samples


def condensed(said: Sequence[tuple[str, list[str]]]) -> list[str]:
    """The notes on each named source, with one standing for many that differ only in the name."""
    remarks: dict[str, list[str]] = {}
    for name, notes in said:
        for note in notes:
            remarks.setdefault(note.removeprefix(name), []).append(note)
    return [
        note
        for same in remarks.values()
        for note in (
            same
            if len(same) <= MOST_LIKE_NOTES
            else [f"{same[0]} Likewise in {counted(len(same) - 1, 'other source')}."]
        )
    ]


def samples_from(
    parts: Sequence[Assembled], options: ReadingOptions, notes: list[str], *, expect_voltage: bool
) -> Samples:
    """What several sources gave, as one."""
    if expect_voltage and not any(
        name.startswith(("voltage", "p_kw")) for part in parts for name in part.samples.values
    ):
        raise InputError(
            f"{parts[0].samples.name}: missing column 'voltage'; "
            f"found {examples([*parts[0].columns, *parts[0].ignored], 8)}; name it with --column TITLE=voltage"
        )
    whole = _finish(parts, notes)
    samples = within_period(whole, options, notes)
    if not len(samples.instants):
        held = " to ".join(map(str, whole.times(whole.instants[[0, -1]]))) if len(whole.instants) else "nothing"
        raise InputError(f"{samples.name}: has no readings in the chosen period; it covers {held}")
    note_mixed_levels(samples, notes)
    return samples


def read_source(source: Source, options: ReadingOptions, notes: list[str], *, expect_voltage: bool) -> Assembled:
    if (table := read_industry(source, notes, options.timezone)) is not None:
        layout = ReadingsLayout({})
        layout.locate(table.data.column_names, table.name, notes)
        plan = replace(layout.plan, layout="industry format")
    else:
        layout = ReadingsLayout(options.columns)
        table = load(_with_time_column(source), "readings", layout, notes)
        plan = layout.plan
    return assemble(table, plan, stem(source), options, notes, expect_voltage=expect_voltage)


def _with_time_column(source: Source) -> Source:
    """A frame's ``DatetimeIndex`` is its timestamp, whatever it is called."""
    if isinstance(source, pd.DataFrame) and isinstance(source.index, pd.DatetimeIndex):
        return source if source.index.name in source.columns else source.rename_axis("timestamp")
    return source


def _finish(parts: Sequence[Assembled], notes: list[str]) -> Samples:
    """One meter's phases, quantities and times may be spread over sources, so these steps come after joining them."""
    samples = one_kind_of_channel(join([part.samples for part in parts]), notes)
    return with_power(single_phase(samples, np.concatenate([part.by_phase for part in parts]), notes), notes)
