"""The manual's commands and scripts, run page by page among stand-ins for what they name."""

import json
import re
import shutil
from pathlib import Path

import pytest
import typer.main

import auditor
from auditor.cli.main import app
from tests.support import gpu_libraries, packages, results, spack, targets, trees, yaksa
from tests.support.binaries import run
from tests.support.waivers import waiver_file

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These would compile MPICH, for which `make test-real` has the time.
COMPILES = re.compile(r"mpiaudit (build|matrix) (?!watch)")
CANNOT_BE_TRIED = re.compile(r"mpiaudit (forecast|measure|doctor)\b|.*--scheduler")
# `approve` needs a release that passes, so the tiny project stands in for cpu-ucx.
CHECKLIST = "variants: [cpu-ucx]\nmanual: {gpus: Ran on GPUs, fabric: Ran on two nodes}\n"


def blocks(page, *kinds):
    fenced = re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.S)
    return [text for kind, text in fenced if kind in kinds]


def commands(page):
    text = "".join(blocks(page, "sh", "console")).replace("\\\n", "")
    return re.findall(r"(?m)^(?:\$ )?((?:mpiaudit|ssh-keygen) .*?)(?:  +# .*)?$", text)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    home, scratch = (tmp_path_factory.mktemp(name) for name in ("home", "scratch"))
    prefix = scratch / "mpich"
    made = yaksa.libmpi(scratch / "made/libmpi.so.12", depth=2, sms=(70, 80), version="4.0.2")
    (prefix / "lib").mkdir(parents=True)
    libmpi = made.rename(prefix / "lib" / made.name)
    for name in ("mpich", "mpich/new", "x86/mpich", "imb", "ucx"):
        shutil.copytree(prefix, home / "sw" / name)
    gpu_libraries.gpu_library(home / "libnccl.so.2", [gpu_libraries.cuda(80, 90)])
    deb, conda = packages.deb(prefix), packages.conda(prefix)
    saved = auditor.render(auditor.audit(prefix), "json")
    store, spec = spack.Store(home / "spack/opt/spack"), spack.mpich()
    (home / "spack-mpich").symlink_to(store.mpich(spec))
    trees.push(home / "mirror", store, spec, layout=3)
    trees.conda_install(home / "envs/test", "mpich", prefix)
    for name in ("MPICH/4.2.1", "MVAPICH/4.1"):
        installed = shutil.copytree(prefix, home / "sw/easybuild/software" / name)
        trees.lua_module(home / f"sw/easybuild/modules/{name}.lua", installed)
    faulty = trees.mpi_prefix(scratch / "faulty/mpi", "-Wl,-rpath,/build/x")
    layer = {".": targets.system_root(scratch / "root"), "opt/mpich": prefix}
    targets.image_archive(home / "image.tar", layer)
    texts = {
        "imb.txt last-imb.txt last-release.json": results.imb(),
        "osu-latency.txt last-osu-latency.txt": results.osu(),
        "mpi-report.txt": results.PROFILE,
        "memory.csv": next(
            b for b in blocks(ROOT / "docs/guides/benchmarks.md", "") if "nodes," in b
        ),
        "last-release/audit.json power-nodes/audit.json": saved,
        "site.yaml slim.yaml": "extends: cpu-ucx\n",
        "nightly.yaml variants/nightly.yaml": (ROOT / "variants/nightly.yaml").read_text(),
        "variants/release.yaml": CHECKLIST,
        "waivers.yaml": waiver_file(),
        "make.log build/config.log": "gcc -O2 -c a.c -o a.o\n",
        "spack.lock": json.dumps(spack.lockfile(spec)),
    }
    contents = {names: text.encode() for names, text in texts.items()} | {
        "libmpich12_4.deb libmpich-dev_4.deb mpich_4.deb": deb.read_bytes(),
        "mpich-4.2.3-h1a8bee6_104.conda mpich-5.0.2-h76636b3_0.conda": conda.read_bytes(),
        "channel/linux-64/mpich-5.0.2-h76636b3_0.conda": conda.read_bytes(),
        "channel/linux-64/faulty.conda": packages.conda(faulty).read_bytes(),
        "IMB-MPI1": libmpi.read_bytes(),
    }
    for names, content in contents.items():
        for path in (home / name for name in names.split()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    (home / ".ssh").mkdir()
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := home / ".ssh/id_ed25519")
    (home / "allowed_signers").write_text(f"release@example.org {Path(f'{key}.pub').read_text()}")
    return home


@pytest.fixture
def here(stand_ins, tmp_path, monkeypatch):
    """Turns an example's text into one whose /sw is the test's own."""
    shutil.copytree(stand_ins, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda text: text.replace("/sw/", f"{tmp_path}/sw/")


def in_bash(line, home):
    world = f"HOME={home} SPACK_ROOT={home}/spack; spack() {{ echo {home}/spack-mpich; }}; "
    return run("bash", "-ec", world + line)


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_run(page, here, mpiaudit, variant, write, tmp_path, monkeypatch):
    lines = commands(page)
    if "matrix watch.yaml" in " ".join(lines):
        for text in blocks(page, "yaml"):
            write(here(text), text.split()[1])
    elif re.search("signoff|history", " ".join(lines)):
        write("matrix: {include: [{variant: tiny.yaml, name: cpu-ucx}]}", "tiny-matrix.yaml")
        assert mpiaudit("matrix", "tiny-matrix.yaml", "--out=march").code == 0
        for copy in ("mpiaudit-out/nightly", "downloads"):
            shutil.copytree("march/tiny-matrix", copy, symlinks=True)
    # Examples prune the cache, and the fixture's shares the user's toolchains.
    monkeypatch.setenv("MPIAUDIT_CACHE", str(tmp_path / "own-cache"))
    for line in map(here, lines):
        if not line.startswith("mpiaudit"):
            in_bash(line, tmp_path)
            continue
        command, _, redirection = line.partition(" > ")
        _, *words = in_bash(f"printf '%s\\n' {command}", tmp_path).splitlines()
        if CANNOT_BE_TRIED.match(line):
            parser = typer.main.get_command(app).commands[words[0]]
            parser.make_context(words[0], words[1:])
            continue
        outcome = mpiaudit(*words, *["--dry-run"] * bool(COMPILES.match(line)))
        # Findings and pending items are results; the others are mistakes and failures.
        assert outcome.code in ((0, 1, 4) if "verify" not in line else (0,)), (line, outcome)
        assert outcome.out
        if redirection:
            write(outcome.out, redirection)


def test_the_script_runs(here, capsys):
    (script,) = blocks(ROOT / "docs/reference/python.md", "python")
    exec(here(script))
    assert "libmpi.so.12" in capsys.readouterr().out
    assert "<html" in Path("changes.html").read_text()
