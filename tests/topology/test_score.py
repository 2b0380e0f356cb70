"""The score is one function of the labelling, and the search only raises it."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voltprint
from voltprint.model.supply import Supplies
from voltprint.simulate import AMERICAN, TownSpec, simulate_town
from voltprint.topology import changes as episodes
from voltprint.topology import search
from voltprint.topology.score import LARGEST, LATEST, Trials
from voltprint.topology.search import Moves, climb

TOWNS = (
    TownSpec(transformers=4, homes=(4, 25), days=2, three_phase_share=0.3, head_share=0.5, reports_power=True),
    replace(AMERICAN, transformers=24, homes=(1, 4), days=2),
)


@cache
def solved(spec):
    town, solutions = simulate_town(spec, 5), []
    solve = episodes.label_channels
    with patch.object(episodes, "label_channels", lambda *given: solutions.append(solve(*given)) or solutions[-1]):
        voltprint.identify(town.readings, town.records)
    return solutions[0]


def scrambled(solution, seed, share):
    rng, found = np.random.default_rng(seed), solution.supplies
    wrong = rng.random(len(found)) < share
    transformer = np.where(wrong, rng.integers(solution.known.transformers + 2, size=len(found)), found.transformer)
    return Supplies(transformer, np.where(wrong, rng.integers(3, size=len(found)), found.phase))


labellings = given(spec=st.sampled_from(TOWNS), seed=st.integers(0, 2**16), share=st.sampled_from([0.1, 0.4, 1]))


def test_every_kind_of_evidence_is_a_term():
    terms = {name for spec in TOWNS for name in solved(spec).model.score.terms}
    assert terms == {"voltage", "impedance", "upstream", "mv_phase", "records", "heads", "meters", "transformers"}


@settings(max_examples=12)
@labellings
def test_the_score_never_falls_and_the_search_ends_where_no_move_gains(spec, seed, share):
    model = solved(spec).model
    path = list(climb(model.score, scrambled(solved(spec), seed, share), model.near))
    assert np.all(np.diff([model.score.of(supplies) for supplies in path]) > 0)
    assert Moves.around(path[-1], model.near).gains(model.score).max() <= search.LEAST_GAIN


@settings(max_examples=12)
@labellings
def test_the_gain_of_a_move_is_the_difference_of_two_scores(spec, seed, share):
    model, start = solved(spec).model, scrambled(solved(spec), seed, share)
    moves = Moves.around(start, model.near)
    rows = np.r_[np.random.default_rng(seed).integers(len(moves), size=12), np.flatnonzero(moves.exchange)[:3]]
    after = [model.score.of(moves.take(np.array([row])).applied()) for row in rows]
    with patch.object(search, "BATCH", 5000):
        np.testing.assert_allclose(
            moves.gains(model.score)[0, rows], np.subtract(after, model.score.of(start)), atol=1e-3
        )


@pytest.mark.parametrize("spec", TOWNS)
def test_the_search_finds_its_way_back_from_wrong_labels(spec):
    solution = solved(spec)
    *_, end = climb(solution.model.score, scrambled(solution, 0, 0.15), solution.model.near)
    assert solution.model.score.of(end) >= solution.model.score.of(solution.supplies) - 0.5


def test_a_very_large_transformer_has_a_bounded_number_of_pairs_for_each_cluster():
    pairs = Trials.in_place(Supplies(np.zeros(200, int), np.zeros(200, int))).same_phase
    assert pairs.earlier[pairs.later == 199].tolist() == [*range(LARGEST), *range(199 - LATEST, 199)]
    assert pairs.earlier[pairs.later == 35].tolist() == list(range(35))
