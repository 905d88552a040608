"""Download a pinned source, with the user's credentials, from a mirror or from upstream."""

import http.client
import os
import re
import ssl
import urllib.error
import urllib.request
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPResponse
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from auditor.build.log import BuildLog, PhaseError
from auditor.build.mirrors import Mirrors, source_paths
from auditor.build.toolchains import apt
from auditor.core.credentials import (
    VARIABLE_REFERENCE,
    credentials_in,
    mask_credentials,
    mask_values,
)
from auditor.core.errors import BuildError
from auditor.core.files import file_digest
from auditor.spec.catalogue import SourcePin

_STALL_SECONDS = 60
_SECONDS_TO_ANSWER = 10
_FAILURES = (
    urllib.error.URLError,
    http.client.HTTPException,
    ConnectionError,
    TimeoutError,
    ssl.SSLError,
    # What urllib raises for a malformed host or port, whether given or redirected to.
    ValueError,
    OverflowError,
)


class MissingCredentialError(ValueError):
    pass


@dataclass(frozen=True)
class UrlCredentials:
    """A variable comes from the variant, else the environment, else the host's netrc entry."""

    prefix: str = ""
    given: Mapping[str, str] = field(default_factory=dict, repr=False)

    def values(self, url: str) -> dict[str, str]:
        names = [
            *VARIABLE_REFERENCE.findall(url),
            *([f"{self.prefix}_LOGIN"] if self.prefix else []),
        ]
        found = {name: self.given.get(name) or os.environ.get(name, "") for name in names}
        missing = [name for name in VARIABLE_REFERENCE.findall(url) if not found[name]]
        if len(missing) == 1 and (login := _netrc_login(url)):
            found[missing[0]] = quote(login[1], safe="")
        return {name: value for name, value in found.items() if value}

    def missing(self, url: str) -> list[str]:
        return sorted(set(VARIABLE_REFERENCE.findall(url)) - self.values(url).keys())

    def open(self, url: str, timeout: float) -> HTTPResponse:
        values = self.values(url)
        address, _, query = url.partition("?")
        if not values.keys() >= set(VARIABLE_REFERENCE.findall(address)):
            raise MissingCredentialError("a part of its path is not known")
        # A parameter that was hidden need not be a credential, so it is tried without.
        known = [
            each
            for each in query.split("&")
            if values.keys() >= set(VARIABLE_REFERENCE.findall(each))
        ]
        template = "?".join(filter(None, [address, "&".join(known)]))
        filled = VARIABLE_REFERENCE.sub(lambda variable: values[variable[1]], template)
        opener = urllib.request.build_opener(_Login(filled, values.get(f"{self.prefix}_LOGIN")))
        response: HTTPResponse = opener.open(filled, timeout=timeout)
        return response


class _Login(urllib.request.BaseHandler):
    """Decided for each request, so that a redirect carries no login to another server."""

    def __init__(self, url: str, login: str | None) -> None:
        self._server, self._login = urlsplit(url)[:2], login

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        login = _netrc_login(request.full_url)
        if self._login and urlsplit(request.full_url)[:2] == self._server:
            user, _, password = self._login.partition(":")
            login = unquote(user), unquote(password)
        if login:
            encoded = b64encode(":".join(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {encoded}")
        return request

    https_request = http_request


def _netrc_login(url: str) -> tuple[str, str] | None:
    # Imported late: it takes a tenth of a second, and most commands download nothing.
    from requests.utils import get_netrc_auth

    return get_netrc_auth(url) if re.match("https?://", url) else None


NO_CREDENTIALS = UrlCredentials()


class _NotObtainedError(BuildError):
    pass


def download(
    entry: SourcePin,
    origin: str,
    archive: Path,
    log: BuildLog,
    mirrors: Mirrors,
    access: UrlCredentials,
) -> None:
    name = entry.debian.file if entry.debian else urlsplit(str(entry.url)).path.rpartition("/")[2]
    misses = []
    for path in source_paths(name, entry.sha256) if mirrors.sources else ():
        shown = f"{mirrors.sources_shown}/{path}"
        try:
            _fetch(f"{mirrors.sources}/{path}", shown, archive, log, NO_CREDENTIALS)
            _check(archive, shown, entry)
        except _NotObtainedError as miss:
            misses.append(mask_values(str(miss), mirrors.credentials))
        else:
            log.progress.note(f"took {shown}")
            return
    if misses:
        log.progress.note(f"the source mirror has no {name} with the right checksum")
    log.progress.note(f"downloading {origin}")
    try:
        if entry.debian:
            apt.download_source(entry.debian, archive.parent, log, mirrors).rename(archive)
        else:
            _fetch(str(entry.url), origin, archive, log, access)
        _check(archive, origin, entry)
    except _NotObtainedError as miss:
        advice = [f"Fetch {name} elsewhere, and name its directory with --source-mirror."]
        if unset := access.missing(entry.url or ""):
            advice.insert(0, f"Set {' and '.join(unset)}, or add the host to ~/.netrc.")
        reason = "\n".join([str(miss), *misses, *advice])
        raise PhaseError(log.phase, reason, miss.transient) from None


def _check(archive: Path, origin: str, entry: SourcePin) -> None:
    if (digest := file_digest(archive)) != entry.sha256:
        sums = f"\n    expected {entry.sha256}\n    found    {digest}"
        # A server that states no length can be cut off unnoticed.
        sums += f"\n    in the {archive.stat().st_size:,} bytes that came"
        raise _NotObtainedError(f"{origin} has the wrong checksum{sums}")


def _fetch(url: str, shown: str, archive: Path, log: BuildLog, access: UrlCredentials) -> None:
    with archive.open("wb") as file:
        try:
            with access.open(url, _STALL_SECONDS) as response:
                while chunk := response.read1(1 << 20):
                    log.check_deadline()
                    file.write(chunk)
                if left := getattr(response, "length", None):
                    raise http.client.HTTPException(f"cut short by {left:,} bytes")
        except _FAILURES as error:
            reason = mask_values(_explain(error), access.values(url).values())
            raise _NotObtainedError(f"cannot download {shown}: {reason}", "download") from None


def check_url(url: str, *, any_answer: bool = False) -> str | None:
    """Why it cannot be had, or None if it can."""
    try:
        NO_CREDENTIALS.open(url, _SECONDS_TO_ANSWER).close()
    except _FAILURES as error:
        is_directory = isinstance(getattr(error, "reason", None), IsADirectoryError)
        if not (any_answer and (is_directory or isinstance(error, urllib.error.HTTPError))):
            return mask_values(_explain(error), credentials_in(url))
    return None


def _explain(error: Exception) -> str:
    if isinstance(error, http.client.IncompleteRead):
        return "cut short"
    if isinstance(error, http.client.InvalidURL):
        return "the URL, or one that it redirects to, is malformed"
    return mask_credentials(str(getattr(getattr(error, "reason", None), "strerror", None) or error))
