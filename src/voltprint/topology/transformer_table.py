"""The rows of ``transformers.csv``: each transformer's MV feeder, customers, phases and loading."""

import numpy as np
import pandas as pd

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.data.readings import Readings
from voltprint.data.records import Records
from voltprint.data.spelling import Spelling
from voltprint.model.supply import PHASES
from voltprint.numerics.grouped import sums
from voltprint.topology.mv_feeders import COLUMNS as FEEDER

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
    rows = rows.reindex(columns=["transformer", "customers", "phases", "peak_kva", "tied_with", *FEEDER])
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
