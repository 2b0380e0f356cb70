"""What ``identify`` and ``reconstruct`` share: solve a run of any size, and describe what came of it."""

import os
import shutil
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np

from voltprint.commands.intake import Intake, Sources
from voltprint.commands.solving import Job, solve
from voltprint.data.outcome import Outcome
from voltprint.data.records import Records
from voltprint.data.spelling import PAIRS
from voltprint.fleet import splitting
from voltprint.io.locations import read_locations
from voltprint.io.sources import Source, label, size_on_disk
from voltprint.io.transformer_records import with_transformer_records
from voltprint.model.supply import PHASES
from voltprint.topology.assignments import published
from voltprint.topology.corrections import corrected_records
from voltprint.topology.transformer_table import transformer_table

MOST_BYTES = 40 << 20
"""Files larger than this together are read by the workers."""


@dataclass(frozen=True)
class Placement:
    """Where a large run is done."""

    scheduler: str | None = None
    work: str | os.PathLike[str] | None = None


def run(
    readings: Sources, meters: Source | None, transformers: Source | None, job: Job, intake: Intake, place: Placement
) -> dict[str, Any]:
    """The fields of an ``Identification``, and for the cables those of a ``Reconstruction``."""
    started = perf_counter()
    intake.find(readings, [meters, transformers])
    records = with_transformer_records(intake.records(meters), transformers, intake.notes, intake.options.columns)
    outcome, records, parts = _outcome(records, job, intake, place)
    spelling = records.spelling.with_channels(outcome.channel_names)
    notes = [*outcome.notes] if parts["count"] == 1 else [*intake.notes, *outcome.notes]
    locations = read_locations(records, notes)
    units = transformer_table(outcome.tables["transformers"], records)
    tables = outcome.tables | {"assignments": published(outcome.tables["assignments"]), "transformers": units}
    details = {
        "command": "reconstruct" if job.cables else "identify",
        "options": {**asdict(job.choice), **intake.given},
        "inputs": {"readings": intake.labels, "meters": None if meters is None else records.name}
        | ({} if transformers is None else {"transformer_records": label(transformers, "transformer records")}),
        "period": outcome.period,
        "parts": parts,
        "seconds": {"total": round(perf_counter() - started, 3)},
    }
    return {
        **{name: spelling.table(table) for name, table in tables.items()},
        **({"model": outcome.model} if job.cables else {}),
        "corrected_records": corrected_records(records, outcome.tables["assignments"], units, spelling),
        "locations": locations,
        "notes": notes,
        "run": details,
        "input_files": intake.files,
        "phases": tuple(map(spelling.phase, PHASES)),
        "pairs": tuple(map(spelling.phase, PAIRS)),
    }


def _outcome(records: Records, job: Job, intake: Intake, place: Placement) -> tuple[Outcome, Records, dict[str, int]]:
    """Also the records under the readings' ids, and the tally of parts."""
    samples = None if place.scheduler or size_on_disk(intake.sources) > MOST_BYTES else intake.samples()
    whole = job.choice.transformers is not None  # A count of transformers cannot be shared out.
    if samples is None or (len(samples.meter) > splitting.MOST_CHANNELS and not whole):
        from voltprint.commands import in_parts, part_tasks
        from voltprint.fleet.workers import workers

        with ExitStack() as stack:
            work = Path(place.work or stack.enter_context(TemporaryDirectory(prefix="voltprint-"))).resolve()
            shelves = work / "voltprint-readings"
            stack.callback(shutil.rmtree, shelves, ignore_errors=True)
            pool = stack.enter_context(workers(place.scheduler, intake.progress))
            stored = (
                in_parts.store_samples(samples, shelves) if samples else in_parts.store_sources(intake, pool, shelves)
            )
            samples = None
            if len(stored.channels) > splitting.MOST_CHANNELS and not whole:
                outcome, parts = in_parts.solve_in_parts(stored, records, job, intake, pool, work / "voltprint-parts")
                return outcome, intake.with_read_ids(records, stored.channels.meter), parts
            samples = part_tasks.gather(stored.holdings(np.zeros(len(stored.channels), int))[0], intake)
    samples, records = intake.match(samples, records)
    return solve(samples, records, job, intake), records, {"count": 1, "resumed": 0, "failed": 0}
