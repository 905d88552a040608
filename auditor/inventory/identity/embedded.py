"""Find the libraries that are linked into libmpi, from strings that survive stripping."""

import re
from collections.abc import Iterator

from auditor.inventory.identity.strings import BinaryStrings, IdentityFact

_VERSION = re.compile(rb"\0(\d\.\d{1,2}\.\d{1,2}[a-z0-9-]{0,12})(?=\0)")
# A string that only the library has, and the form of the version that it records in itself.
_LIBRARIES = {
    "hwloc": (b"hwlocVersion\0", r"(2\.\d+|1\.11)\."),
    "json-c": (b"invalid json_tokener_error value", r"0\.1\d\."),
    # libfabric's versions look like UCX's, so a string of that form may be either's.
    "libfabric": (b"provider_path\0", None),
    "romio": (b"romio_cb_read\0", None),
}


def embedded_facts(library: BinaryStrings, own_version: object) -> Iterator[IdentityFact]:
    """A version is given only if exactly one string in the file could be it."""
    versions = {match.decode() for match in _VERSION.findall(library.text)} - {own_version}
    embedded = {}
    for name, (marker, form) in _LIBRARIES.items():
        if marker in library.text:
            matches = [version for version in versions if form and re.match(form, version)]
            embedded[name] = matches[0] if len(matches) == 1 else None
    if embedded:
        yield library.fact("embedded", embedded, "strings", inferred=True)
