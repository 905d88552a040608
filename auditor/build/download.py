"""A pinned source, from the site's mirror or else from where it was published."""

import http.client
import ssl
import urllib.error
from pathlib import Path
from urllib.parse import urlsplit

from auditor.build import debian
from auditor.build.access import NO_ACCESS, Access
from auditor.build.log import BuildLog, PhaseError
from auditor.build.mirrors import Mirrors, source_paths
from auditor.credentials import credentials_in, masked, without_values
from auditor.files import file_digest
from auditor.spec.catalogue import Entry

CANNOT_DOWNLOAD = "cannot download"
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


class _NotObtainedError(Exception):
    pass


def download(
    entry: Entry, origin: str, archive: Path, log: BuildLog, mirrors: Mirrors, access: Access
) -> None:
    name = entry.debian.file if entry.debian else urlsplit(str(entry.url)).path.rpartition("/")[2]
    misses = []
    for path in source_paths(name, entry.sha256) if mirrors.sources else ():
        shown = f"{mirrors.sources_shown}/{path}"
        try:
            _fetch(f"{mirrors.sources}/{path}", shown, archive, log, NO_ACCESS)
            _check(archive, shown, entry)
        except _NotObtainedError as miss:
            misses.append(without_values(str(miss), mirrors.credentials))
        else:
            log.progress.note(f"took {shown}")
            return
    if misses:
        log.progress.note(f"the source mirror has no {name} with the right checksum")
    log.progress.note(f"downloading {origin}")
    try:
        if entry.debian:
            debian.download_source(entry.debian, archive.parent, log, mirrors).rename(archive)
        else:
            _fetch(str(entry.url), origin, archive, log, access)
        _check(archive, origin, entry)
    except _NotObtainedError as miss:
        advice = [f"Fetch {name} elsewhere, and name its folder with --source-mirror."]
        if unset := access.missing(entry.url or ""):
            advice.insert(0, f"Set {' and '.join(unset)}, or add the host to ~/.netrc.")
        raise PhaseError(log.phase, "\n".join([str(miss), *misses, *advice])) from None


def _check(archive: Path, origin: str, entry: Entry) -> None:
    if (digest := file_digest(archive)) != entry.sha256:
        sums = f"\n    expected {entry.sha256}\n    found    {digest}"
        # A server that states no length can be cut off unnoticed.
        sums += f"\n    in the {archive.stat().st_size:,} bytes that came"
        raise _NotObtainedError(f"{origin} has the wrong checksum{sums}")


def _fetch(url: str, shown: str, archive: Path, log: BuildLog, access: Access) -> None:
    with archive.open("wb") as file:
        try:
            with access.open(url, _STALL_SECONDS) as response:
                while chunk := response.read1(1 << 20):
                    log.check_deadline()
                    file.write(chunk)
                if left := getattr(response, "length", None):
                    raise http.client.HTTPException(f"cut short by {left:,} bytes")
        except _FAILURES as error:
            reason = without_values(_explain(error), access.values(url).values())
            raise _NotObtainedError(f"{CANNOT_DOWNLOAD} {shown}: {reason}") from None


def refusal(url: str, *, any_answer: bool = False) -> str | None:
    """Why it cannot be had, or None if it can."""
    try:
        NO_ACCESS.open(url, _SECONDS_TO_ANSWER).close()
    except _FAILURES as error:
        is_folder = isinstance(getattr(error, "reason", None), IsADirectoryError)
        if not (any_answer and (is_folder or isinstance(error, urllib.error.HTTPError))):
            return without_values(_explain(error), credentials_in(url))
    return None


def _explain(error: Exception) -> str:
    if isinstance(error, http.client.IncompleteRead):
        return "cut short"
    if isinstance(error, http.client.InvalidURL):
        return "the URL, or one that it redirects to, is malformed"
    return masked(str(getattr(getattr(error, "reason", None), "strerror", None) or error))
