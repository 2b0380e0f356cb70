"""Between clusters and the names that heads and records give them (section 4.3).

``recorded`` is each row's recorded transformer or phase, or ``UNKNOWN``; ``head`` marks the rows of head meters.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from voltprint.data.arrays import Bools, Floats, Ints
from voltprint.model.supply import UNKNOWN


def choose_anchors(recorded: Ints, head: Bools, clusters: int) -> Ints:
    """For each row that stands for a name, a cluster numbered from 0; ``UNKNOWN`` for the others.

    A name's head stands for it, or failing that its recorded members. If there are more names than clusters, those with
    heads come first, and then those with the most members.
    """
    anchors = np.full(len(recorded), UNKNOWN)
    names, votes = _votes(recorded, head, np.zeros_like(anchors), 1)
    for cluster, name in enumerate(np.sort(names[np.argsort(-votes[0], kind="stable")[:clusters]])):
        members = recorded == name
        anchors[members & head if (members & head).any() else members] = cluster
    return anchors


def name_clusters(labels: Ints, clusters: int, recorded: Ints, head: Bools, first_spare: int) -> Ints:
    """A different name for each cluster, so as to agree with the most heads and then with the most records.

    Clusters that nothing names take the unused numbers from ``first_spare`` up, the largest cluster first.
    """
    names, votes = _votes(recorded, head, labels, clusters)
    rows, columns = linear_sum_assignment(votes, maximize=True)
    backed = votes[rows, columns] > 0
    result = np.full(clusters, UNKNOWN)
    result[rows[backed]] = names[columns[backed]]
    by_size = np.argsort(-np.bincount(labels, minlength=clusters), kind="stable")
    nameless = by_size[result[by_size] == UNKNOWN]
    result[nameless] = np.setdiff1d(first_spare + np.arange(clusters), result)[: len(nameless)]
    return result


def together(membership: Floats, meter: Ints) -> Ints:
    """Each row's cluster, with all of a meter's channels in the one that suits them best in sum."""
    totals = np.zeros((meter.max() + 1, membership.shape[1]))
    np.add.at(totals, meter, membership)
    return totals.argmax(axis=1)[meter]


def apart(membership: Floats, meter: Ints) -> Ints:
    """Each row's cluster, with a meter's channels in different ones as far as the clusters go."""
    labels = membership.argmax(axis=1)
    for shared in np.flatnonzero(np.bincount(meter) > 1):
        rows = np.flatnonzero(meter == shared)
        placed, clusters = linear_sum_assignment(membership[rows], maximize=True)
        labels[rows[placed]] = clusters
    return labels


def _votes(recorded: Ints, head: Bools, labels: Ints, clusters: int) -> tuple[Ints, Floats]:
    """The names in use, and each cluster's votes for each. One head channel outweighs all the records."""
    named = recorded != UNKNOWN
    names, column = np.unique(recorded[named], return_inverse=True)
    votes = np.zeros((clusters, len(names)))
    np.add.at(votes, (labels[named], column), np.where(head[named], len(recorded), 1))
    return names, votes
