"""Keep the credentials in a URL out of everything that is saved or printed.

A token in a path looks like any other name, so a part of a URL is shown only if it is known to
be harmless, and all the rest counts as a credential.
"""

import re
from collections.abc import Callable, Iterable
from urllib.parse import unquote

MASK = "***"
VARIABLE = re.compile(r"\$\{(\w+)\}")
_URL_IN_TEXT = re.compile(r"https?://[^\s\"<>]*[^\s\"<>'.,:;)\]]", re.IGNORECASE)
_PARTS = re.compile(r"(\w+://)(?:([^/]*)@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?(?:#.*)?", re.DOTALL)
_ORDINARY_WORD = re.compile(
    r"[a-z]{0,14}(\d{1,4}[a-z]{0,2})?|([A-Z][a-z]{2,12}){1,2}[A-Z]{0,4}\d{0,2}|[A-Z]{1,7}\d{0,2}"
    r"|v?\d{1,8}((a|b|rc)\d{1,2}|T\d{6}Z)?"
)
_SAYS_SECRET = re.compile(r"token|secret|passw|apikey|^(glpat|gldt|gh[pousr])[-_]", re.IGNORECASE)
_BEFORE_A_TOKEN = re.compile(r"[st]|(\w+[-_])?(tokens?|keys?|auth|secrets?)", re.IGNORECASE)
_BEFORE_A_COMMIT = ("archive", "blob", "commit", "raw", "tree")
_FILE_NAME = re.compile(r"[^;=]*\.(tar(\.\w+)?|t\wz\d?|zip|deb|dsc)")
_HARMLESS_PARAMETER = re.compile(
    r"(archive|branch|dl|download|file|filename|format|inline|path|raw|ref|ref_type|sha|tag|version)"
    r"=[\w./%+-]*|download|raw"
)
_SHORTEST_TO_SEARCH_FOR = 4

Hide = Callable[[str, str], str]
"""Takes a credential's label and value, and returns what stands in for it."""


def split_credentials(url: str, prefix: str) -> tuple[str, dict[str, str]]:
    """The URL with `${PREFIX_LABEL}` for each credential and no login; and their values."""
    values: dict[str, str] = {}

    def as_variable(label: str, value: str) -> str:
        stem = name = f"{prefix}_{re.sub('[^A-Z0-9]+', '_', label.upper())}"
        number = 1
        while name in values or f"${{{name}}}" in url:
            name = f"{stem}_{(number := number + 1)}"
        values[name] = value
        return f"${{{name}}}"

    return _rewritten(url, as_variable), values


def masked(text: str) -> str:
    """With a mask in place of the credentials of every URL in it."""
    return _URL_IN_TEXT.sub(lambda url: _rewritten(url[0], lambda *_: MASK), text)


def credentials_in(url: str) -> list[str]:
    return list(split_credentials(url, "")[1].values()) if _URL_IN_TEXT.match(url) else []


def without_values(text: str, credentials: Iterable[str]) -> str:
    """For what another program says, which may quote a credential apart from its URL."""
    forms = {form for each in credentials for form in (each, unquote(each))}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, MASK) if len(form) >= _SHORTEST_TO_SEARCH_FOR else text
    return text


def _rewritten(url: str, hide: Hide) -> str:
    if not (parts := _PARTS.fullmatch(url)):
        return url
    scheme, login, host, path, query = parts.groups()
    if login:
        hide("login", login)
    segments = path.split("/")
    shown = [
        segment if _is_ordinary(segment, before) else hide("token", segment)
        for before, segment in zip(["", *segments], segments, strict=False)
    ]
    parameters = [_parameter(each, hide) for each in query.split("&")] if query else []
    return scheme + host + "/".join(shown) + "?" * bool(parameters) + "&".join(parameters)


def _is_hidden(text: str) -> bool:
    return text in ("", MASK) or bool(VARIABLE.fullmatch(text))


def _is_ordinary(segment: str, before: str) -> bool:
    is_commit = before in _BEFORE_A_COMMIT and re.fullmatch("[0-9a-f]{7,40}", segment)
    if _is_hidden(segment) or is_commit or _FILE_NAME.fullmatch(segment):
        return True
    if _BEFORE_A_TOKEN.fullmatch(before) or _SAYS_SECRET.search(segment):
        return False
    return all(map(_ORDINARY_WORD.fullmatch, re.split("[-_./+~]", unquote(segment))))


def _parameter(text: str, hide: Hide) -> str:
    name, equals, value = text.partition("=")
    if _is_hidden(value if equals else text) or _HARMLESS_PARAMETER.fullmatch(text):
        return text
    is_named = value.strip("=") and re.fullmatch(r"[A-Za-z][\w.-]{0,40}", name)
    return f"{name}={hide(name, value)}" if is_named else hide("query", text)
