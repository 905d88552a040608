import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditor.core.sampling import sample_by_size, standard_error


@given(st.lists(st.integers(0, 10**9) | st.integers(0, 9), max_size=60), st.integers(1, 20))
def test_the_weights_account_for_every_byte(sizes, count):
    picks = sample_by_size(sizes, count)
    assert len(picks) == min(count, sum(size > 0 for size in sizes))
    assert sum(weight * sizes[index] for index, weight in picks.items()) == pytest.approx(
        sum(sizes)
    )
    assert all(weight >= 1 for weight in picks.values())


def test_a_very_large_item_represents_only_itself():
    assert sample_by_size([1] * 12 + [1000], 4) == {2: 4, 6: 4, 10: 4, 12: 1}


def test_only_unsampled_items_add_to_the_error():
    values = {0: 10, 1: 90, 2: 20}
    assert standard_error(dict.fromkeys(values, 1), values) == 0
    assert standard_error(dict.fromkeys(values, 5), dict.fromkeys(values, 7)) == 0
    assert standard_error(dict.fromkeys(values, 5), values) == pytest.approx(411.7, abs=0.1)
