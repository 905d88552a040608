"""Keep the credentials in a URL out of everything that is saved or printed.

A token in a path looks like any other name, so a part of a URL is shown only if it is known to
be harmless. Every other part is treated as a credential.
"""

import re
from collections.abc import Callable, Iterable
from urllib.parse import unquote

MASK = "***"
VARIABLE_REFERENCE = re.compile(r"\$\{(\w+)\}")
# A URL that was mistaken for a path has only one slash after its scheme.
_SCHEME = r"(?:[a-z][a-z+]*://|(?:https?|ftp):/)"
_URL_IN_TEXT = re.compile(rf"{_SCHEME}[^\s\"<>]*[^\s\"<>'.,:;)\]]", re.IGNORECASE)
_QUERY_IN_TEXT = re.compile(r"(?<=\w\?)[\w.-]+=[^\s\"<>]*[^\s\"<>'.,:;)\]]")
# A password with an unencoded slash looks like a non-numeric port followed by a path.
_LOGIN = r"[^/]*|[^/:]*:\d*[^/\d].*"
_URL_PARTS = re.compile(
    rf"([\w+]+://?)(?:({_LOGIN})@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?(?:#.*)?", re.DOTALL
)
_ORDINARY_WORD = re.compile(
    r"[a-z]{0,14}(\d{1,4}[a-z]{0,2})?|([A-Z][a-z]{2,12}){1,2}[A-Z]{0,4}\d{0,2}|[A-Z]{1,7}\d{0,2}"
    r"|v?\d{1,8}((a|b|rc)\d{1,2}|T\d{6}Z)?|g?[0-9a-f]{7,10}"
)
_UNPRONOUNCEABLE = re.compile("(?=[a-z]{11}).*[b-df-hj-np-tv-xz]{5}")
_SECRET_MARKER = re.compile(r"token|secret|passw|apikey|^(glpat|gldt|gh[pousr])[-_]", re.IGNORECASE)
_BEFORE_A_TOKEN = re.compile(r"[st]|(\w+[-_])?(tokens?|keys?|auth|secrets?)", re.IGNORECASE)
_BEFORE_A_COMMIT = ("archive", "blob", "commit", "raw", "tree")
_COMMIT = re.compile("[0-9a-f]{7,12}|[0-9a-f]{40}")
_SHA256 = re.compile("[0-9a-f]{64}")
_FILE_NAME = re.compile(r"([^;=]*?)(\.(?:tar(?:\.\w+)?|t\wz\d?|zip|deb|dsc))")
_HARMLESS_PARAMETER = re.compile(
    r"(archive|branch|dl|download|file|filename|format|inline|path|raw|ref|ref_type|sha|tag|version)"
    r"=([\w./%+-]*)|download|raw"
)
_MIN_MASKED_LENGTH, _MIN_TOKEN_LENGTH = 4, 12
CredentialHider = Callable[[str, str], str]
"""A function that takes a credential's label and value, and returns its replacement."""


def split_credentials(url: str, prefix: str) -> tuple[str, dict[str, str]]:
    """Return the URL with no login and `${PREFIX_LABEL}` for each token, and the removed values."""
    values: dict[str, str] = {}

    def as_variable(label: str, value: str) -> str:
        stem = name = f"{prefix}_{re.sub('[^A-Z0-9]+', '_', label.upper())}"
        number = 1
        while name in values or f"${{{name}}}" in url:
            name = f"{stem}_{(number := number + 1)}"
        values[name] = value
        return f"${{{name}}}"

    return _hide_in_url(url, as_variable), values


def mask_credentials(text: str) -> str:
    """Mask the credentials of every URL in the text."""
    text = _URL_IN_TEXT.sub(lambda url: _hide_in_url(url[0], lambda *_: MASK), text)
    return _QUERY_IN_TEXT.sub(lambda query: _hide_in_query(query[0], lambda *_: MASK), text)


def credentials_in(url: str) -> list[str]:
    return list(split_credentials(url, "")[1].values()) if _URL_IN_TEXT.match(url) else []


def mask_values(text: str, credentials: Iterable[str]) -> str:
    """Mask known credentials in another program's output, which may quote them without the URL."""
    forms = {form for secret in credentials for form in (secret, unquote(secret))}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, MASK) if len(form) >= _MIN_MASKED_LENGTH else text
    return text


def _hide_in_url(url: str, hide: CredentialHider) -> str:
    if not (parts := _URL_PARTS.fullmatch(url)):
        return url
    scheme, login, host, path, query = parts.groups()
    if scheme == "unix://" and not (login or query):
        # A socket's path is a local file name, which the user needs to see.
        return url
    if login:
        hide("login", login)
    segments = path.split("/")
    shown = [
        _hide_in_segment(segment, previous, hide)
        for previous, segment in zip(["", *segments], segments, strict=False)
    ]
    return scheme + host + "/".join(shown) + (f"?{_hide_in_query(query, hide)}" if query else "")


def _is_hidden(text: str) -> bool:
    return text in ("", MASK) or bool(VARIABLE_REFERENCE.fullmatch(text))


def _hide_in_segment(text: str, previous: str, hide: CredentialHider) -> str:
    if file_name := _FILE_NAME.fullmatch(text):
        stem, suffix = file_name.groups()
        is_shown = _is_hidden(stem) or not any(map(_may_be_a_token, _split_words(stem)))
        return text if is_shown else hide("token", stem) + suffix
    if _is_hidden(text) or (previous in _BEFORE_A_COMMIT and _COMMIT.fullmatch(text)):
        return text
    is_shown = _is_ordinary(text) and not _BEFORE_A_TOKEN.fullmatch(previous)
    return text if is_shown else hide("token", text)


def _split_words(text: str) -> list[str]:
    return re.split("[-_./+~]", unquote(text))


def _is_ordinary(text: str) -> bool:
    is_suspect = _SECRET_MARKER.search(text) or any(map(_UNPRONOUNCEABLE.match, _split_words(text)))
    return not is_suspect and all(map(_ORDINARY_WORD.fullmatch, _split_words(text)))


def _may_be_a_token(word: str) -> bool:
    # Mirrors name a file by its sha256.
    is_hash = _COMMIT.fullmatch(word) or _SHA256.fullmatch(word)
    return len(word) >= _MIN_TOKEN_LENGTH and not is_hash and not _is_ordinary(word)


def _hide_in_query(text: str, hide: CredentialHider) -> str:
    return "&".join(_hide_in_parameter(parameter, hide) for parameter in text.split("&"))


def _hide_in_parameter(text: str, hide: CredentialHider) -> str:
    name, equals, value = text.partition("=")
    has_token = any(map(_may_be_a_token, _split_words(value)))
    is_harmless = _HARMLESS_PARAMETER.fullmatch(text) and not has_token
    if is_harmless or _is_hidden(value if equals else text):
        return text
    is_random = any(map(_is_random, _split_words(name)))
    is_named = re.fullmatch(r"[A-Za-z][\w.-]{0,40}", name) and not is_random
    return f"{name}={hide(name, value)}" if is_named and value.strip("=") else hide("query", text)


def _is_random(word: str) -> bool:
    """Check a word of a parameter name, which may be long (AWSAccessKeyId) but has no digits."""
    return _may_be_a_token(word) and not word.isalpha()


def variable_prefix(project: str) -> str:
    return f"MPIAUDIT_{project.upper()}"
