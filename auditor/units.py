"""Sizes, durations and versions, as people write them."""

import re
from decimal import Decimal

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)
_DURATION = re.compile(r"(?:(\d+(?:\.\d+)?)h)?(?:(\d+(?:\.\d+)?)m(?:in)?)?(?:(\d+(?:\.\d+)?)s)?")


def parse_size(text: str) -> int:
    """MB is 10**6 bytes and MiB is 2**20."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 200 MB or 1.5 GiB")
    number, multiple, binary = match.groups()
    power = "kmgt".index(multiple.lower()) + 1 if multiple else 0
    return int(Decimal(number) * (1024 if binary else 1000) ** power)


def format_size(size: int) -> str:
    for unit, scale in (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale * 0.99995:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def parse_duration(text: str) -> float:
    match = _DURATION.fullmatch(text.replace(" ", "").lower())
    if not match or not match.group():
        raise ValueError(f"{text!r} is not a duration; write it like 90m, 2h or 1h30m")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return hours * 3600 + minutes * 60 + seconds


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def release(version: str) -> tuple[int, int]:
    """The major and minor number: (4, 10) for 4.10.1rc2, and (9, 0) for 9."""
    major, minor, *_ = [*re.findall(r"\d+", version), "0"]
    return int(major), int(minor)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
