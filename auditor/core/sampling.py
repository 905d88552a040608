"""Stratified sampling, to estimate a total from a few items."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import sqrt


def sample_by_size(sizes: Sequence[int], count: int) -> dict[int, float]:
    """Pick up to `count` items, and map each index to the number of items that it represents.

    The items are laid end to end and cut into equal strata, and the middle of each is picked.
    An item that would fill a stratum represents only itself. The result is deterministic.
    """
    picks: dict[int, float] = {}
    remaining = sum(sizes)
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index])[:count]:
        if not sizes[index] or sizes[index] * (count - len(picks)) < remaining:
            break
        picks[index] = 1
        remaining -= sizes[index]
    if remaining:
        stride = remaining / (count - len(picks))
        to_next_pick = stride / 2
        for index, size in enumerate(sizes):
            if index not in picks and (to_next_pick := to_next_pick - size) < 0:
                picks[index] = stride / size
                to_next_pick += stride
    return dict(sorted(picks.items()))


def standard_error(picks: Mapping[int, float], values: Mapping[int, float]) -> float:
    """Estimate the error of the weighted sum of `values`, from how adjacent strata differ."""
    sampled = {index: weight for index, weight in picks.items() if weight > 1}
    strata = [weight * values[index] for index, weight in sampled.items()]
    if len(strata) < 2:
        return sum(strata) / 2
    spread = sum((one - other) ** 2 for one, other in pairwise(strata)) / (2 * len(strata) - 2)
    return sqrt(spread * sum(1 - 1 / weight for weight in sampled.values()))
