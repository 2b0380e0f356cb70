"""The steps that every command shares: read the readings, match them with the records, and clean them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import TypeAlias

import pandas as pd

from voltprint.io.readings.reader import Understanding, read_samples
from voltprint.io.records import read_records
from voltprint.io.tables.sources import Source, expand, label, paths
from voltprint.io.transformer_records import with_transformer_records
from voltprint.model.faults import Fault
from voltprint.model.notes import Note, NoteCode, counted, examples
from voltprint.model.options import Progress, ReadingOptions
from voltprint.model.readings import Readings, Samples
from voltprint.model.records import Records
from voltprint.model.supply import Spelling
from voltprint.preprocess.cleaning import clean
from voltprint.preprocess.ids import rejoined, renamed, same_but_for_zeros
from voltprint.preprocess.replacements import idle_before_and_after, implied_points, join_replaced
from voltprint.preprocess.roster import roster
from voltprint.preprocess.time_grid import on_time_grid, without_silences
from voltprint.preprocess.wiring import join_legs

Sources: TypeAlias = Source | Iterable[Source]


@dataclass
class Intake:
    """Reads one run's inputs, and collects the notes, faults and files that come up on the way."""

    options: ReadingOptions
    progress: Progress
    notes: list[Note] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """Every file that was read, which no result may replace."""
    record_labels: dict[str, str | None] = field(default_factory=dict)
    """What to call the tables of records in ``run.json``."""
    started: float = field(default_factory=perf_counter)

    def open(self, readings: Sources, meters: Source | None, transformer_records: Source | None) -> Records:
        """List the sources of `readings`, and read the meters' and the transformers' records."""
        self.find(readings, [meters, transformer_records])
        records = with_transformer_records(self.records(meters), transformer_records, self.notes, self.options.columns)
        self.record_labels = {"meters": None if meters is None else records.name}
        if transformer_records is not None:
            self.record_labels["transformer_records"] = label(transformer_records, "transformer records")
        return records

    def records(self, meters: Source | None, *, exact_names: bool = False) -> Records:
        """The meters' records, or empty ones. `exact_names` keeps transformers' names as they are written."""
        self.files += paths([meters])
        if meters is None:
            return Records.empty()
        return read_records(meters, self.notes, columns=self.options.columns, exact_names=exact_names)

    def find(self, readings: Sources, others: Sequence[Source | None] = ()) -> None:
        """List the sources. The files read so far and the ``others`` are not among a folder's readings."""
        self.files += paths(others)
        self.sources = expand(readings, self.files, self.notes)
        self.files += paths(self.sources)

    def samples(self, *, expect_voltage: bool = True, understood: list[Understanding] | None = None) -> Samples:
        """Read every source that ``find`` has listed."""
        return read_samples(
            self.sources,
            self.notes,
            self.progress,
            options=self.options,
            expect_voltage=expect_voltage,
            understood=understood,
        )

    def match(self, samples: Samples, records: Records) -> tuple[Samples, Records]:
        """Both under the same ids, which keep their zeros, and the samples with the multipliers applied."""
        samples = rejoined(samples, records.table.meter, self.notes)
        records = self.with_read_ids(records, samples.meter, self.notes)
        same = same_but_for_zeros(records.table.meter, samples.meter, "meter", [])
        samples = renamed(samples, {read: own for own, read in same.items()})
        return records.installations.primary_values(samples, self.notes), records

    @staticmethod
    def with_read_ids(records: Records, read: Iterable[str], notes: list[Note] | None = None) -> Records:
        """The records with the leading zeros that the readings' ids have and theirs have lost."""
        same = same_but_for_zeros(records.table.meter, read, "meter", [] if notes is None else notes)
        return records.renamed("meter", {own: read for own, read in same.items() if len(read) > len(own)})

    def on_time_grid(self, samples: Samples) -> Readings:
        """The samples on a regular time grid, with a note or a fault for any that had to be moved or left out."""
        return on_time_grid(samples, self.notes, self.faults)

    @property
    def labels(self) -> list[str]:
        """What to call each source in ``run.json``."""
        return [label(source, "readings") for source in self.sources]

    @property
    def given(self) -> dict[str, str | dict[str, str]]:
        """The reading options that were given, for ``run.json``."""
        given = {name: value for name, value in vars(self.options).items() if value}
        return {name: dict(value) if name == "columns" else str(value) for name, value in given.items()}


def spelling_of(samples: Samples, records: Records) -> Spelling:
    """How the user writes phases, from the records, and channels, from the readings."""
    return records.spelling.with_channels(samples.channel_names)


def cleaned(readings: Readings, records: Records, intake: Intake) -> Readings:
    """The LV channels mended, and the others blank."""
    intake.progress("Checking the readings", 0)
    booked = records.of(readings.keys)
    readings, joined = join_legs(readings, booked.phase.to_numpy(object))
    if len(joined):
        booked = records.of(readings.keys)
        note = f"Added up the two legs of {counted(len(joined), 'split-phase meter')}: {examples(joined)}."
        intake.notes.append(Note(note, NoteCode.JOINED))
    readings, mended = clean(readings, booked)
    intake.faults += mended
    return without_silences(readings, intake.notes)


def enrol(readings: Readings, name: str, records: Records, intake: Intake) -> pd.DataFrame:
    """The roster, after joining in ``readings`` the series of replaced meters."""
    intake.faults += idle_before_and_after(readings, records)
    points = implied_points(readings, records) | records.installations.service_point
    replaced = join_replaced(readings, points, intake.notes)
    return roster(readings, name, records, intake.notes, intake.faults, replaced)
