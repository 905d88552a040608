"""Generated installs get the same verdict from an audit as from glibc's loader."""

from pathlib import Path

import pytest

from auditor.inventory.target.open import open_targets
from tests.support.layouts import Generator, disagreement


@pytest.mark.parametrize("seeds", [range(30), range(30, 60)])
def test_the_verdict_is_the_loaders(seeds, tmp_path, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    generator = Generator(tmp_path)
    with open_targets([Path("/")]) as (host,):
        results = {seed: disagreement(generator.layout(seed), host) for seed in seeds}
    assert {seed: text for seed, (text, _) in results.items() if text} == {}
    assert {bool(refused) for _, refused in results.values()} == {True, False}
