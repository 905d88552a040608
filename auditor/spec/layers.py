"""YAML as a tree that remembers where each value was written.

Every scalar stays the text that was typed, and the models convert it. That is why
`version: 4.10` is not 4.1, and `name: no` is not false.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from auditor.core.credentials import MASK, mask_credentials
from auditor.core.units import Key, format_size
from auditor.spec.problems import Problem, SourceLocation, SpecError

_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
# Aliases let a few lines expand without bound, or contain themselves.
MAX_VALUES = 100_000
MAX_DEPTH = 32
MAX_BYTES = 4_000_000
"""Of a file, and of all its values once the aliases are expanded."""
_TOO_MANY = f"holds more than {MAX_VALUES:,} values or {MAX_DEPTH} levels"
_NO_TEXT = re.compile(r"[\0\ud800-\udfff]")
_SYNTAX_HINTS = {
    "\t": "Indent and separate with spaces, not tabs.",
    "\N{NO-BREAK SPACE}": "There is a no-break space here, as web pages have; retype it.",
    "```": "Remove the Markdown fence.",
}


class TooLargeError(SpecError):
    pass


@dataclass
class Layer:
    """One file or one `--set`, or several of them laid over each other."""

    origin: SourceLocation
    data: dict[str, Any] = field(default_factory=dict)
    places: dict[Key, SourceLocation] = field(default_factory=dict)
    """In the order written, so that later entries are the ones that won."""
    problems: list[Problem] = field(default_factory=list)

    def place(self, *keys: Key) -> tuple[Key, SourceLocation]:
        """Of these keys, the one written last; else the nearest section around the first."""
        # With one key there is no order to ask, and a search for each mistake would be quadratic.
        for key in reversed(self.places) if len(keys) > 1 else self.places.keys() & keys:
            if key in keys:
                return key, self.places[key]
        if len(keys[0]) > 1:
            return keys[0], self.place(keys[0][:-1])[1]
        return keys[0], self.origin

    def complain(self, key: Key, message: str, suggestion: str = "") -> None:
        self.problems.append(Problem(self.place(key)[1], key, message, suggestion))

    def get(self, key: Key) -> Any:
        value: Any = self.data
        for part in key:
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def remove(self, key: Key) -> None:
        section = self.get(key[:-1])
        if key and isinstance(section, dict):
            section.pop(key[-1], None)

    def overlay(self, top: "Layer") -> None:
        """Sections merge, and other values replace."""
        _merge(self.data, top.data)
        for key, place in top.places.items():
            self.places.pop(key, None)
            self.places[key] = place
        self.problems += top.problems


def _merge(base: dict[str, Any], top: dict[str, Any]) -> None:
    for name, value in top.items():
        inherits_section = isinstance(base.get(name), dict)
        if isinstance(value, dict):
            _merge(base[name] if inherits_section else _new_section(base, name), value)
        elif not (value == "" and inherits_section):
            base[name] = value


def _new_section(parent: dict[str, Any], name: str) -> dict[str, Any]:
    section: dict[str, Any] = {}
    parent[name] = section
    return section


def read_file(path: Path) -> Layer:
    layer = Layer(SourceLocation(str(path), directory=path.absolute().parent))
    try:
        with path.open("rb") as stream:
            text = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError([Problem(layer.origin, (), f"cannot be read: {error.strerror}")]) from None
    if len(text) > MAX_BYTES:
        raise TooLargeError([Problem(layer.origin, (), f"is over {format_size(MAX_BYTES)}")])
    _check_count(text, layer.origin)
    root = _compose(text, layer.origin, numbered=True)
    if not isinstance(root, yaml.MappingNode):
        message = "is empty" if root is None else "is not a set of `key: value` lines"
        raise SpecError([Problem(layer.origin, (), message)])
    layer.data = _Reader(layer, numbered=True).value(root, ())
    return layer


def read_assignment(assignment: str) -> Layer:
    """A `--set KEY=VALUE`, whose value is YAML."""
    name, equals, text = assignment.partition("=")
    # The URL may be malformed, so all that follows a login or a query is left out.
    shown = mask_credentials(re.sub(r"(?s)(?<=://)(?=.*[@?#]).*", MASK, assignment))
    layer = Layer(SourceLocation(f"--set {shown}", directory=Path.cwd()))
    key = tuple(name.strip().split("."))
    if not equals or not all(key) or len(key) > MAX_DEPTH:
        example = "For example: --set mpich.version=4.1.1"
        layer.problems.append(Problem(layer.origin, (), "is not KEY=VALUE", example))
        return layer
    try:
        node = _compose(text, layer.origin, numbered=False)
    except SpecError as error:
        layer.problems += error.problems
        return layer
    layer.places = {key[: length + 1]: layer.origin for length in range(len(key))}
    value: Any = "" if node is None else _Reader(layer, numbered=False).value(node, key)
    for part in reversed(key):
        value = {part: value}
    layer.data = value
    return layer


def _check_count(text: bytes, origin: SourceLocation) -> None:
    """With libyaml, which is some twenty times faster than the parser that explains mistakes."""
    values, is_key_next = 0, list[bool | None]()
    with suppress(yaml.YAMLError, ValueError):
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.CollectionEndEvent):
                is_key_next.pop()
            elif isinstance(event, yaml.NodeEvent):
                values += not (is_key_next and is_key_next[-1])
                if is_key_next and is_key_next[-1] is not None:
                    is_key_next[-1] = not is_key_next[-1]
                if isinstance(event, yaml.CollectionStartEvent):
                    is_key_next.append(isinstance(event, yaml.MappingStartEvent) or None)
                if values > MAX_VALUES or len(is_key_next) > MAX_DEPTH + 1:
                    line = event.start_mark.line + 1 if event.start_mark else None
                    raise TooLargeError(
                        [Problem(SourceLocation(origin.source, line), (), _TOO_MANY)]
                    )


def _compose(text: str | bytes, origin: SourceLocation, *, numbered: bool) -> yaml.Node | None:
    try:
        node: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if numbered and error.problem_mark else None
        reason = ", ".join(filter(None, [error.context, error.problem]))
        hint = _syntax_hint(error)
        problem = Problem(
            SourceLocation(origin.source, line), (), f"is not valid YAML: {reason}", hint
        )
        raise SpecError([problem]) from None
    except yaml.reader.ReaderError as error:
        raise SpecError([_unreadable(error, origin)]) from None
    except (ValueError, OverflowError):
        raise SpecError([Problem(origin, (), "has a number or an escape out of range")]) from None
    except RecursionError:
        raise SpecError([Problem(origin, (), "nests too deeply")]) from None
    return node


def _unreadable(error: yaml.reader.ReaderError, origin: SourceLocation) -> Problem:
    # PyYAML names this encoding for text that did decode.
    if error.encoding == "unicode":
        message = f"holds {chr(error.character)!a}, which YAML does not allow"
        return Problem(origin, (), message, f"Remove character {error.position + 1:,}.")
    message = f"is not UTF-8 text: {error.reason} at byte {error.position}"
    return Problem(origin, (), message, "Save it as UTF-8.")


def _syntax_hint(error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark
    lines = (mark.buffer or "").split("\n")[max(mark.line - 1, 0) : mark.line + 1] if mark else []
    for text, hint in _SYNTAX_HINTS.items():
        if any(text in line for line in lines):
            return hint
    return "Check the indentation, and quote text that holds `: ` or brackets."


@dataclass
class _Reader:
    layer: Layer
    numbered: bool
    values_read: int = 0
    text_read: int = 0

    def value(self, node: yaml.Node, key: Key) -> Any:
        self.values_read += 1
        if self.values_read > MAX_VALUES or len(key) > MAX_DEPTH:
            raise TooLargeError([Problem(self._place(node), (), _TOO_MANY, "Check its aliases.")])
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self.layer.places[(*key, index)] = self._place(item)
            return [self.value(item, (*key, index)) for index, item in enumerate(node.value)]
        return None if node.tag == _NULL and node.value else self._text(node)

    def _text(self, node: yaml.Node) -> str:
        text: str = node.value
        self.text_read += len(text)
        if self.text_read > MAX_BYTES:
            message = f"holds more than {format_size(MAX_BYTES)} of text"
            raise SpecError([Problem(self._place(node), (), message, "Check its aliases.")])
        if odd := _NO_TEXT.search(text):
            raise SpecError([Problem(self._place(node), (), f"holds {odd[0]!a}, which is no text")])
        return text

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            place = self._place(name_node)
            if name_node.tag == _MERGE:
                merged = self._merged(value_node, key) | merged
            elif not isinstance(name_node, yaml.ScalarNode):
                self.layer.problems.append(Problem(place, key, "a key must be a plain word"))
            elif self._text(name_node) in own:
                repeated = (*key, name_node.value)
                message = f"is repeated (first at {self.layer.places[repeated]})"
                self.layer.problems.append(Problem(place, repeated, message, "Keep one of them."))
            else:
                self.layer.places[(*key, name_node.value)] = place
                own[name_node.value] = self.value(value_node, (*key, name_node.value))
        return merged | own

    def _merged(self, node: yaml.Node, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            # Read one level down, so that a mapping that merges itself meets the depth limit.
            mapping = self.value(source, (*key, "<<"))
            if isinstance(mapping, dict):
                merged = mapping | merged
            else:
                self.layer.problems.append(Problem(self._place(source), key, "<< takes a mapping"))
        return merged

    def _place(self, node: yaml.Node) -> SourceLocation:
        origin = self.layer.origin
        line = node.start_mark.line + 1 if self.numbered else None
        return SourceLocation(origin.source, line, origin.directory)
