"""Let files share the facts that are equal, which are a quarter of a large tree's memory."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, TypeVar

from auditor.core.model.install import File

_Value = TypeVar("_Value")
_MAX_SET_SIZE = 16
_SETS = ("defined_versions", "weak_imports", "versioned_exports", "retired_exports", "static_tls")


class SharedFacts:
    """No fact is changed after its file has been scanned."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def _first(self, key: Hashable, value: _Value) -> _Value:
        first: _Value = self._known.setdefault(key, value)
        return first

    def share(self, file: File) -> File:
        if not (symbols := file.dynamic_symbols):
            return file
        known = self._known
        update: dict[str, Any] = {
            name: self._first(frozenset(values), values)
            for name in _SETS
            if len(values := getattr(symbols, name)) <= _MAX_SET_SIZE
        }
        update["needed_versions"] = self._first(
            tuple(symbols.needed_versions), symbols.needed_versions
        )
        update["imports"] = {
            known.setdefault(n, n): version for n, version in symbols.imports.items()
        }
        facts = {
            name: self._first(v := getattr(file, name), v) for name in ("attribution", "hardening")
        }
        facts["flag_symbols"] = self._first(repr(file.flag_symbols), file.flag_symbols)
        facts["compilations"] = self._first(repr(file.compilations), file.compilations)
        return file.model_copy(update=facts | {"dynamic_symbols": replace(symbols, **update)})
