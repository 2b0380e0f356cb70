import subprocess
import sys
from dataclasses import replace
from threading import get_ident

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.api.evaluate import accuracy
from voltprint.model.notes import ErrorCode, InputError
from voltprint.papers.dctc.methods import DCTC, METHODS, side_by_side
from voltprint.papers.dctc.settings import DCTCSettings
from voltprint.papers.dctc.stages import assign
from voltprint.topology.known import Known

QUICK = DCTCSettings(filters=8, epochs=10, learning_rate=0.005, max_iterations=5, restarts=2)
TRANSFORMER, PHASE = np.repeat(np.arange(3), 18), np.tile(np.arange(3), 18)
ROW = np.arange(54)
HEADS = ROW % 18 < 3
NOBODY = ROW < 0


def voltages(length=94):
    """Three transformers of six three-phase meters: a slow wave for each, a smaller one for each phase, and gaps."""
    rng = np.random.default_rng(0)
    day = 2 * np.pi * np.arange(length) / 96
    waves = 3 * np.sin((1 + TRANSFORMER[:, None]) * day) + 0.5 * np.sin(2 * day + 2.1 * PHASE[:, None])
    voltage = 230 + waves + rng.normal(0, 0.05, waves.shape)
    return np.where(rng.random(waves.shape) < 0.02, np.nan, voltage).astype(np.float32)


def knowing(head=HEADS, recorded=NOBODY):
    named = head | recorded
    transformer = np.where(named, TRANSFORMER, -1)
    return Known.of(transformer, np.where(named, PHASE, -1), int(transformer.max()) + 1, meter=ROW // 3, head=head)


def assert_right(result):
    assert result.labels.transformer.tolist() == TRANSFORMER.tolist()
    assert result.labels.phase.tolist() == PHASE.tolist()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_solves_a_clear_town_from_its_heads(method):
    shares = []
    result = assign(voltages(), knowing(), method, settings=QUICK, progress=lambda _, share: shares.append(share))
    assert_right(result)
    assert [stage.transformer for stage in result.stages] == [None, 0, 1, 2]
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize("method", ["dctc", "pca-kmeans", "correlation"])
def test_records_alone_name_the_clusters_and_wrong_ones_are_overruled(method):
    known = knowing(NOBODY, ROW >= 0)
    known.transformer[:3], known.phase[20] = 1, 0
    assert_right(assign(voltages(), known, method, settings=QUICK))


def test_a_transformer_with_no_head_gets_a_new_number():
    found = assign(voltages(), knowing(HEADS & (TRANSFORMER < 2)), "dctc", transformers=3, settings=QUICK).labels
    assert found.transformer.tolist() == TRANSFORMER.tolist()
    assert accuracy(PHASE[36:], found.phase[36:]) == 1


def test_a_year_is_cut_down_to_the_limit():
    """With a window as long as the other tests' series and no joint training, little has to be compiled afresh."""
    result = assign(
        voltages(35_040), knowing(), "dctc", settings=replace(QUICK, restarts=1, window=94, max_iterations=0)
    )
    assert_right(result)
    assert result.stages[0].clustering.embedding.shape == (54, 384 // 4)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.lists(st.tuples(st.integers(-1, 3), st.integers(-1, 2), st.booleans()), max_size=8),
    st.sampled_from(["pca-kmeans", "correlation"]),
    st.integers(1, 9),
    st.sampled_from([0, 1]),
)
def test_tiny_and_flat_towns_get_valid_labels_and_heads_keep_theirs(rows, method, length, noise):
    transformer, phase, head = map(np.array, zip((0, 1, False), *rows, strict=True))
    voltage = np.random.default_rng(0).normal(230, noise, (len(head), length)).astype(np.float32)
    found = assign(voltage, Known.of(transformer, phase, 4, head=head), method).labels
    assert set(found.phase) <= {0, 1, 2}
    assert found.transformer.min() >= 0
    assert (found.transformer == transformer)[head & (transformer >= 0)].all()
    assert (found.phase == phase)[head & (phase >= 0)].all()


@pytest.mark.parametrize(
    ("method", "head", "transformers", "cause"),
    [
        ("dctc", NOBODY, None, "needs the number of transformers"),
        ("correlation", NOBODY, 3, "needs head meters or recorded"),
        ("correlation", HEADS, 4, "only the 3 transformers"),
        ("dtc", HEADS, 55, "from 1 to the 54 channels"),
        ("magic", HEADS, None, "Unknown method"),
    ],
)
def test_a_method_that_cannot_work_says_why(method, head, transformers, cause):
    with pytest.raises(InputError, match=cause):
        assign(voltages(), knowing(head), method, transformers=transformers)


def test_published_dctc_learns_clusters_and_repeats_itself():
    plain = DCTCSettings.as_published(filters=8, epochs=40, learning_rate=0.005)
    first, again, other = (DCTC(3, replace(plain, seed=seed)).fit(voltages()).clustering_ for seed in (0, 0, 1))
    assert accuracy(TRANSFORMER, first.labels) == 1
    assert first.training.pretraining_loss[-1] < first.training.pretraining_loss[0] / 5
    assert first.training.changed[-5:].tolist() == [0] * 5
    assert len(first.training.changed) < plain.max_iterations
    assert np.array_equal(first.membership, again.membership)
    assert not np.array_equal(first.membership, other.membership)


def test_given_labels_number_the_clusters():
    found = DCTC(3, QUICK).fit_predict(voltages(), np.where(HEADS, 2 - TRANSFORMER, -1))
    assert found.tolist() == (2 - TRANSFORMER).tolist()


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ([1, 2], None, "shape"),
        ([[1, 2]], None, "n_clusters"),
        ([[1, 2], [np.nan, np.nan]], None, "Series 1 has no values"),
        ([[1, 2], [2, 1]], [-1, 1], "none skipped"),
    ],
)
def test_unusable_series_are_refused(x, y, cause):
    with pytest.raises(InputError, match=cause):
        DCTC(2).fit(x, y)


@pytest.mark.parametrize("change", [{"distance": "cosine"}, {"restarts": 0}, {"gamma": -1}])
def test_unusable_settings_are_refused(change):
    with pytest.raises(InputError, match=next(iter(change))):
        DCTCSettings(**change)


def test_only_the_methods_that_need_them_import_jax_and_scikit_learn(town_files):
    code = """
import sys, voltprint
voltprint.DCTCSettings()
voltprint.identify("readings.csv", "meters.csv")
print("jax" in sys.modules, "sklearn" in sys.modules)
import voltprint.papers.dctc.stages
print("jax" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False"] * 3


@pytest.mark.parametrize(("split_heads", "centres"), [(True, 9), (False, 3)])
def test_each_head_channel_can_have_a_centre(split_heads, centres):
    stage = assign(voltages(), knowing(), "pca-kmeans", settings=DCTCSettings(split_heads=split_heads)).stages[0]
    assert len(stage.clustering.centres) == centres
    assert stage.names[stage.clustering.labels].tolist() == TRANSFORMER.tolist()


def test_restarts_side_by_side_keep_their_order_and_report_from_the_calling_thread():
    callers = set()
    assert side_by_side(lambda index, tell: index, 5, lambda _: callers.add(get_ident())) == [0, 1, 2, 3, 4]
    assert callers == {get_ident()}


def test_a_restart_that_fails_stops_the_others():
    def task(index, tell):
        while index == 0:
            tell(0.5)
        raise InputError("diverged", ErrorCode.NO_SOLUTION)

    with pytest.raises(InputError, match="diverged"):
        side_by_side(task, 2, lambda _: None)
