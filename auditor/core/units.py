"""Parse and format sizes, durations, versions and lists."""

import re
from collections.abc import Sequence
from decimal import Decimal

MIN_MEMORY = 10_000_000
"""A smaller memory limit is assumed to be a number without its unit."""
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)
_SECONDS_IN = {"w": 604_800, "d": 86_400, "h": 3600, "m(?:in)?": 60, "s": 1}
# A century: the system's timers and calendars overflow not far beyond.
_MAX_SECONDS = 36_525 * 86_400.0
_DURATION = re.compile("".join(rf"(?:(\d+(?:\.\d+)?){unit})?" for unit in _SECONDS_IN))
Key = tuple[str | int, ...]


def parse_size(text: str) -> int:
    """Parse a size into bytes. MB is 10**6 bytes, and MiB is 2**20."""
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


def format_change(delta: int) -> str:
    sign = "-" if delta < 0 else "+"
    return sign + format_size(abs(delta)) if delta else format_size(0)


def parse_percent(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?\s*%", text.strip()):
        raise ValueError(f"{text!r} is not a percentage; write it like 10%")
    return float(text.strip().removesuffix("%"))


def parse_duration(text: str) -> float:
    text = re.sub(r"^(\d+):(\d\d):(\d\d)$", r"\1h\2m\3s", text.strip())
    match = _DURATION.fullmatch(text.replace(" ", "").lower())
    if not match or not match.group():
        raise ValueError(f"{text!r} is not a duration; write it like 90m, 1h30m or 7d")
    parts = zip(match.groups(), _SECONDS_IN.values(), strict=True)
    return min(sum(float(number or 0) * seconds for number, seconds in parts), _MAX_SECONDS)


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def release_series(version: str) -> tuple[int, int]:
    """Return the major and minor number: (4, 10) for 4.10.1rc2, and (9, 0) for 9."""
    major, minor, *_ = [*re.findall(r"\d{1,18}", version), "0"]
    return int(major), int(minor)


def version_numbers(text: str) -> list[int]:
    """Return a key that sorts versions by their numbers."""
    return list(map(int, re.findall(r"\d{1,9}", text)))


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def abbreviated_list(items: Sequence[str], limit: int = 3) -> str:
    shown = [*items[:limit], f"{len(items) - limit:,} more"] if len(items) > limit else items
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def dotted_key(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)[1:]
