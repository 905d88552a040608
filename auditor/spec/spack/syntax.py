"""Parse spec strings, in the syntax of Spack 0.x or 1.x."""

import re
from collections.abc import Iterator, Sequence

from auditor.core.model.spack import ARCHITECTURE, FLAGS, SpackError, SpecNode, parse_option_value

COMPILERS = {
    *("gcc", "clang", "llvm", "apple-clang", "aocc", "arm", "acfl", "cce", "fj", "nag", "nvhpc"),
    *("pgi", "intel", "oneapi", "dpcpp", "intel-oneapi-compilers", "rocmcc", "llvm-amdgpu", "xl"),
    *("intel-oneapi-compilers-classic", "xl_r", "msvc"),
}
_WORD = r"\w[\w.-]*"
_BOUND = rf"(?:{_WORD}(?<![.-]))"
_RANGE = rf"(?:{_BOUND}?:(?:{_BOUND}(?![\w.-]*=))?|=?{_BOUND})"
# Surrogates stand for the bytes of an argument that are not UTF-8.
_QUOTED = r""""[^"\ud800-\udfff]*"|'[^'\ud800-\udfff]*'"""
_TOKEN = re.compile(
    r"\s*(?:"
    rf"(?P<sigil>\^|%%?)(?:\[(?P<edge>[^]]*)\])?\s*(?:[\w,-]+=)?(?P<dependency>{_WORD})"
    rf"|@\s*(?P<version>git\.\w[\w./-]*(?:={_BOUND})?|[0-9a-f]{{40}}={_BOUND}"
    rf"|{_RANGE}(?:\s*,\s*{_RANGE})*)"
    rf"|(?P<sign>\+\+?|~~?|--?)\s*(?P<switch>{_WORD})"
    rf"|(?P<key>{_WORD}):?(?P<equals>==?)(?P<value>{_QUOTED}|[\w+*.,:=%^~/\\-]+)"
    rf"|(?P<name>{_WORD})"
    r"|\^?/(?P<hash>\w+)"
    r")",
    re.ASCII,
)
_ALIASES = {"operating_system": "os", "architecture": "arch"}


def parse_specs(text: str) -> list[SpecNode]:
    """Parse any number of specs. Each package name without `^` or `%` starts a new spec."""
    roots: list[SpecNode] = []
    # `package` receives compilers, `current` receives options, and `versioned` receives versions.
    package = current = versioned = SpecNode()
    for token in _tokens(text):
        if token["name"] or not roots:
            roots.append(package := _named_node(token["name"] or ""))
            current = versioned = package
        if token["sigil"]:
            added = _named_node(token["dependency"])
            is_compiler = token["sigil"] != "^" and added.name in COMPILERS
            siblings = package.compilers if is_compiler else roots[-1].dependencies
            versioned = siblings.setdefault(added.name, added)
            # Options after %gcc@9 apply to the package, as before Spack 1.0 and as users expect.
            current = package if is_compiler else versioned
            package = versioned if token["sigil"] == "^" else package
            if "when=" in (token["edge"] or ""):
                roots[-1].ignored.append(f"the condition in {token[0].strip()}")
        elif token["version"]:
            constraint = SpecNode(versions=[token["version"].replace(" ", "")])
            (current if versioned.versions else versioned).constrain(constraint)
        elif token["hash"]:
            current.hash = token["hash"]
        elif not token["name"]:
            _set_option(current, token)
    return roots


def parse_spec(text: str) -> SpecNode:
    first, *others = parse_specs(text) or [SpecNode()]
    if others:
        raise SpackError(f"{text!r} names {first.name or 'a constraint'} and also {others[0].name}")
    return first


def join_specs(arguments: Sequence[str]) -> str:
    """Join shell arguments, and restore the quotes in cflags="-O3 -g", as Spack does."""
    flags = re.compile(rf"\A((?:{'|'.join(FLAGS)})==?)([^'\"]*)\Z")
    return " ".join(flags.sub(r"\1'\2'", argument) for argument in arguments)


def _tokens(text: str) -> Iterator[re.Match[str]]:
    text, position = " ".join(text.split()), 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            raise SpackError(f"cannot parse the spec at {text[position:].strip()[:40]!r}")
        yield token
        position = token.end()


def _named_node(text: str) -> SpecNode:
    namespace, _, name = text.rpartition(".")
    return SpecNode(name, namespace or None)


def _set_option(node: SpecNode, token: re.Match[str]) -> None:
    option = token["switch"] or _ALIASES.get(token["key"], token["key"])
    if len(token["sign"] or token["equals"]) == 2:
        node.propagated.add(option)
    if token["switch"]:
        node.set(option, token["sign"][0] == "+")
        return
    text = token["value"][1:-1] if token["value"][0] in "'\"" else token["value"]
    if option != "arch":
        node.set(option, parse_option_value(option, text))
        return
    for part, word in zip(reversed(ARCHITECTURE), reversed(text.split("-", 2)), strict=False):
        if word != "None":
            node.set(part, (word,))
