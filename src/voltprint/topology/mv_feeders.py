"""Each transformer's MV feeder, and the rows of ``transformers.csv``.

Transformers on one feeder share its voltage, as customers on one transformer share theirs. So the same model is solved
again, with each transformer as a channel and each feeder as a transformer.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from voltprint.model.readings import Readings
from voltprint.model.records import Records
from voltprint.model.supply import PHASES, UNKNOWN, Spelling
from voltprint.numerics.arrays import Bools, Floats, Ints, mean_or_zero
from voltprint.numerics.common_mode import quietness
from voltprint.numerics.grouped import firsts, numbered, sums
from voltprint.topology.assignments import Names, answers
from voltprint.topology.inference import Inference, infer
from voltprint.topology.known import Known
from voltprint.topology.settings import SETTINGS

FEEDER_COLUMNS = ["mv_feeder", "status", "confidence", "mv_feeder_before", "changed_at", "evidence"]


def find_feeders(
    readings: Readings, inference: Inference, names: Names, recorded: pd.Series, part: str
) -> pd.DataFrame:
    """Find the MV feeder of each transformer that has a voltage.

    Args:
        readings: The usable channels, in volts.
        inference: Their supplies.
        names: The transformers' names.
        recorded: Each transformer's feeder on record, by name.
        part: Goes into generated names of feeders.

    Returns:
        The ``FEEDER_COLUMNS`` by transformer. There are no rows if no feeder is on record for any of them.
    """
    transformer, stayed = inference.supplies.transformer, np.ones(len(readings.meter), bool)
    stayed[[move.row for move in inference.moves]] = False
    likely = inference.confidence.posterior.given(transformer).sum(axis=1) > 0.5
    rows = np.flatnonzero(stayed & likely & (readings.voltage > 0).any(axis=1))
    numbers, unit = np.unique(transformer[rows], return_inverse=True)
    booked = recorded.reindex(names(numbers), fill_value="")
    feeders = sorted(set(booked) - {""})
    if not feeders or len(numbers) < 2:
        return pd.DataFrame(columns=FEEDER_COLUMNS)

    supply = numbered(unit, inference.supplies.phase[rows])
    # A single-phase transformer shows one phase of its feeder, and any other the mean of the three.
    phase = np.where(np.bincount(unit[firsts(supply)]) == 1, inference.supplies.phase[rows[firsts(unit)]], UNKNOWN)
    voltage = _mean(_quietest(readings.voltage[rows], supply), unit[firsts(supply)], np.ones(supply.max() + 1))
    known = Known.of(pd.Index(feeders).get_indexer(booked), np.maximum(phase, 0), len(feeders))
    units = Readings(readings.times, booked.index.to_numpy(object), np.full(len(booked), "", object), voltage)
    above = infer(units, known, settings=SETTINGS.one_level_up())

    found, moves = above.supplies, {move.row: move for move in above.moves if move.before[0] != move.after[0]}
    left = np.array([move.before[0] for move in moves.values()], int)
    named = Names(feeders, np.r_[found.transformer, left], set(recorded), part, "feeder")
    sure = replace(above.sureness(found), lettered=np.zeros(len(found), bool))
    record = pd.DataFrame({"transformer": booked, "phase": "", "channel": ""})
    table = answers(record, named, found.transformer, record.phase.to_numpy(), sure)
    before = pd.Series(named(left), booked.index[list(moves)], dtype=str).reindex(booked.index, fill_value="")
    others = np.bincount(found.transformer)[found.transformer] - 1
    return table.assign(
        mv_feeder=table.transformer,
        confidence=table.transformer_confidence,
        mv_feeder_before=before,
        changed_at=pd.Series([move.at for move in moves.values()], booked.index[list(moves)], readings.times.dtype),
        evidence=list(map(_sentence, others, above.likeness)),
    )[FEEDER_COLUMNS]


def _quietest(voltage: Floats, supply: Ints) -> Floats:
    """Each supply's voltage over its mean, as its quietest channels show it: they are nearest to the transformer."""
    relative = np.where(voltage > 0, voltage, np.nan)
    relative /= mean_or_zero(relative, 1)[:, None].astype(np.float32)
    return _mean(relative, supply, quietness(relative))


def _mean(series: Floats, group: Ints, weight: Floats) -> Floats:
    """Each group's weighted mean; NaN where under half of its weight has a reading."""
    weight = weight / np.bincount(group, weight)[group]
    present = sums(group, (~np.isnan(series)).astype(np.float32), weight)
    return sums(group, np.nan_to_num(series), weight) / np.where(present > 0.5, present, np.nan)


def _sentence(others: int, likeness: float) -> str:
    if not others:
        return "No other transformer is on this feeder. The record is kept, as its voltage follows no other feeder's."
    company = "the other transformer" if others == 1 else f"the {others} other transformers"
    verb = "moves with" if likeness > 0.1 else "has little in common with"
    return f"Its voltage {verb} {company} on this feeder (r = {likeness:.2f})."


COLUMNS = [
    *("transformer", "mv_feeder", "recorded_mv_feeder", "status", "confidence"),
    *("customers", "phases", "rated_kva", "peak_kva", "loading_percent"),
    *("tied_with", "mv_feeder_before", "changed_at", "evidence"),
]
LISTED = (*PHASES, "AB", "BC", "CA")
PEAK = 0.999
"""The quantile of a transformer's load that is its peak. A lone wrong reading lies above it."""


def transformer_rows(
    placed: pd.DataFrame, readings: Readings, feeders: pd.DataFrame, ties: list[tuple[str, ...]], spelling: Spelling
) -> pd.DataFrame:
    """What one solution shows of each transformer. `placed` and `readings` have a row for each channel."""
    unit, names = pd.factorize(placed.transformer, sort=True)
    customer = (placed.role == "customer").to_numpy()
    # A phase is not said to be in use on the word of one doubtful answer, unless there is no other.
    firm = (placed.status != "uncertain").to_numpy() | ~customer
    shown = placed.phase.where(placed.lettered & (firm | (np.bincount(unit, firm)[unit] == 0)), "")
    in_use = np.zeros((len(names), len(LISTED) + 1), bool)
    in_use[unit, pd.Index(LISTED).get_indexer(shown)] = True
    words = np.array([*map(spelling.phase, LISTED)])
    others = {name: ", ".join(other for other in tie if other != name) for tie in ties for name in tie}
    table = pd.DataFrame(
        {
            "transformer": names,
            "customers": np.bincount(unit, customer & ~placed.meter.duplicated().to_numpy()).astype(int),
            "phases": [", ".join(words[own]) for own in in_use[:, :-1]],
            "peak_kva": _peak_kva(readings, unit, customer),
            "tied_with": [others.get(name, "") for name in names],
        }
    )
    return table.join(feeders.astype({"confidence": float}), on="transformer")


def _peak_kva(readings: Readings, unit: Ints, customer: Bools) -> Floats:
    """The head's, or else that of the customers together. Without reactive power, it is the active power."""
    if readings.p_kw is None:
        return np.full(unit.max() + 1, np.nan)
    powered = ~np.isnan(readings.p_kw).all(axis=1)
    counted = powered & (customer != (np.bincount(unit, powered & ~customer) > 0)[unit])
    parts = (
        sums(unit, np.nan_to_num(power), counted) for power in (readings.p_kw, readings.q_kvar) if power is not None
    )
    peak = np.quantile(np.sqrt(sum(part**2 for part in parts)), PEAK, axis=1, method="lower")
    return np.where(np.bincount(unit, counted) > 0, peak.astype(float).round(1), np.nan)


def transformer_table(rows: pd.DataFrame, records: Records) -> pd.DataFrame:
    """One row for each transformer that was found or is on record, from the `rows` of all the parts of a run."""
    rows = rows.reindex(columns=["transformer", "customers", "phases", "peak_kva", "tied_with", *FEEDER_COLUMNS])
    table = rows.sort_values("customers", ascending=False, kind="stable").drop_duplicates("transformer")
    names = sorted({*table.transformer, *records.transformers.index, *records.table.transformer} - {""})
    table, plates = table.set_index("transformer").reindex(names), records.transformers.reindex(names)
    recorded = plates.mv_feeder.fillna("")
    why = "It has no voltage to compare with another's." if (recorded != "").any() else "No record names an MV feeder."
    table = table.assign(
        recorded_mv_feeder=recorded,
        customers=rows.groupby("transformer").customers.sum().reindex(names, fill_value=0).astype(int),
        rated_kva=plates.kva.astype(float),
        loading_percent=(100 * table.peak_kva.astype(float) / plates.kva.astype(float)).round(1),
    )
    blanks = dict.fromkeys(["mv_feeder", "phases", "tied_with", "mv_feeder_before"], "") | {
        "status": "unknown",
        "evidence": why,
    }
    texts = {
        name: table[name].astype(object).where(table[name].notna(), blank).astype(str) for name, blank in blanks.items()
    }
    return table.assign(**texts).rename_axis("transformer").reset_index()[COLUMNS]
