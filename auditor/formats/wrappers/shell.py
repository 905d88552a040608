"""What a shell script would run when it is given a file and no options. Nothing is run.

Assignments and functions are followed, and so is each `if` or `case` that compares strings. Loops
and tests of files depend on the caller, so they are left out. The environment is empty.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

from auditor.formats.region import FormatError
from auditor.formats.wrappers.words import ExpansionBudget, Fragment, TrackedText, text_of, words_of

UNKNOWN, ARGUMENTS = "\N{OBJECT REPLACEMENT CHARACTER}", "\N{REPLACEMENT CHARACTER}"
"""Stand for the output of a command, and for the caller's arguments."""
DEEPEST, MAX_STEPS = 100, 200_000
_SPECIAL = {"@": ARGUMENTS, "*": ARGUMENTS, "#": "1", "0": UNKNOWN, "1": ARGUMENTS}
_EXPANSION = re.compile(r"\$\{?(\w+|[@*#])(?:\[[@*]\])?(?:(:?[-=+])(.*))?\}?", re.DOTALL)
_LITERALS = ("word", "number", "string_content", "extglob_pattern", "test_operator", "regex")
# A program that it looks for is taken to be there.
_OUTCOMES = {"true": True, "false": False, "command": True, "which": True}
_SEQUENCES = ("program", "compound_statement", "declaration_command", "variable_assignments")


class Script:
    def __init__(self, text: str) -> None:
        self.variables: dict[str, TrackedText] = {}
        self.commands: list[list[Fragment]] = []
        self._parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
        self._functions: dict[str, Node] = {}
        self._running: set[str] = set()
        self._first_line, self._depth, self._steps = 1, 0, 0
        self._allowance, self._has_ended = ExpansionBudget(), False
        self._run(self._parser.parse(text.encode()).root_node)

    @contextmanager
    def _within(self, node: Node) -> Iterator[None]:
        self._steps += 1
        if self._depth >= DEEPEST or self._steps > MAX_STEPS:
            raise FormatError("the script nests too deeply or runs too long", node.start_byte)
        self._depth += 1
        yield
        self._depth -= 1

    def _run(self, node: Node) -> bool | None:
        """Whether it succeeds, if that is known."""
        with self._within(node):
            return None if self._has_ended else self._statement(node)

    def _statement(self, node: Node) -> bool | None:
        children = node.named_children
        if node.type in (*_SEQUENCES, "ERROR"):
            for child in children:
                self._run(child)
        elif node.type == "redirected_statement":
            return self._run(children[0])
        elif node.type == "variable_assignment":
            self._assign(node)
        elif node.type == "if_statement":
            self._branch(node)
        elif node.type == "case_statement":
            self._choose(node)
        elif node.type == "function_definition":
            self._functions[_source(children[0])] = children[-1]
        elif node.type == "list":
            first, is_and = self._run(children[0]), node.children[1].type == "&&"
            return self._run(children[-1]) if first is is_and else first
        elif node.type == "negated_command":
            return None if (result := self._run(children[0])) is None else not result
        elif node.type == "test_command":
            return _test([text_of(self._value(each)) for each in _operands(node)][1:-1])
        elif node.type == "command":
            return self._command(node)
        return None

    def _assign(self, node: Node) -> None:
        name, operator, *given = node.children
        key = _source(name).partition("[")[0]
        value = [
            each._replace(variable=each.variable or key) for n in given for each in self._value(n)
        ]
        is_added = operator.type == "+=" or name.type == "subscript"
        earlier = self.variables.get(key, []) if is_added else []
        self.variables[key] = self._allowance.taken(earlier) + value

    def _branch(self, node: Node) -> None:
        later = [each for each in node.children if each.type in ("elif_clause", "else_clause")]
        for clause in (node, *later):
            kinds = [each.type for each in clause.children]
            split = kinds.index("then") if "then" in kinds else 0
            tests = [self._run(each) for each in clause.children[:split] if each.is_named]
            if tests and tests[-1] is None:
                return
            if not tests or tests[-1]:
                for child in clause.children[split:]:
                    self._run(child)
                return

    def _choose(self, node: Node) -> None:
        subject = text_of(self._value(node.named_children[0]))
        for item in node.named_children[1:] if UNKNOWN not in subject else ():
            patterns = item.children_by_field_name("value")
            if any(fnmatchcase(subject, text_of(self._value(each))) for each in patterns):
                for child in item.named_children[len(patterns) :]:
                    self._run(child)
                return

    def _command(self, node: Node) -> bool | None:
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        values = [self._value(part) for part in parts]
        texts = list(map(text_of, values))
        if texts[:1] == ["test"]:
            return _test(texts[1:])
        if texts[:1] == ["eval"] and not any(ARGUMENTS in text for text in texts):
            outer, self._first_line = self._first_line, self._line(node)
            self._run(self._parser.parse(" ".join(texts[1:]).encode()).root_node)
            self._first_line = outer
            return None
        if not texts:
            return None
        # A function is followed only if its arguments are the script's own.
        if texts[0] in self._functions and texts[1:] in ([], [ARGUMENTS]):
            return self._call(texts[0])
        self.commands.append([word for value in values for word in words_of(value)])
        if texts[0] == "exec" and ARGUMENTS in texts:
            self._has_ended = True
        return _OUTCOMES.get(texts[0])

    def _call(self, name: str) -> bool | None:
        """One that calls itself works through its arguments, as a loop does."""
        if name in self._running:
            return None
        self._running.add(name)
        outcome = self._run(self._functions[name])
        self._running.remove(name)
        return outcome

    def _value(self, node: Node) -> TrackedText:
        with self._within(node):
            self._allowance.spend(node.end_byte - node.start_byte)
            return self._allowance.taken(self._pieces(node))

    def _pieces(self, node: Node) -> TrackedText:
        source, line = _source(node), self._line(node)
        if node.type in ("simple_expansion", "expansion"):
            return self._expansion(node, source.strip(), line)
        if node.type == "raw_string":
            return [Fragment(source[1:-1], line)]
        if node.type in _LITERALS or not node.is_named:
            return [Fragment(re.sub(r"(?s)\\\n|\\(.)", r"\1", source), line)]
        if node.type not in ("string", "concatenation", "array", "command_name"):
            return [Fragment(UNKNOWN, line)]
        value: TrackedText = []
        end = node.start_byte + (node.type == "string")
        for child in node.named_children:
            # The parser leaves some blanks out of a string's parts, and puts others in them.
            if child.start_byte > end or _source(child)[:1].isspace():
                value.append(Fragment(" ", line))
            value += self._value(child)
            end = child.end_byte
        if node.type == "array" or (node.type == "string" and source[:-1][-1:].isspace()):
            value.append(Fragment(" ", line))
        return value

    def _expansion(self, node: Node, source: str, line: int) -> TrackedText:
        if not (match := _EXPANSION.fullmatch(source)):
            return [Fragment(UNKNOWN, line)]
        name, operator = match[1], (match[2] or "")[-1:]
        value = (
            [Fragment(_SPECIAL[name], line)] if name in _SPECIAL else self.variables.get(name, [])
        )
        if operator and bool(text_of(self._allowance.taken(value))) == (operator == "+"):
            value = self._value(node.named_children[-1]) if match[3] != "}" else []
            if operator == "=":
                self.variables[name] = value
        return value

    def _line(self, node: Node) -> int:
        return self._first_line + node.start_point[0]


def _source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _operands(node: Node) -> Iterator[Node]:
    """In the order written, since the parser gives `test`'s operators no precedence."""
    waiting = node.children[::-1]
    while waiting:
        if (child := waiting.pop()).type.endswith("ary_expression"):
            waiting += child.children[::-1]
        else:
            yield child


def _test(words: list[str]) -> bool | None:
    if len(words) > DEEPEST:
        return None
    for joints, decisive in ((("-o", "||"), True), (("-a", "&&"), False)):
        at = next((n for n, word in enumerate(words) if n and word in joints), None)
        if at is not None:
            sides = {_test(words[:at]), _test(words[at + 1 :])}
            return decisive if decisive in sides else None if None in sides else not decisive
    if any(UNKNOWN in word for word in words):
        return None
    match words:
        case [left, "=" | "==" | "-eq" | "!=" | "-ne" as operator, right]:
            return (left == right) == (operator not in ("!=", "-ne"))
        case ["!", *rest]:
            return None if (result := _test(rest)) is None else not result
        case ["-z" | "-n" as operator, word]:
            return bool(word) == (operator == "-n")
        case [word]:
            return bool(word)
    return None
