"""Score assignments against labels that are known to be right."""

import pandas as pd

from voltprint.data.errors import InputError
from voltprint.data.spelling import THREE_PHASE
from voltprint.io.records import read_records
from voltprint.io.sources import Source
from voltprint.results.identification import Identification
from voltprint.topology.measures import agreement

LEVELS = {"transformer": ["transformer"], "phase": ["phase"], "both": ["transformer", "phase"]}


def evaluate(result: Identification | Source, labels: Source) -> pd.DataFrame:
    """Compare assignments with field-checked labels, on the channels that are in both.

    Args:
        result: What ``identify`` returned, its assignments as a frame, or the path of ``assignments.csv``.
        labels: A file or frame laid out like the records. A blank label is left out; a blank answer is wrong.

    Returns:
        A row each for ``transformer``, ``phase`` and ``both``, where there are labels for it. ``channels`` is how many
        were compared and ``exact`` the share with the very same name. ``acc``, ``nmi`` and ``ari`` compare the
        groupings whatever the groups are called.
    """
    given = result.assignments if isinstance(result, Identification) else result
    found = read_records(given, [], "assignments", exact_names=True).table
    checked = read_records(labels, [], "labels", exact_names=True)
    true = checked.of(found).replace({"phase": {THREE_PHASE: ""}})
    scores = {}
    for level, columns in LEVELS.items():
        rows = (true[columns] != "").all(axis=1) & (true.role == "customer")
        if rows.any():
            scores[level] = _score(true.loc[rows, columns], found.loc[rows, columns])
    if not scores:
        raise InputError(f"{checked.name}: gives no transformer or phase for any channel in the assignments")
    return pd.DataFrame.from_dict(scores, orient="index")


def _score(true: pd.DataFrame, found: pd.DataFrame) -> dict[str, float]:
    true_groups, found_groups = (side.groupby(list(side)).ngroup().to_numpy() for side in (true, found))
    answered = (found != "").all(axis=1).to_numpy()
    # Unanswered channels are not a group: each stands alone for NMI and ARI, and none can be matched for ACC.
    apart = found_groups + ~answered * (found_groups.max() + 1 + (~answered).cumsum())
    measures = agreement(true_groups, apart)
    if not answered.all():
        matched = agreement(true_groups[answered], found_groups[answered])["acc"] if answered.any() else 0.0
        measures["acc"] = matched * answered.mean()
    return {"channels": len(true), "exact": (true == found).all(axis=1).mean(), **measures}
