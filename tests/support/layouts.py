"""Generate small installs from a seed, and ask glibc's loader whether their files can be loaded.

Only the linker runs, on objects that are assembled once, so a layout takes under 0.1 s.
"""

import platform
import random
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from auditor.pipeline.audit import audit_install
from tests.support.binaries import run

NAMES = ("libmpi.so.12", "liba.so.1", "libb.so.1", "libc1.so.1")
MULTIARCH = f"lib/{platform.machine()}-linux-gnu"
DIRECTORIES = ("lib", "lib", "lib", "lib64", "lib/sub", MULTIARCH)
SUBDIRECTORIES = ("glibc-hwcaps/x86-64-v2", "glibc-hwcaps/future", platform.machine(), "tls")
RULES = ("needed-unresolved", "symbol-undefined")
LOADER = re.search(r"interpreter: (.*)\]", run("readelf", "-l", "/bin/sh"))[1]


@dataclass
class Layout:
    root: Path
    program: Path
    steps: list[str] = field(default_factory=list)


class Generator:
    def __init__(self, work):
        self._work, self._objects = work, {}

    def _object(self, defines, uses, is_hidden=False):
        """References are data, so the loader resolves them all at the start."""
        key = (tuple(defines), tuple(uses), is_hidden)
        if key not in self._objects:
            lines = [".data", *(f".dc.a {name}" for name in uses), ".text"]
            for name in defines:
                lines += [f".globl {name}", f".type {name},%function", f"{name}: nop"]
            if is_hidden:
                lines.append(f".symver {defines[0]},{defines[0]}@V2,remove")
            path = self._objects[key] = self._work / f"{len(self._objects)}.o"
            run("as", "--noexecstack", "-o", path, input="\n".join(lines) + "\n")
        return self._objects[key]

    def _library(self, path, index, build, libraries=(), uses=(), flags=()):
        """`build` is how it defines its symbol: plain, V1, V2, retired, none or none@V2."""
        path.parent.mkdir(parents=True, exist_ok=True)
        symbol, script = f"f{index}", self._work / "versions"
        nodes = {
            "V1": f"V1 {{ {symbol}; }};",
            "V2": f"V1 {{ }}; V2 {{ {symbol}; }};",
            "retired": "V1 { }; V2 { };",
            "none@V2": "V1 { }; V2 { };",
        }
        if build in nodes:
            script.write_text(nodes[build])
            flags = [*flags, f"--version-script={script}"]
        code = self._object(["other" if "none" in build else symbol], uses, build == "retired")
        run("ld", "-shared", "-soname", NAMES[index], "-o", path, code, *libraries, *flags)
        return path

    def _stub(self, index, build):
        path = self._work / build / NAMES[index]
        return path if path.exists() else self._library(path, index, build)

    def layout(self, seed):
        chance, root = random.Random(seed), self._work / f"layout{seed}"
        layout = Layout(root, root / "bin/app")
        linked_as = [chance.choice(["plain", "plain", "V1", "V2"]) for _ in NAMES]
        homes = [chance.choice(DIRECTORIES) for _ in NAMES]

        def link_arguments(first, directory):
            later = range(first, len(NAMES))
            needs = [index for index in later if chance.random() < 0.55]
            uses = [f"f{i}" for i in later if chance.random() < (0.9 if i in needs else 0.02)]
            flags = _run_path(chance, root, directory, [homes[index] for index in needs])
            layout.steps.append(f"  needs {needs}, uses {uses}, {flags}")
            return [self._stub(index, linked_as[index]) for index in needs], uses, flags

        for index, name in enumerate(NAMES):
            places = [homes[index], *chance.sample(DIRECTORIES, chance.random() < 0.3)]
            for directory in dict.fromkeys(places):
                is_changed = chance.random() < 0.08
                builds = ["plain", "V1", "V2", "retired", "none", "none@V2"]
                build = chance.choice(builds) if is_changed else linked_as[index]
                sub = f"/{chance.choice(SUBDIRECTORIES)}" if chance.random() < 0.06 else ""
                shape = chance.choices(SHAPES, SHAPE_WEIGHTS)[0]
                path = root / (directory + sub) / name
                layout.steps.append(
                    f"{directory}{sub}/{name}: {shape}, {build}, not {linked_as[index]}"
                )
                real = {
                    "link": path.with_name(f"{name}.0"),
                    "far": root / "real" / f"{directory}{sub}" / f"{name}.0",
                }
                file = real.get(shape, path)
                self._library(file, index, build, *link_arguments(index + 1, directory + sub))
                _reshape(shape, path, file)
        layout.steps.append("bin/app")
        libraries, uses, flags = link_arguments(0, "bin")
        layout.program.parent.mkdir()
        lenient = ("--unresolved-symbols=ignore-all", "-z", "undefs", "--export-dynamic")
        code = self._object(
            ["_start"], [use for use in uses if any(_defines(s, use) for s in libraries)]
        )
        run("ld", "-pie", "-I", LOADER, *lenient, "-o", layout.program, code, *libraries, *flags)
        (root / "alias").symlink_to("lib")
        (root / "empty").mkdir()
        # With a library for linking, the others count only if something loads them.
        run("ld", "-shared", "-o", root / "libdev.so", self._object(["other"], []))
        return layout


SHAPES = ("file", "link", "far", "absent", "dangling", "text", "foreign")
SHAPE_WEIGHTS = (60, 20, 10, 1, 1, 1, 2)


def _defines(stub, symbol):
    return stub.name == NAMES[int(symbol[1:])]


def _reshape(shape, path, file):
    path.parent.mkdir(parents=True, exist_ok=True)
    if shape == "link":
        path.symlink_to(file.name)
    elif shape == "far":
        path.symlink_to(file)
    elif shape == "text":
        path.write_text("INPUT(libother.so)\n" * 10)
    elif shape == "foreign":
        path.write_bytes(path.read_bytes()[:18] + b"\x15\0" + path.read_bytes()[20:])
    elif shape != "file":
        path.unlink()
        if shape == "dangling":
            path.symlink_to("gone")


def _run_path(chance, root, origin, wanted):
    if chance.random() < 0.05:
        return []
    top = "$ORIGIN/" + "../" * len(origin.split("/"))
    starts = [top, top, top.replace("$ORIGIN", "${ORIGIN}"), f"{root}/", f"{top}empty/../"]
    directories = [directory for directory in wanted if chance.random() < 0.96]
    directories += chance.sample(
        [*DIRECTORIES, "$LIB", "alias", "gone/../lib", "gone"], chance.randrange(4)
    )
    chance.shuffle(directories)
    entries = [chance.choice(starts) + directory for directory in directories] or ["$ORIGIN"]
    return [
        chance.choice(["--enable-new-dtags", "--disable-new-dtags"]),
        "-rpath",
        ":".join(entries),
    ]


def loader_refuses(path):
    """This is what `ldd -r` does. None of the file's code runs."""
    variables = dict.fromkeys(("LD_TRACE_LOADED_OBJECTS", "LD_BIND_NOW", "LD_WARN"), "1")
    trace = subprocess.run([LOADER, path], env=variables, capture_output=True, text=True)
    complaint = re.search("not found|undefined symbol|not defined", trace.stdout + trace.stderr)
    return bool(trace.returncode or complaint)


def disagreement(layout, host):
    """Compare an audit's errors with the loader, for the program and each native libmpi.

    With no target, a library that the install lacks is assumed to be the system's, so an audit
    may pass, but must not fail a layout that loads.
    """
    audit = audit_install([layout.root], prefix=str(layout.root), targets=[host], jobs=1)
    roots = [
        file for file in audit.files if file.is_linked and file.cpu_family == host.facts.machine
    ]
    roots = [file.path for file in roots if file.kind == "program" or file.is_mpi_library]
    links = {link.inside: link.path for link in audit.links if link.path.endswith(NAMES)}
    refused = [path for path in roots if loader_refuses(layout.root / links.get(path, path))]
    errors = [f for f in audit.findings if f.rule in RULES and f.severity == "error"]
    unknown = [check.reason for check in audit.checks if check.rule in RULES and check.is_unknown]
    alone = audit_install([layout.root], prefix=str(layout.root), jobs=1)
    is_doubtful = any(check.is_unknown for check in alone.checks if check.rule == RULES[0])
    errors_alone = [f for f in alone.findings if f.rule in RULES and f.severity == "error"]
    is_wrong = bool(refused) != bool(errors) or (not refused and bool(unknown))
    if is_wrong or (errors_alone and not refused and not is_doubtful):
        found = [(f.path, f.subject, f.evidence) for f in errors or errors_alone]
        return "\n".join([f"refused {refused}, found {found}, {unknown}", *layout.steps]), refused
    return None, refused
