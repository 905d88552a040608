"""Measure time, memory and report size for 2,000 and 20,000 ELF files, and time `--help`."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from common import MPIAUDIT, WORK, Targets, compile_bytecode, time_command

FEW, MANY, RUNS = 2_000, 20_000, 3
MAX_RATIO, MAX_MEMORY, MAX_REPORT, MAX_START = 12, 400e6, 5e6, 0.3
EXPORTS = 100
# Each package has these five files. NNNNN is replaced, to make its names unique.
MAKE_PACKAGE = """
mkdir -p bin lib/plugins
gcc -g -O2 -fPIC -c core.c
gcc -shared core.o -Wl,-soname,libcoreNNNNN.so.1 -o lib/libcoreNNNNN.so.1
link="-g -O0 user.c lib/libcoreNNNNN.so.1 -Wl,-rpath,/tmp/build/NNNNN/.libs"
gcc -shared -fPIC $link -Wl,-soname,libuserNNNNN.so.1,-z,execstack -o lib/libuserNNNNN.so.1
gcc -shared -fPIC $link -Wl,-rpath,'$ORIGIN/..' -o lib/plugins/plugin.so
gcc $link -Wl,-rpath,'$ORIGIN/../lib' -o bin/toolNNNNN
gcc $link -s -o bin/strayNNNNN
"""


def build_package() -> dict[str, bytes]:
    names = [f"coreNNNNN_function_{number}" for number in range(EXPORTS)]
    with tempfile.TemporaryDirectory() as directory:
        top = Path(directory)
        bodies = (f"int {name}(int x) {{ return x + {n}; }}\n" for n, name in enumerate(names))
        (top / "core.c").write_text("".join(bodies))
        calls = "".join(f"int {name}(int); x = {name}(x);\n" for name in names[::4])
        (top / "user.c").write_text(f"int main(int x, char **_) {{ {calls} return x; }}")
        subprocess.run(["sh", "-ec", MAKE_PACKAGE], cwd=top, check=True)
        paths = filter(Path.is_file, top.glob("*/**/*"))
        return {str(path.relative_to(top)): path.read_bytes() for path in paths}


def make_tree(files: int) -> Path:
    """Imitate a site's software: one directory per package, with faults in four of five files."""
    root, template = WORK / f"tree-{files}", build_package()
    shutil.rmtree(root, ignore_errors=True)
    for number in (f"{index:05}" for index in range(files // len(template))):
        for name, content in template.items():
            path = root / f"package{number}" / name.replace("NNNNN", number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.replace(b"NNNNN", number.encode()))
        (root / f"package{number}/lib/libcore{number}.so").symlink_to(f"libcore{number}.so.1")
    return root


def audit_argv(tree: Path, *launcher: str) -> list[str]:
    outputs = ["--json", f"{tree}.json", "--html", f"{tree}.html"]
    return [*launcher, str(MPIAUDIT), "audit", str(tree), *outputs]


def peak_with_workers(argv: list[str]) -> int:
    """Sample the total memory, because the kernel records a peak only per process."""
    peak = 0
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            listing = ["ps", "-o", "rss=", "--pid", str(child.pid), "--ppid", str(child.pid)]
            sizes = subprocess.run(listing, capture_output=True).stdout.split()
            peak = max(peak, sum(map(int, sizes)) * 1024)
            time.sleep(0.1)
    return peak


if __name__ == "__main__":
    compile_bytecode()
    targets = Targets()
    startup = median(time_command(MPIAUDIT, "--help")[0] for _ in range(11))
    bare = median(time_command(sys.executable, "-c", "pass")[0] for _ in range(11))
    targets.check("--help", f"{startup:.2f} s; Python alone, {bare:.2f} s", startup <= MAX_START)

    small, large = make_tree(FEW), make_tree(MANY)
    cores = os.sched_getaffinity(0)
    pinned = audit_argv(small, "taskset", "-c", str(min(cores)))
    commands = [audit_argv(small), audit_argv(large), pinned]
    rounds = [[time_command(*argv) for argv in commands] for _ in range(RUNS)]
    few, many, one_core = (median(row[n][0] for row in rounds) for n in range(len(commands)))
    text = f"{many:.1f} s, {many / few:.1f} times the {few:.1f} s of {FEW:,}"
    targets.check(f"{MANY:,} files", text, many <= few * MAX_RATIO)
    targets.check(f"{FEW:,} files on one core of {len(cores)}", f"{one_core:.1f} s", None)
    peak = max(peak_with_workers(audit_argv(large)), *(row[1][1] for row in rounds))
    targets.check("peak memory", f"{peak / 1e6:.0f} MB", peak < MAX_MEMORY)
    report = Path(f"{large}.html").stat().st_size
    targets.check("report", f"{report / 1e6:.2f} MB", report < MAX_REPORT)
    sys.exit(bool(targets.missed))
