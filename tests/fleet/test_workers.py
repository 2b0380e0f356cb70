import os

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.fleet import splitting
from voltprint.fleet.workers import workers
from voltprint.model.options import silent


def test_a_task_that_kills_its_process_takes_no_other_along():
    with workers(None, silent) as pool:
        found = dict(pool.each("", lambda n: os._exit(1) if n == 1 else n * n, [(n,) for n in range(4)]))
    assert isinstance(found.pop(1), Exception)
    assert found == {0: 0, 2: 4, 3: 9}


@settings(max_examples=15)
@given(seed=st.integers(0, 999), substations=st.integers(1, 30))
def test_parts_are_small_enough_and_keep_transformers_whole(seed, substations):
    rng = np.random.default_rng(seed)
    transformer = rng.integers(-1, 200, 12_000)
    substation = np.where(rng.random(len(transformer)) < 0.02, 0, transformer % substations)
    size = rng.choice([1, 3], len(transformer), p=[0.9, 0.1])
    part, _ = splitting.by_records(substation, transformer, size)
    assert 0 < np.bincount(part, size).min() <= np.bincount(part, size).max() <= splitting.MOST_CHANNELS
    recorded = transformer >= 0
    assert np.unique([transformer[recorded], part[recorded]], axis=1).shape[1] == 200
