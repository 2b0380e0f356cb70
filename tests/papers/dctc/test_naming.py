import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.papers.dctc import stages as naming
from voltprint.papers.dctc.methods import consensus
from voltprint.papers.dctc.settings import Clustering


def test_a_head_stands_for_its_name_and_records_for_the_others():
    recorded, head = np.array([4, 4, 2, 2, 7, -1]), np.arange(6) == 0
    assert naming.choose_anchors(recorded, head, 3).tolist() == [1, -1, 0, 0, 2, -1]
    assert naming.choose_anchors(recorded, head, 1).tolist() == [0, -1, -1, -1, -1, -1]


def test_a_head_outvotes_records_and_a_nameless_cluster_gets_a_new_number():
    labels, recorded = np.array([0, 0, 0, 1, 1, 2]), np.array([1, 0, 0, 1, 0, -1])
    assert naming.name_clusters(labels, 3, recorded, np.arange(6) == 0, 5).tolist() == [1, 0, 5]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-1, 2), st.booleans()), min_size=1, max_size=12))
def test_three_clusters_always_get_the_three_phases(rows):
    labels, recorded, head = map(np.array, zip(*rows, strict=True))
    assert sorted(naming.name_clusters(labels, 3, recorded, head, 0)) == [0, 1, 2]


def test_a_meters_channels_share_a_transformer_and_not_a_phase():
    membership = np.array([[0.8, 0.1, 0.1], [0.5, 0.4, 0.1], [0.3, 0.3, 0.4], [0.1, 0.8, 0.1]])
    meter = np.array([0, 0, 0, 1])
    assert naming.one_cluster_per_meter(membership, meter).tolist() == [0, 0, 0, 1]
    assert naming.one_cluster_per_channel(membership, meter).tolist() == [0, 1, 2, 1]


def test_restarts_are_matched_and_outvote_a_mistake():
    right = np.eye(3)[[0, 0, 1, 1, 2, 2, 2]]
    wrong = np.eye(3)[[0, 0, 1, 1, 2, 2, 0]]
    runs = [Clustering(wrong), Clustering(right[:, [1, 2, 0]]), Clustering(right[:, [0, 2, 1]])]
    assert consensus(runs).labels.tolist() == [0, 0, 1, 1, 2, 2, 2]
