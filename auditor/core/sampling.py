"""Pick a few of many things, so that the few tell the total of all."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import sqrt


def sample_by_size(sizes: Sequence[int], count: int) -> dict[int, float]:
    """Up to `count` positions, each with how many things like it it stands for.

    The things are laid end to end and cut into equal strata, and the middle of each stratum is
    taken. One that would fill a stratum is taken for itself. The same sizes give the same picks.
    """
    picks: dict[int, float] = {}
    rest = sum(sizes)
    for at in sorted(range(len(sizes)), key=lambda at: -sizes[at])[:count]:
        if not sizes[at] or sizes[at] * (count - len(picks)) < rest:
            break
        picks[at] = 1
        rest -= sizes[at]
    if rest:
        stride = rest / (count - len(picks))
        ahead = stride / 2
        for at, size in enumerate(sizes):
            if at not in picks and (ahead := ahead - size) < 0:
                picks[at] = stride / size
                ahead += stride
    return dict(sorted(picks.items()))


def standard_error(picks: Mapping[int, float], values: Mapping[int, float]) -> float:
    """Of the weighted sum of `values`, from how much neighbouring strata differ."""
    drawn = {at: weight for at, weight in picks.items() if weight > 1}
    strata = [weight * values[at] for at, weight in drawn.items()]
    if len(strata) < 2:
        return sum(strata) / 2
    spread = sum((one - other) ** 2 for one, other in pairwise(strata)) / (2 * len(strata) - 2)
    return sqrt(spread * sum(1 - 1 / weight for weight in drawn.values()))
