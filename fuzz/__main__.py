"""Fuzz one target with atheris: `python -m fuzz elf`.

A fault does not end the run. The first input for each is kept, with its traceback.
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
    import auditor.formats.wrappers.shell  # noqa: F401 - it is imported late otherwise.
    from fuzz.edits import HOWS, TOKENS, Edit, edited
    from fuzz.parsers import PARSERS

_MAX_CPU_SECONDS, _MAX_MEMORY, _LONGEST_INPUT = 5, 2 << 30, 1 << 15


class _TooSlow(BaseException):
    """No handler of damage may take it for its own."""


def _too_slow(*_: object) -> None:
    raise _TooSlow


def _mutated(data: bytes, most: int, seed: int) -> bytes:
    """An input's first byte chooses the parser, and stays."""
    dice = random.Random(seed)
    if dice.random() < 0.6:
        return data[:1] + atheris.Mutate(data[1:], most - 1)
    edit = Edit(dice.choice(HOWS), dice.getrandbits(20), dice.randint(1, 64), dice.choice(TOKENS))
    return (data[:1] + edited(data[1:], edit))[:most]


def _keep(error: BaseException, name: str, data: bytes, faults: Path) -> None:
    frames = traceback.extract_tb(error.__traceback__)
    place = ([each for each in frames if "auditor" in Path(each.filename).parts] or frames)[-1]
    kept = faults / f"{type(error).__name__}-{Path(place.filename).stem}-{place.name}-{name}"
    if not kept.exists():
        kept.write_bytes(data)
        Path(f"{kept}.txt").write_text("".join(traceback.format_exception(error)), errors="replace")
        sys.stderr.write(f"FAULT {kept}\n")


def main() -> None:
    command = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    command.add_argument("target", choices=sorted({each.target for each in PARSERS.values()}))
    command.add_argument("--seconds", type=int, default=600)
    command.add_argument("--out", type=Path, default=Path("mpiaudit-out/fuzz"))
    asked = command.parse_args()
    names = [name for name, parser in PARSERS.items() if parser.target == asked.target]
    out = asked.out.absolute() / asked.target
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
            _keep(error, name, data[1:], faults)
        signal.setitimer(signal.ITIMER_PROF, 0)

    signal.signal(signal.SIGPROF, _too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
    options = [f"-max_total_time={asked.seconds}", f"-max_len={_LONGEST_INPUT}"]
    options += [f"-artifact_prefix={faults}/", "-print_final_stats=1", "-timeout=120"]
    atheris.Setup([sys.argv[0], *options, str(corpus)], feed, custom_mutator=_mutated)
    atheris.Fuzz()


main()
