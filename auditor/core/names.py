"""Names that the command line, users' files and saved documents share."""

from typing import Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
ProfileName = Literal["generic", "spack", "conda", "wheel", "debian", "rpm"]
SeveritySetting = Literal["error", "warning", "note", "off"]
UNREADABLE = "unreadable-file"
Codec = Literal["lz4", "zstd", "none"]
