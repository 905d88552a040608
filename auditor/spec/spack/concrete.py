"""Read concrete specs from `spec.json`, `spec.yaml` or `spack.lock`, in any format version."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from auditor.core.model.spack import FLAGS, OptionValue, SpackError, SpecNode, parse_option_value
from auditor.core.units import format_size
from auditor.spec.layers import read_file

MAX_FILE_BYTES = 100_000_000
MALFORMED = (LookupError, TypeError, AttributeError, RecursionError)
RECORDS = (".spack/spec.json", ".spack/spec.yaml")
"""The files in which an install prefix records its spec."""
_HASHES = ("hash", "full_hash", "build_hash")
_LANGUAGES = {"c", "cxx", "fortran"}

ConcreteEntry = dict[str, Any]


def load(path: Path, name: str | None = None) -> ConcreteEntry:
    """Read one of Spack's JSON or YAML files."""
    if (name or path.name).lower().endswith((".yaml", ".yml")):
        return read_file(path).data
    with path.open("rb") as stream:
        if len(text := stream.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise SpackError(f"is over {format_size(MAX_FILE_BYTES)}")
    try:
        content = json.loads(text)
        # Reject escapes for lone surrogates, which could not be written to a report.
        json.dumps(content, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise SpackError(f"is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise SpackError("is neither a spec nor a lockfile")
    return content


def is_concrete(content: ConcreteEntry) -> bool:
    return "spec" in content or "concrete_specs" in content


def nodes_of(content: ConcreteEntry) -> list[SpecNode]:
    """Return the nodes of a spec or lockfile. The root of a spec comes first."""
    try:
        return _build_graph(list(_entries(content)))
    except MALFORMED as error:
        reason = (
            f"lacks {error}" if isinstance(error, KeyError) else "has a value of the wrong type"
        )
        raise SpackError(f"is not in Spack's format: it {reason}") from None


def _entries(content: ConcreteEntry) -> Iterator[ConcreteEntry]:
    if "spec" in content:
        spec = content["spec"]
        yield from map(_flatten, spec if isinstance(spec, list) else spec["nodes"])
        return
    for key, entry in content["concrete_specs"].items():
        yield {"hash": key, "key": key} | _flatten(entry)
    for included in content.get("include_concrete", {}).values():
        yield from _entries(included)


def _flatten(entry: ConcreteEntry) -> ConcreteEntry:
    """Convert a node from before Spack 0.17, which is a section under its name."""
    if "name" in entry or len(entry) != 1:
        return entry
    name = next(iter(entry))
    return {"name": name, **entry[name]}


def _build_graph(entries: list[ConcreteEntry]) -> list[SpecNode]:
    if not entries:
        raise SpackError("contains no spec")
    nodes = list(map(_read_node, entries))
    pairs = list(zip(entries, nodes, strict=True))
    by_id = {entry.get(key): node for entry, node in pairs for key in ("name", *_HASHES, "key")}
    for entry, node in pairs:
        for edge in _edges(entry):
            names = filter(None, (edge.get(key) for key in (*reversed(_HASHES), "name")))
            if other := next((by_id[name] for name in names if name in by_id), None):
                _connect(node, other, edge)
    return list({node.hash or id(node): node for node in nodes}.values())


def _edges(entry: ConcreteEntry) -> list[ConcreteEntry]:
    edges = entry.get("dependencies") or []
    if isinstance(edges, list):
        return edges
    return [{"name": k, **(v if isinstance(v, dict) else {"hash": v})} for k, v in edges.items()]


def _connect(node: SpecNode, other: SpecNode, edge: ConcreteEntry) -> None:
    parameters = edge.get("parameters", {})
    if _LANGUAGES.intersection(parameters.get("virtuals", ())):
        node.compilers[other.name] = SpecNode(other.name, versions=other.versions, is_concrete=True)
    elif {"link", "run"}.intersection(parameters.get("deptypes") or edge.get("type") or ["link"]):
        node.dependencies[other.name] = other


def _read_node(entry: ConcreteEntry) -> SpecNode:
    node = _read_name_and_version(entry)
    node.namespace, node.is_external = entry.get("namespace"), bool(entry.get("external"))
    node.hash = str(entry["hash"]) if "hash" in entry else None
    parameters = entry.get("parameters") or entry.get("variants") or {}
    node.options = {
        str(k): _read_option(k, v) for k, v in parameters.items() if v not in ([], None)
    }
    if isinstance(arch := entry.get("arch"), dict):
        target = arch.get("target")
        parts = {"platform": arch.get("platform"), "os": arch.get("platform_os")}
        parts["target"] = target["name"] if isinstance(target, dict) else target
        node.options |= {part: (str(word),) for part, word in parts.items() if word}
    if compiler := entry.get("compiler"):
        node.compilers[compiler["name"]] = _read_name_and_version(compiler)
    return node


def _read_name_and_version(entry: ConcreteEntry) -> SpecNode:
    """Read `version`, or `versions` if the spec was saved before it was concretized."""
    if "version" in entry:
        return SpecNode(str(entry["name"]), versions=[f"={entry['version']}"], is_concrete=True)
    ranges = ",".join(text for text in entry.get("versions", ()) if text != ":")
    return SpecNode(str(entry["name"]), versions=[ranges] if ranges else [])


def _read_option(option: str, value: object) -> OptionValue:
    if isinstance(value, list):
        words = tuple(map(str, value))
        return tuple(" ".join(words).split()) if option in FLAGS else words
    return parse_option_value(option, str(value))
