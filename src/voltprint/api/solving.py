"""Solve one set of samples that fits in memory: a whole small run, or one part of a large one."""

from dataclasses import dataclass

from voltprint.analysis.findings import Choice, find
from voltprint.api.intake import Intake, cleaned, enrol, spelling_of
from voltprint.model.faults import fault_table
from voltprint.model.outcome import PART_SHARE, Outcome, capped
from voltprint.model.readings import Samples
from voltprint.model.records import KEY, Records
from voltprint.report.pictures import pictures


@dataclass(frozen=True)
class Job:
    choice: Choice
    cables: bool = False
    """Whether to go on to the cables, as ``reconstruct`` does."""
    part: str = ""
    """Goes into generated names, so that two parts never share one."""


def identify_part(samples: Samples, records: Records, job: Job, intake: Intake) -> Outcome:
    """The samples and records must have been matched."""
    spelling, grid = spelling_of(samples, records), cleaned(intake.grid(samples), records, intake)
    channels = enrol(grid, samples.name, records, intake)
    found = find(grid, channels, records, job.choice, intake.progress, spelling, job.part)
    tables = {
        "assignments": found.assignments,
        "changes": found.changes,
        "field_checks": found.field_checks,
        "transformers": found.transformers,
        "quality": fault_table([*intake.faults, *found.faults]),
        "pictures": capped(pictures(grid, found), PART_SHARE if job.part else 1),
    }
    period: dict[str, str | float] = {
        "start": grid.times[0].isoformat(),
        "end": grid.times[-1].isoformat(),
        "interval_minutes": (grid.times[1] - grid.times[0]).total_seconds() / 60,
    }
    about = [*found.notes, *intake.notes], period, dict(samples.channel_names)
    if not job.cables:
        return Outcome(tables, *about)

    from voltprint.analysis.reconstruction import reconstruct_cables  # slow to import

    cabling = reconstruct_cables(grid, channels, found, intake.progress)
    tables |= cabling.tables
    tables["assignments"] = found.assignments.merge(tables.pop("feeders"), on=KEY, how="left").fillna({"feeder": ""})
    return Outcome(tables, *about, cabling.model)
