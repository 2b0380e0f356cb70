from itertools import permutations
from math import log

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.api.evaluate import accuracy, agreement
from voltprint.model.notes import InputError


def test_measures_match_a_worked_example():
    # The contingency table is [[2, 1], [0, 3]]. Of 15 pairs, 6 share a true group, 7 a found one, and 4 both.
    information = 2 / 6 * log(2) + 1 / 6 * log(1 / 2) + 3 / 6 * log(3 / 2)
    entropies = log(2) - (log(1 / 3) / 3 + 2 * log(2 / 3) / 3)
    chance = 6 * 7 / 15
    expected = {"acc": 5 / 6, "nmi": 2 * information / entropies, "ari": (4 - chance) / (6.5 - chance)}
    assert agreement(list("AAABBB"), [7, 7, 3, 3, 3, 3]) == pytest.approx(expected)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=20))
def test_accuracy_is_the_best_of_all_renamings(pairs):
    best = max(sum(true == names[found] for true, found in pairs) for names in permutations(range(4)))
    assert accuracy(*zip(*pairs, strict=True)) == pytest.approx(best / len(pairs))


def test_names_do_not_matter_and_a_blank_is_a_group():
    assert agreement(["x", None, "x", 2], [5, 1, 5, 0]) == pytest.approx({"acc": 1, "nmi": 1, "ari": 1})


@pytest.mark.parametrize(("true", "found"), [([], []), ([1, 2], [1]), ([[1]], [[1]])])
def test_unusable_labels_are_refused(true, found):
    with pytest.raises(InputError, match="one length"):
        agreement(true, found)
