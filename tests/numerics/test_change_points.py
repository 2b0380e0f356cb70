import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from voltprint.numerics.change_points import best_span, best_split, split_sums


@settings(max_examples=30)
@given(st.lists(st.integers(-5, 5), min_size=2, max_size=12).filter(lambda values: max(values) > 0))
def test_the_searches_agree_with_trying_every_moment(values):
    series, ends = np.array(values, float), range(1, len(values) + 1)
    assert best_split(series) == min(ends, key=lambda end: sum(values[:end]))
    assert best_split(series, np.zeros(len(series), bool)) == 0
    assert split_sums(series).T.tolist() == [[sum(values[:end]), sum(values[end:])] for end in ends[:-1]]
    assert series[best_span(series)].sum() == max(sum(values[start:end]) for end in ends for start in range(end))
