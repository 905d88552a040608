"""Fuzz one target with atheris: `python -m fuzz elf`.

A fault does not end the run. The first input that triggers each fault is saved, with its traceback.
"""

import argparse
import random
import resource
import signal
import sys
import tempfile
import traceback
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["auditor"]):
    import auditor.formats.wrappers.shell  # noqa: F401 - otherwise imported too late.
    from fuzz.edits import EDIT_KINDS, TOKENS, Edit, apply_edit
    from fuzz.parsers import PARSERS

_MAX_CPU_SECONDS, _MAX_MEMORY, _MAX_INPUT_BYTES = 5, 2 << 30, 1 << 15


class _TooSlow(BaseException):
    """A BaseException, so that no parser's error handling can swallow it."""


def _raise_too_slow(*_: object) -> None:
    raise _TooSlow


def _mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Mutate all but the first byte, which selects the parser."""
    rng = random.Random(seed)
    if rng.random() < 0.6:
        return data[:1] + atheris.Mutate(data[1:], max_size - 1)
    edit = Edit(rng.choice(EDIT_KINDS), rng.getrandbits(20), rng.randint(1, 64), rng.choice(TOKENS))
    return (data[:1] + apply_edit(data[1:], edit))[:max_size]


def _save_fault(error: BaseException, name: str, data: bytes, faults: Path) -> None:
    frames = traceback.extract_tb(error.__traceback__)
    frame = ([frame for frame in frames if "auditor" in Path(frame.filename).parts] or frames)[-1]
    path = faults / f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.name}-{name}"
    if not path.exists():
        path.write_bytes(data)
        Path(f"{path}.txt").write_text("".join(traceback.format_exception(error)), errors="replace")
        sys.stderr.write(f"FAULT {path}\n")


def main() -> None:
    command = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    command.add_argument("target", choices=sorted({parser.target for parser in PARSERS.values()}))
    command.add_argument("--seconds", type=int, default=600)
    command.add_argument("--out", type=Path, default=Path("mpiaudit-out/fuzz"))
    arguments = command.parse_args()
    names = [name for name, parser in PARSERS.items() if parser.target == arguments.target]
    out = arguments.out.absolute() / arguments.target
    corpus, faults, work = directories = [out / name for name in ("corpus", "faults", "work")]
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        with tempfile.TemporaryDirectory() as scratch:
            for seed in PARSERS[name].seeds(Path(scratch)):
                (corpus / f"{name}-{zlib.crc32(seed):x}").write_bytes(bytes([number]) + seed)

    def feed(data: bytes) -> None:
        name = names[int.from_bytes(data[:1]) % len(names)]
        signal.setitimer(signal.ITIMER_PROF, _MAX_CPU_SECONDS)
        try:
            PARSERS[name].feed(data[1:], work)
        except (Exception, _TooSlow) as error:
            _save_fault(error, name, data[1:], faults)
        signal.setitimer(signal.ITIMER_PROF, 0)

    signal.signal(signal.SIGPROF, _raise_too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
    options = [f"-max_total_time={arguments.seconds}", f"-max_len={_MAX_INPUT_BYTES}"]
    options += [f"-artifact_prefix={faults}/", "-print_final_stats=1", "-timeout=120"]
    atheris.Setup([sys.argv[0], *options, str(corpus)], feed, custom_mutator=_mutate)
    atheris.Fuzz()


main()
