"""Whose code a name is, by the patterns in components.yaml."""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

import yaml


@cache
def _patterns() -> dict[str, dict[str, str]]:
    listed = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    return {name: keys | {"symbols": "|".join(keys["symbols"])} for name, keys in listed.items()}


class Owners:
    """For one file, since what a name means depends on what else the file defines."""

    def __init__(self, names: Collection[bytes]) -> None:
        lines = b"\n" + b"\n".join(names) + b"\n"
        present = {
            component: keys["symbols"]
            for component, keys in _patterns().items()
            if re.search(f"(?m)\n(?:{keys.get('requires', '')})".encode(), lines)
        }
        self._components = [*present, None]
        self._pattern = re.compile(
            "|".join(f"({each})" for each in (*present.values(), "")).encode()
        )

    def rank(self, name: bytes) -> int:
        """Lower for an earlier component, and highest for a name that none takes."""
        match = self._pattern.match(name)
        return match.lastindex - 1 if match and match.lastindex else len(self._components) - 1

    def component(self, rank: int) -> str | None:
        return self._components[rank]


def kernel_owner(opening: bytes) -> str | None:
    for component, keys in _patterns().items():
        if "kernels" in keys and re.search(keys["kernels"].encode(), opening):
            return component
    return None
