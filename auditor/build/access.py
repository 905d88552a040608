"""Open a URL with the credentials that its public form leaves out."""

import os
import re
import urllib.request
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPResponse
from urllib.parse import quote, unquote, urlsplit

from auditor.credentials import VARIABLE


class MissingCredentialError(ValueError):
    pass


@dataclass(frozen=True)
class Access:
    """A variable comes from the variant, else the environment, else the host's netrc entry."""

    prefix: str = ""
    given: Mapping[str, str] = field(default_factory=dict, repr=False)

    def values(self, url: str) -> dict[str, str]:
        names = [*VARIABLE.findall(url), *([f"{self.prefix}_LOGIN"] if self.prefix else [])]
        found = {name: self.given.get(name) or os.environ.get(name, "") for name in names}
        missing = [name for name in VARIABLE.findall(url) if not found[name]]
        if len(missing) == 1 and (login := _netrc_login(url)):
            found[missing[0]] = quote(login[1], safe="")
        return {name: value for name, value in found.items() if value}

    def missing(self, url: str) -> list[str]:
        return sorted(set(VARIABLE.findall(url)) - self.values(url).keys())

    def open(self, url: str, timeout: float) -> HTTPResponse:
        values = self.values(url)
        address, _, query = url.partition("?")
        if not values.keys() >= set(VARIABLE.findall(address)):
            raise MissingCredentialError("a part of its path is not known")
        # A parameter that was hidden need not be a credential, so it is tried without.
        known = [each for each in query.split("&") if values.keys() >= set(VARIABLE.findall(each))]
        template = "?".join(filter(None, [address, "&".join(known)]))
        filled = VARIABLE.sub(lambda variable: values[variable[1]], template)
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


NO_ACCESS = Access()
