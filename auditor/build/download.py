"""Download a pinned source, with the user's credentials, from a mirror or from upstream."""

import http.client
import os
import re
import shutil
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

_STALL_TIMEOUT = 60
_CHECK_TIMEOUT = 10
_NETWORK_ERRORS = (
    urllib.error.URLError,
    http.client.HTTPException,
    ConnectionError,
    TimeoutError,
    ssl.SSLError,
    # urllib raises these for a malformed host or port, also after a redirect.
    ValueError,
    OverflowError,
)


class DownloadError(BuildError):
    pass


@dataclass(frozen=True)
class UrlCredentials:
    """Fills in a URL's variables from the variant, then the environment, then netrc."""

    prefix: str = ""
    from_variant: Mapping[str, str] = field(default_factory=dict, repr=False)

    def values(self, url: str) -> dict[str, str]:
        in_url = VARIABLE_REFERENCE.findall(url)
        names = [*in_url, f"{self.prefix}_LOGIN"] if self.prefix else in_url
        values = {name: self.from_variant.get(name) or os.environ.get(name, "") for name in names}
        missing = [name for name in in_url if not values[name]]
        if len(missing) == 1 and (login := _netrc_login(url)):
            values[missing[0]] = quote(login[1], safe="")
        return {name: value for name, value in values.items() if value}

    def missing(self, url: str) -> list[str]:
        return sorted(set(VARIABLE_REFERENCE.findall(url)) - self.values(url).keys())

    def open(self, url: str, timeout: float) -> HTTPResponse:
        values = self.values(url)
        address, _, query = url.partition("?")
        if not values.keys() >= set(VARIABLE_REFERENCE.findall(address)):
            raise ValueError("a variable in its path is not set")
        # A masked parameter may not be a credential, so leave it out if its value is unknown.
        known = [p for p in query.split("&") if values.keys() >= set(VARIABLE_REFERENCE.findall(p))]
        template = "?".join(filter(None, [address, "&".join(known)]))
        filled = VARIABLE_REFERENCE.sub(lambda variable: values[variable[1]], template)
        login = values.get(f"{self.prefix}_LOGIN")
        opener = urllib.request.build_opener(_LoginHandler(filled, login))
        response: HTTPResponse = opener.open(filled, timeout=timeout)
        return response


class _LoginHandler(urllib.request.BaseHandler):
    """Chooses the login per request, so that a redirect never sends it to another server."""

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


def file_name(pin: SourcePin) -> str:
    return pin.debian.file if pin.debian else urlsplit(str(pin.url)).path.rpartition("/")[2]


def download_from_mirror(pin: SourcePin, archive: Path, log: BuildLog, mirrors: Mirrors) -> None:
    paths = source_paths(file_name(pin), pin.sha256)
    urls = {f"{mirrors.sources}/{path}": f"{mirrors.masked_sources}/{path}" for path in paths}
    try:
        _download_any(urls, pin, archive, log, mirrors)
    except DownloadError:
        log.progress.note(f"the source mirror has no {file_name(pin)} with the right checksum")
        raise


def download(
    pin: SourcePin, archive: Path, log: BuildLog, mirrors: Mirrors, auth: UrlCredentials
) -> None:
    log.progress.note(f"downloading {pin.origin}")
    if not pin.debian:
        _fetch(str(pin.url), pin.origin, archive, log, auth)
    else:
        try:
            urls = {url: mask_credentials(url) for url in apt.source_urls(pin.debian, mirrors)}
            return _download_any(urls, pin, archive, log, mirrors)
        except DownloadError:
            # Only mmdebstrap knows Debian's own mirror, and apt's proxies.
            if mirrors.url_for(pin.debian.suite) or not shutil.which("mmdebstrap"):
                raise
        try:
            apt.download_source(pin.debian, archive.parent, log).rename(archive)
        except PhaseError as error:
            log.check_deadline()
            reason = f"cannot download {pin.origin}: {error.reason}"
            raise DownloadError(reason, error.transient or "download") from None
    return _verify_checksum(archive, pin.origin, pin)


def _download_any(
    masked_urls: Mapping[str, str], pin: SourcePin, archive: Path, log: BuildLog, mirrors: Mirrors
) -> None:
    errors = []
    for url, masked_url in masked_urls.items():
        try:
            _fetch(url, masked_url, archive, log, NO_CREDENTIALS)
            _verify_checksum(archive, masked_url, pin)
        except DownloadError as error:
            errors.append(mask_values(str(error), mirrors.credentials))
        else:
            log.progress.note(f"downloaded {masked_url}")
            return
    no_mirror = f"cannot download {pin.origin}: pass --debian-mirror, or install mmdebstrap"
    raise DownloadError("\n".join(errors) or no_mirror, "download")


def _verify_checksum(archive: Path, origin: str, pin: SourcePin) -> None:
    if (digest := file_digest(archive)) != pin.sha256:
        details = f"\n    expected {pin.sha256}\n    found    {digest}"
        # Show the size, because truncation goes unnoticed if the server sends no length.
        details += f"\n    in the {archive.stat().st_size:,} bytes received"
        raise DownloadError(f"{origin} has the wrong checksum{details}")


def _fetch(url: str, masked_url: str, archive: Path, log: BuildLog, auth: UrlCredentials) -> None:
    with archive.open("wb") as file:
        try:
            with auth.open(url, _STALL_TIMEOUT) as response:
                while chunk := response.read1(1 << 20):
                    log.check_deadline()
                    file.write(chunk)
                if remaining := getattr(response, "length", None):
                    raise http.client.HTTPException(f"cut short by {remaining:,} bytes")
        except _NETWORK_ERRORS as error:
            reason = mask_values(_explain(error), auth.values(url).values())
            raise DownloadError(f"cannot download {masked_url}: {reason}", "download") from None


def check_url(
    url: str, auth: UrlCredentials = NO_CREDENTIALS, *, accept_any_response: bool = False
) -> str | None:
    """Return the reason why the URL cannot be fetched, or None if it can."""
    try:
        auth.open(url, _CHECK_TIMEOUT).close()
    except _NETWORK_ERRORS as error:
        is_directory = isinstance(getattr(error, "reason", None), IsADirectoryError)
        has_responded = is_directory or isinstance(error, urllib.error.HTTPError)
        if not (accept_any_response and has_responded):
            return mask_values(_explain(error), [*credentials_in(url), *auth.values(url).values()])
    return None


def _explain(error: Exception) -> str:
    if isinstance(error, http.client.IncompleteRead):
        return "cut short"
    if isinstance(error, http.client.InvalidURL):
        return "the URL, or one that it redirects to, is malformed"
    reason = getattr(error, "reason", None)
    return mask_credentials(str(getattr(reason, "strerror", None) or error))
