"""Why a file is larger or smaller than its counterpart."""

from collections import Counter
from collections.abc import Iterator, Mapping

from auditor.inventory.facts import File, Identity
from auditor.inventory.frozen import Facts
from auditor.units import format_size

_LEAST_SHARE = 0.1
_SYMBOL_TABLES = (".symtab", ".strtab")


class Cause(Facts):
    name: str
    delta_bytes: int
    reason: str | None = None

    def __str__(self) -> str:
        # A cause can exceed the change, when something else went the other way.
        told = f"{self.name} explains {format_size(abs(self.delta_bytes))}"
        return f"{told}: {self.reason}." if self.reason else f"{told}."


def deltas(old: Mapping[str, int], new: Mapping[str, int]) -> dict[str, int]:
    """The largest first, without those that stayed."""
    changes = Counter(new)
    changes.subtract(old)
    return {name: n for name, n in sorted(changes.items(), key=lambda row: -abs(row[1])) if n}


def bytes_by_arch(file: File) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for code in file.gpu:
        sizes[code.arch] += code.bytes
    return sizes


def have_comparable_components(old: File, new: File) -> bool:
    """A stripped file names only its exports, so its bytes would seem to have moved."""
    sources = [file.attribution.source if file.attribution else None for file in (old, new)]
    return sources.count("exports") != 1


def causes(old: File, new: File, was: Identity, now: Identity) -> list[Cause]:
    """Those that went the same way as the file, and matter. No byte is in two of them."""
    change = new.bytes - old.bytes
    found = _causes(old, new, _engine_change(old, new, was, now))
    large = [each for each in found if change and each.delta_bytes / change >= _LEAST_SHARE]
    return sorted(large, key=lambda each: -abs(each.delta_bytes))


def _causes(old: File, new: File, engine_change: str | None) -> Iterator[Cause]:
    gpu_changes = list(_gpu_changes(old, new))
    is_comparable = have_comparable_components(old, new)
    gpu_is_apart = bool(gpu_changes) or not is_comparable
    if gpu_is_apart:
        reason = "; ".join(filter(None, [*gpu_changes, engine_change])) or None
        yield Cause(name="GPU code", delta_bytes=new.gpu_bytes - old.gpu_bytes, reason=reason)
    components = [Counter(file.components if is_comparable else {}) for file in (old, new)]
    if gpu_is_apart and is_comparable:
        components[0].subtract(old.gpu_components)
        components[1].subtract(new.gpu_components)
    for name, delta in deltas(*components).items():
        if not name.startswith("["):
            reason = engine_change if name == "yaksa" else None
            yield Cause(name=name, delta_bytes=delta, reason=reason)
    if not is_comparable or not _names_components(new):
        text = new.sections.get(".text", 0) - old.sections.get(".text", 0)
        yield Cause(name="CPU code", delta_bytes=text, reason=engine_change)
    yield Cause(name="Debug information", delta_bytes=new.debug_bytes - old.debug_bytes)
    before, after = (sum(f.sections.get(name, 0) for name in _SYMBOL_TABLES) for f in (old, new))
    if not before or not after:
        reason = "it is no longer stripped" if after else "it is now stripped"
        yield Cause(name="The symbol table", delta_bytes=after - before, reason=reason)


def _names_components(file: File) -> bool:
    named = sum(size for name, size in file.components.items() if not name.startswith("["))
    return named - sum(file.gpu_components.values()) > file.sections.get(".text", 0) * _LEAST_SHARE


def _gpu_changes(old: File, new: File) -> Iterator[str]:
    before, after = bytes_by_arch(old), bytes_by_arch(new)
    for archs, what in ((after.keys() - before, "new"), (before.keys() - after, "gone")):
        if archs:
            yield f"{', '.join(sorted(archs))} {'is' if len(archs) == 1 else 'are'} {what}"
    if old.gpu and new.gpu and _is_compressed(old) != _is_compressed(new):
        yield f"it is {'now' if _is_compressed(new) else 'no longer'} compressed"


def _is_compressed(file: File) -> bool:
    return sum(code.unpacked_bytes for code in file.gpu) > file.gpu_bytes * 1.5


def _engine_change(old: File, new: File, was: Identity, now: Identity) -> str | None:
    before, after = _depth(old, was), _depth(new, now)
    if before and after and before != after:
        return f"yaksa's depth {'rose' if after > before else 'fell'} from {before} to {after}"
    engines = (was.datatype_engine, now.datatype_engine)
    if new.is_core_library and all(engines) and engines[0] != engines[1]:
        return f"the datatype engine went from {engines[0]} to {engines[1]}"
    return None


def _depth(file: File, identity: Identity) -> int | None:
    stated = identity.yaksa_depth if file.is_core_library else None
    return max((level.depth for level in file.yaksa_levels), default=0) or stated
