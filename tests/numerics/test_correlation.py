import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.numerics.correlation import Correlations
from voltprint.numerics.grouped import commonest, members, numbered, sums


@settings(max_examples=20)
@given(seed=st.integers(0, 2**16), missing=st.sampled_from([0, 0.05, 0.4]))
def test_correlations_with_gaps_are_those_over_the_shared_times(seed, missing):
    rng = np.random.default_rng(seed)
    series = rng.normal(size=(5, 3000)) + rng.normal(size=3000) * rng.uniform(-1, 1, (5, 1))
    seen = rng.random(series.shape) >= missing * rng.random((5, 1))
    found, apart = Correlations.of((series * seen).astype("float32"), seen), ~np.eye(5, dtype=bool)
    expected = pd.DataFrame(np.where(seen, series, np.nan).T).corr().to_numpy()
    np.testing.assert_allclose(found.value[apart], expected[apart], atol=0.03)
    np.testing.assert_allclose(found.share[apart], (seen[:, None] & seen).mean(axis=2)[apart], atol=0.01)


@given(pairs=st.lists(st.tuples(st.integers(-1, 4), st.integers(-1, 3)), min_size=1, max_size=30))
def test_grouped_operations_agree_with_loops(pairs):
    key, value = np.array(pairs).T
    group = numbered(key)
    rows = [np.flatnonzero(key == each) for each in sorted(set(key))]
    assert members(group, np.arange(len(rows)))[1].tolist() == np.concatenate(rows).tolist()
    assert sums(group, value[:, None].astype(float))[:, 0].tolist() == [value[own].sum() for own in rows]
    counts = [list(value[own]).count for own in rows]
    assert [count(each) for count, each in zip(counts, commonest(group, value), strict=True)] == [
        max(map(count, value)) for count in counts
    ]
