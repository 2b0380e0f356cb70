"""Score assignments against labels that are known to be right.

The three measures of how well one grouping matches another are equations 11 to 13 of "Topology Identification of
Low-Voltage Distribution Network Based on Deep Convolutional Time-Series Clustering".
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from voltprint.api.identify import Identification
from voltprint.io.records import read_records
from voltprint.io.tables.sources import Source
from voltprint.model.notes import ErrorCode, InputError
from voltprint.model.supply import THREE_PHASE
from voltprint.numerics.arrays import Ints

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

    Raises:
        InputError: Either table cannot be read, or no channel of the assignments has a label.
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
        raise InputError(
            f"{checked.name}: gives no transformer or phase for any channel in the assignments", ErrorCode.NO_MATCH
        )
    return pd.DataFrame.from_dict(scores, orient="index")


def agreement(true: ArrayLike, found: ArrayLike) -> dict[str, float]:
    """Compare two groupings by all three measures, under the keys ``acc``, ``nmi`` and ``ari``.

    Args:
        true: Each item's true group, as a number or as text.
        found: The group that each was put in. Only the grouping counts, so the names need not be those in ``true``.

    Raises:
        InputError: The two lists are empty or differ in length.
    """
    return {"acc": accuracy(true, found), "nmi": nmi(true, found), "ari": ari(true, found)}


def accuracy(true: ArrayLike, found: ArrayLike) -> float:
    """The share of items that are right under the best one-to-one renaming of the groups, from 0 to 1.

    ACC = max over renamings m of mean(true = m(found)), which is equation 11. The arguments are those of ``agreement``.
    """
    table = contingency_matrix(*_numbered(true, found))
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / table.sum())


def nmi(true: ArrayLike, found: ArrayLike) -> float:
    """The normalised mutual information of two groupings, from 0 to 1.

    NMI = 2 I(true; found) / (H(true) + H(found)), where I is mutual information and H is entropy. This is equation 12.
    The arguments are those of ``agreement``.
    """
    return float(normalized_mutual_info_score(*_numbered(true, found), average_method="arithmetic"))


def ari(true: ArrayLike, found: ArrayLike) -> float:
    """The adjusted Rand index: 1 for the same grouping, about 0 for chance, and negative for worse.

    ARI = (RI - E[RI]) / (max RI - E[RI]), where RI is the share of pairs of items that both groupings put together or
    both put apart. This is equation 13. The arguments are those of ``agreement``.
    """
    return float(adjusted_rand_score(*_numbered(true, found)))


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


def _numbered(true: ArrayLike, found: ArrayLike) -> tuple[Ints, Ints]:
    """Both sets of labels as integers. They are compared as text, which also orders mixed types and blanks."""
    first, second = np.asarray(true).astype(str), np.asarray(found).astype(str)
    if first.ndim != 1 or first.shape != second.shape or first.size == 0:
        raise InputError(
            f"Need two non-empty label lists of one length, not shapes {first.shape} and {second.shape}.",
            ErrorCode.BAD_VALUE,
        )
    return np.unique(first, return_inverse=True)[1], np.unique(second, return_inverse=True)[1]
