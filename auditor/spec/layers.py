"""Read YAML into layers, which record where each value was written.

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

_NULL_TAG = "tag:yaml.org,2002:null"
_MERGE_TAG = "tag:yaml.org,2002:merge"
# Aliases let a few lines expand without bound, or contain themselves.
MAX_VALUES = 100_000
MAX_DEPTH = 32
MAX_BYTES = 4_000_000
"""The size limit for a file, and for all its values after aliases are expanded."""
_TOO_LARGE = f"has more than {MAX_VALUES:,} values or {MAX_DEPTH} levels"
_INVALID_CHARACTER = re.compile(r"[\0\ud800-\udfff]")
_SYNTAX_HINTS = {
    "\t": "Indent and separate with spaces, not tabs.",
    "\N{NO-BREAK SPACE}": "There is a no-break space here, perhaps from a web page; retype it.",
    "```": "Remove the Markdown fence.",
}


class TooLargeError(SpecError):
    pass


@dataclass
class Layer:
    """The values from one file or one `--set`, or the result of merging several."""

    origin: SourceLocation
    data: dict[str, Any] = field(default_factory=dict)
    places: dict[Key, SourceLocation] = field(default_factory=dict)
    """The location of each key, in the order written: later entries override earlier ones."""
    problems: list[Problem] = field(default_factory=list)

    def place(self, *keys: Key) -> tuple[Key, SourceLocation]:
        """Locate whichever of `keys` was written last, or else the section around the first key."""
        # A single key needs no ordered search, which would be quadratic over many problems.
        for key in reversed(self.places) if len(keys) > 1 else self.places.keys() & keys:
            if key in keys:
                return key, self.places[key]
        if len(keys[0]) > 1:
            return keys[0], self.place(keys[0][:-1])[1]
        return keys[0], self.origin

    def add_problem(self, key: Key, message: str, suggestion: str = "") -> None:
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
        """Apply `top` over this layer. Sections are merged, and other values are replaced."""
        _merge(self.data, top.data)
        for key, place in top.places.items():
            self.places.pop(key, None)
            self.places[key] = place
        self.problems += top.problems


def _merge(base: dict[str, Any], top: dict[str, Any]) -> None:
    for name, value in top.items():
        inherits_section = isinstance(base.get(name), dict)
        if isinstance(value, dict):
            if not inherits_section:
                base[name] = {}
            _merge(base[name], value)
        elif not (value == "" and inherits_section):
            base[name] = value


def read_file(path: Path) -> Layer:
    layer = Layer(SourceLocation(str(path), directory=path.absolute().parent))
    try:
        with path.open("rb") as stream:
            text = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError.at(layer.origin, f"cannot be read: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise TooLargeError.at(layer.origin, f"is over {format_size(MAX_BYTES)}")
    _check_limits(text, layer.origin)
    root = _compose(text, layer.origin, numbered=True)
    if not isinstance(root, yaml.MappingNode):
        message = "is empty" if root is None else "is not a set of `key: value` lines"
        raise SpecError.at(layer.origin, message)
    layer.data = _Reader(layer, numbered=True).read(root, ())
    return layer


def read_assignment(assignment: str) -> Layer:
    """Read a `--set KEY=VALUE` argument, whose value is YAML."""
    name, equals, text = assignment.partition("=")
    # The URL may be malformed, so mask all of it if it could have a login or a query.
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
    value: Any = "" if node is None else _Reader(layer, numbered=False).read(node, key)
    for part in reversed(key):
        value = {part: value}
    layer.data = value
    return layer


def _check_limits(text: bytes, origin: SourceLocation) -> None:
    """Check the size limits with libyaml, about 20 times faster than the pure Python parser."""
    # For each open collection: whether a key comes next in a mapping, or None for a list.
    values, is_key_next = 0, list[bool | None]()
    with suppress(yaml.YAMLError, ValueError):
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.CollectionEndEvent):
                is_key_next.pop()
            elif isinstance(event, yaml.NodeEvent):
                if not (is_key_next and is_key_next[-1]):
                    values += 1
                if is_key_next and is_key_next[-1] is not None:
                    is_key_next[-1] = not is_key_next[-1]
                if isinstance(event, yaml.CollectionStartEvent):
                    is_key_next.append(isinstance(event, yaml.MappingStartEvent) or None)
                if values > MAX_VALUES or len(is_key_next) > MAX_DEPTH + 1:
                    line = event.start_mark.line + 1 if event.start_mark else None
                    raise TooLargeError.at(SourceLocation(origin.source, line), _TOO_LARGE)


def _compose(text: str | bytes, origin: SourceLocation, *, numbered: bool) -> yaml.Node | None:
    try:
        node: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if numbered and error.problem_mark else None
        reason = ", ".join(filter(None, [error.context, error.problem]))
        place = SourceLocation(origin.source, line)
        raise SpecError.at(place, f"is not valid YAML: {reason}", _syntax_hint(error)) from None
    except yaml.reader.ReaderError as error:
        raise _encoding_error(error, origin) from None
    except (ValueError, OverflowError):
        raise SpecError.at(origin, "has a number or an escape out of range") from None
    except RecursionError:
        raise SpecError.at(origin, "nests too deeply") from None
    return node


def _encoding_error(error: yaml.reader.ReaderError, origin: SourceLocation) -> SpecError:
    # PyYAML reports this encoding when the text decoded, but has a forbidden character.
    if error.encoding == "unicode":
        message = f"contains {chr(error.character)!a}, which YAML does not allow"
        return SpecError.at(origin, message, f"Remove character {error.position + 1:,}.")
    message = f"is not UTF-8 text: {error.reason} at byte {error.position}"
    return SpecError.at(origin, message, "Save it as UTF-8.")


def _syntax_hint(error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark
    lines = (mark.buffer or "").split("\n")[max(mark.line - 1, 0) : mark.line + 1] if mark else []
    for text, hint in _SYNTAX_HINTS.items():
        if any(text in line for line in lines):
            return hint
    return "Check the indentation, and quote text that contains `: ` or brackets."


@dataclass
class _Reader:
    layer: Layer
    numbered: bool
    values_read: int = 0
    text_read: int = 0

    def read(self, node: yaml.Node, key: Key) -> Any:
        self.values_read += 1
        if self.values_read > MAX_VALUES or len(key) > MAX_DEPTH:
            raise TooLargeError.at(self._locate(node), _TOO_LARGE, "Check its aliases.")
        if isinstance(node, yaml.MappingNode):
            return self._read_mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self.layer.places[(*key, index)] = self._locate(item)
            return [self.read(item, (*key, index)) for index, item in enumerate(node.value)]
        return None if node.tag == _NULL_TAG and node.value else self._read_text(node)

    def _read_text(self, node: yaml.Node) -> str:
        text: str = node.value
        self.text_read += len(text)
        if self.text_read > MAX_BYTES:
            message = f"has more than {format_size(MAX_BYTES)} of text"
            raise SpecError.at(self._locate(node), message, "Check its aliases.")
        if invalid := _INVALID_CHARACTER.search(text):
            raise SpecError.at(self._locate(node), f"contains the invalid character {invalid[0]!a}")
        return text

    def _read_mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        entries: dict[str, Any] = {}
        for name_node, value_node in node.value:
            place = self._locate(name_node)
            if name_node.tag == _MERGE_TAG:
                merged = self._read_merge(value_node, key) | merged
            elif not isinstance(name_node, yaml.ScalarNode):
                self.layer.problems.append(Problem(place, key, "a key must be a plain word"))
            elif self._read_text(name_node) in entries:
                repeated = (*key, name_node.value)
                message = f"is repeated (first at {self.layer.places[repeated]})"
                self.layer.problems.append(Problem(place, repeated, message, "Keep one of them."))
            else:
                self.layer.places[(*key, name_node.value)] = place
                entries[name_node.value] = self.read(value_node, (*key, name_node.value))
        return merged | entries

    def _read_merge(self, node: yaml.Node, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            # Read one level down, so that a mapping that merges itself reaches the depth limit.
            mapping = self.read(source, (*key, "<<"))
            if isinstance(mapping, dict):
                merged = mapping | merged
            else:
                self.layer.problems.append(Problem(self._locate(source), key, "<< takes a mapping"))
        return merged

    def _locate(self, node: yaml.Node) -> SourceLocation:
        origin = self.layer.origin
        line = node.start_mark.line + 1 if self.numbered else None
        return SourceLocation(origin.source, line, origin.directory)
