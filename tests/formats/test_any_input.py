"""The fuzzer's checks on a fixed set of damaged inputs, for every parser."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fuzz.edits import HOWS, TOKENS, Edit, edited
from fuzz.parsers import PARSERS

# These load toolchains or try several, and take ten times as long.
FEWER = ("spack-spec", "spack-json", "spack-yaml", "matrix")
TOKEN = st.sampled_from(TOKENS) | st.binary(min_size=1, max_size=4)


@st.composite
def damaged(draw, seeds):
    data = draw(st.sampled_from(seeds))
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.sampled_from(range(len(data) + 1)))
        edit = Edit(draw(st.sampled_from(HOWS)), at, draw(st.integers(1, 64)), draw(TOKEN))
        data = edited(data, edit)
    return data


@pytest.mark.parametrize("name", PARSERS)
def test_damage_is_read_or_refused(name, tmp_path_factory, tmp_path):
    parser = PARSERS[name]
    seeds = parser.seeds(tmp_path_factory.mktemp("seeds"))
    for seed in seeds:
        parser.feed(seed, tmp_path)

    @settings(
        max_examples=25 if name in FEWER else 60,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(damaged(seeds))
    def check(data):
        parser.feed(data, tmp_path)

    check()
