"""Run a method on the roster's usable channels, and put what it finds into tables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from voltprint.model.faults import Fault
from voltprint.model.notes import InputError, Note, examples
from voltprint.model.options import Method, Progress
from voltprint.model.readings import Readings
from voltprint.model.records import Records
from voltprint.model.supply import PHASES, PLAIN, Spelling
from voltprint.topology.assignments import Names, answers, assignments, inherited, with_predecessors
from voltprint.topology.by_energy import Flows
from voltprint.topology.by_voltage import Traces
from voltprint.topology.explanation import changes, field_checks, sentences
from voltprint.topology.inference import Inference, infer
from voltprint.topology.known import known_from
from voltprint.topology.mv_feeders import find_feeders, transformer_rows

if TYPE_CHECKING:
    from voltprint.papers.dctc.settings import DCTCSettings, Stage


@dataclass(frozen=True)
class Choice:
    """A method, and the options that only the paper's methods take."""

    method: Method = "auto"
    transformers: int | None = None
    settings: "DCTCSettings | None" = None


@dataclass(frozen=True)
class Findings:
    assignments: pd.DataFrame
    changes: pd.DataFrame
    field_checks: pd.DataFrame
    transformers: pd.DataFrame
    faults: list[Fault]
    notes: list[Note]
    placed: pd.DataFrame
    """The channels that the method saw, heads included: each one's ``row`` in the grid, role, record, answer, and
    the term that it was ``decided_by``.
    """
    ties: list[tuple[str, ...]]
    """The transformers that are in parallel, or whose LV networks are tied."""
    traces: Traces | None
    flows: Flows | None
    names: Names
    stages: tuple["Stage", ...]
    """What one of the paper's methods went through. Their rows are those of ``placed``."""


def find(
    grid: Readings,
    channels: pd.DataFrame,
    records: Records,
    choice: Choice,
    progress: Progress,
    spelling: Spelling = PLAIN,
    part: str = "",
) -> Findings:
    """Whatever the method, confidence and changes come from the default's model."""
    live = channels[channels.unusable == ""]
    usable, replaced = live[live.continued_by == ""], live[live.continued_by != ""]
    told = inherited(usable, replaced)
    readings = grid.take(usable.row.to_numpy())
    known, recorded = known_from(told, readings, records)
    inference = infer(readings, known, progress)
    labels = inference.supplies
    stages: tuple[Stage, ...] = ()
    if choice.method != "auto":
        from voltprint.papers.dctc.stages import assign  # slow to import

        if inference.voiceless[~known.head].any():
            raise InputError(f"method {choice.method!r} compares voltages, which some customers lack; use 'auto'")
        options = {"transformers": choice.transformers, "settings": choice.settings, "progress": progress}
        paper = assign(readings.voltage, known, choice.method, **options)  # type: ignore[arg-type]
        labels, stages = paper.labels, paper.stages
    taken = {*records.table.transformer, *records.transformers.index, *channels.meter}
    left = np.array([move.before[0] for move in inference.moves], int)
    names = Names(recorded, np.concatenate([labels.transformer, left]), taken, part)
    found = answers(usable, names, labels.transformer, inference.connections(labels), inference.sureness(labels))
    other = f"Grouped by {choice.method}; the confidence is the default method's in that answer."
    evidence = sentences(inference, found, names) if choice.method == "auto" else [other] * len(usable)
    moved, faults = changes(usable, names, inference, spelling)
    latest = moved.drop_duplicates(["meter", "channel"], keep="last")
    since = {
        (row.meter, row.channel): f"Moved from {row.transformer_before} phase {spelling.phase(row.phase_before)} "
        f"on {row.changed_at.date()}. "
        for row in latest.itertuples()
    }
    keys = zip(usable.meter, usable.channel, strict=True)
    found["evidence"] = [since.get(key, "") + text for key, text in zip(keys, evidence, strict=True)]
    visits = field_checks(usable, found, names, inference, inference.confidence.posterior.runner_up(labels), spelling)
    placed = usable[["meter", "channel", "row", "role"]].join(found[["transformer", "phase", "status", "lettered"]])
    placed = placed.assign(
        recorded_transformer=usable.transformer, recorded_phase=usable.phase, decided_by=inference.confidence.decided_by
    )
    table = assignments(channels, with_predecessors(found, usable, replaced, names))
    ties = [tuple(names(group)) for group in inference.ties.groups]
    notes = _notes(usable, inference, names, ties)
    feeders = find_feeders(
        readings, inference, names, records.transformers.mv_feeder, set(records.transformers.mv_feeder), part
    )
    units = transformer_rows(placed, readings, feeders, ties, spelling)
    return Findings(
        table, moved, visits, units, faults, notes, placed, ties, inference.traces, inference.flows, names, stages
    )


def _notes(usable: pd.DataFrame, inference: Inference, names: Names, ties: list[tuple[str, ...]]) -> list[str]:
    disputed = examples(usable.meter[inference.disputed].unique())
    flows = inference.flows
    late = [*names(flows.heads.transformer[:: len(PHASES)][flows.allocation.lag != 0])] if flows else []
    notes = {
        f"The heads of {examples(late)} are stamped at other times than their customers' energy, and were moved to "
        "match it. Check whether both are stamped at the end of an interval.": len(late) > 0,
        f"The voltages strongly disagree with the field check of {disputed}.": inference.disputed.any(),
        "Customers who are recorded together have hardly more in common than others, so the voltages were not used "
        "and the records stand unconfirmed. The readings may be too few or too coarse.": bool(
            inference.traces and inference.traces.silent
        ),
        "No record or head names a transformer, so even clear groups stay uncertain.": (usable.transformer == "").all(),
    }
    tied = [
        f"Transformers {' and '.join(tie)} seem to be tied together, so no record is corrected between them."
        for tie in ties
    ]
    return [*tied, *(note for note, holds in notes.items() if holds)]
