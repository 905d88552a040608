"""Work out what a shell script would run when given a file and no options, without running it.

Assignments and functions are followed, and so is each `if` or `case` that compares strings. Loops
and file tests depend on the caller, so they are skipped. The environment is taken to be empty.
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
"""Placeholders for the output of a command, and for the caller's arguments."""
MAX_DEPTH, MAX_STEPS = 100, 200_000
_SPECIAL_VARIABLES = {"@": ARGUMENTS, "*": ARGUMENTS, "#": "1", "0": UNKNOWN, "1": ARGUMENTS}
_EXPANSION = re.compile(r"\$\{?(\w+|[@*#])(?:\[[@*]\])?(?:(:?[-=+])(.*))?\}?", re.DOTALL)
_LITERALS = ("word", "number", "string_content", "extglob_pattern", "test_operator", "regex")
# Any program that the script looks for is assumed to exist.
_ASSUMED_RESULTS = {"true": True, "false": False, "command": True, "which": True}
_SEQUENCES = ("program", "compound_statement", "declaration_command", "variable_assignments")


class Script:
    def __init__(self, text: str) -> None:
        self.variables: dict[str, TrackedText] = {}
        self.commands: list[list[Fragment]] = []
        self._parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
        self._functions: dict[str, Node] = {}
        self._running: set[str] = set()
        self._first_line, self._depth, self._steps = 1, 0, 0
        self._budget, self._has_exited = ExpansionBudget(), False
        self._run(self._parser.parse(text.encode()).root_node)

    @contextmanager
    def _descend(self, node: Node) -> Iterator[None]:
        self._steps += 1
        if self._depth >= MAX_DEPTH or self._steps > MAX_STEPS:
            raise FormatError("the script nests too deeply or runs too long", node.start_byte)
        self._depth += 1
        yield
        self._depth -= 1

    def _run(self, node: Node) -> bool | None:
        """Simulate a statement. Return whether it succeeds, or None if that is unknown."""
        with self._descend(node):
            return None if self._has_exited else self._run_statement(node)

    def _run_statement(self, node: Node) -> bool | None:
        children = node.named_children
        if node.type in (*_SEQUENCES, "ERROR"):
            for child in children:
                self._run(child)
        elif node.type == "redirected_statement":
            return self._run(children[0])
        elif node.type == "variable_assignment":
            self._assign(node)
        elif node.type == "if_statement":
            self._run_if(node)
        elif node.type == "case_statement":
            self._run_case(node)
        elif node.type == "function_definition":
            self._functions[_source(children[0])] = children[-1]
        elif node.type == "list":
            first, continues_on = self._run(children[0]), node.children[1].type == "&&"
            return self._run(children[-1]) if first is continues_on else first
        elif node.type == "negated_command":
            return None if (result := self._run(children[0])) is None else not result
        elif node.type == "test_command":
            return _evaluate_test([text_of(self._expand(part)) for part in _operands(node)][1:-1])
        elif node.type == "command":
            return self._run_command(node)
        return None

    def _assign(self, node: Node) -> None:
        name, operator, *operands = node.children
        key = _source(name).partition("[")[0]
        fragments = (fragment for operand in operands for fragment in self._expand(operand))
        value = [fragment._replace(variable=fragment.variable or key) for fragment in fragments]
        is_append = operator.type == "+=" or name.type == "subscript"
        previous = self.variables.get(key, []) if is_append else []
        self.variables[key] = self._budget.charge(previous) + value

    def _run_if(self, node: Node) -> None:
        later = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        for clause in (node, *later):
            kinds = [child.type for child in clause.children]
            split = kinds.index("then") if "then" in kinds else 0
            tests = [self._run(child) for child in clause.children[:split] if child.is_named]
            if tests and tests[-1] is None:
                return
            if not tests or tests[-1]:
                for child in clause.children[split:]:
                    self._run(child)
                return

    def _run_case(self, node: Node) -> None:
        subject = text_of(self._expand(node.named_children[0]))
        if UNKNOWN in subject:
            return
        for item in node.named_children[1:]:
            patterns = item.children_by_field_name("value")
            if any(fnmatchcase(subject, text_of(self._expand(pattern))) for pattern in patterns):
                for child in item.named_children[len(patterns) :]:
                    self._run(child)
                return

    def _run_command(self, node: Node) -> bool | None:
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        values = [self._expand(part) for part in parts]
        if not (texts := list(map(text_of, values))):
            return None
        if texts[0] == "test":
            return _evaluate_test(texts[1:])
        if texts[0] == "eval" and not any(ARGUMENTS in text for text in texts):
            outer, self._first_line = self._first_line, self._line(node)
            self._run(self._parser.parse(" ".join(texts[1:]).encode()).root_node)
            self._first_line = outer
            return None
        # A function is followed only if it gets no arguments, or just the script's.
        if texts[0] in self._functions and texts[1:] in ([], [ARGUMENTS]):
            return self._call(texts[0])
        self.commands.append([word for value in values for word in words_of(value)])
        if texts[0] == "exec" and ARGUMENTS in texts:
            self._has_exited = True
        return _ASSUMED_RESULTS.get(texts[0])

    def _call(self, name: str) -> bool | None:
        """Run a function. Recursive calls are skipped like loops, since they walk the arguments."""
        if name in self._running:
            return None
        self._running.add(name)
        result = self._run(self._functions[name])
        self._running.remove(name)
        return result

    def _expand(self, node: Node) -> TrackedText:
        with self._descend(node):
            self._budget.spend(node.end_byte - node.start_byte)
            return self._budget.charge(self._expand_fragments(node))

    def _expand_fragments(self, node: Node) -> TrackedText:
        source, line = _source(node), self._line(node)
        if node.type in ("simple_expansion", "expansion"):
            return self._expand_variable(node, source.strip(), line)
        if node.type == "raw_string":
            return [Fragment(source[1:-1], line)]
        if node.type in _LITERALS or not node.is_named:
            return [Fragment(re.sub(r"(?s)\\\n|\\(.)", r"\1", source), line)]
        if node.type not in ("string", "concatenation", "array", "command_name"):
            return [Fragment(UNKNOWN, line)]
        value: TrackedText = []
        end = node.start_byte + 1 if node.type == "string" else node.start_byte
        for child in node.named_children:
            # The parser omits some whitespace from a string's children, and includes the rest.
            if child.start_byte > end or _source(child)[:1].isspace():
                value.append(Fragment(" ", line))
            value += self._expand(child)
            end = child.end_byte
        if node.type == "array" or (node.type == "string" and source[:-1][-1:].isspace()):
            value.append(Fragment(" ", line))
        return value

    def _expand_variable(self, node: Node, source: str, line: int) -> TrackedText:
        if not (match := _EXPANSION.fullmatch(source)):
            return [Fragment(UNKNOWN, line)]
        name, operator = match[1], (match[2] or "")[-1:]
        special = _SPECIAL_VARIABLES.get(name)
        value = [Fragment(special, line)] if special else self.variables.get(name, [])
        # ${x+word} uses the word if x has a value; ${x-word} and ${x=word} use it if x has none.
        if operator and bool(text_of(self._budget.charge(value))) == (operator == "+"):
            value = self._expand(node.named_children[-1]) if match[3] != "}" else []
            if operator == "=":
                self.variables[name] = value
        return value

    def _line(self, node: Node) -> int:
        return self._first_line + node.start_point[0]


def _source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _operands(node: Node) -> Iterator[Node]:
    """Flatten a test in source order, since the parser gives its operators no precedence."""
    stack = node.children[::-1]
    while stack:
        if (child := stack.pop()).type.endswith("ary_expression"):
            stack += child.children[::-1]
        else:
            yield child


def _evaluate_test(words: list[str]) -> bool | None:
    if len(words) > MAX_DEPTH:
        return None
    for operators, decisive in ((("-o", "||"), True), (("-a", "&&"), False)):
        if split := next((n for n, word in enumerate(words) if n and word in operators), None):
            sides = {_evaluate_test(words[:split]), _evaluate_test(words[split + 1 :])}
            if decisive in sides:
                return decisive
            return None if None in sides else not decisive
    if any(UNKNOWN in word for word in words):
        return None
    match words:
        case [left, "=" | "==" | "-eq" | "!=" | "-ne" as operator, right]:
            return (left == right) == (operator not in ("!=", "-ne"))
        case ["!", *rest]:
            return None if (result := _evaluate_test(rest)) is None else not result
        case ["-z" | "-n" as operator, word]:
            return bool(word) == (operator == "-n")
        case [word]:
            return bool(word)
    return None
