"""Real MPICH, built by the command and then used. `make test-real` runs these."""

import json
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from auditor.build.cache import cache_directory
from auditor.build.engines import choose_engine
from auditor.build.engines.base import EngineOptions
from auditor.build.log import BuildLog, Progress
from auditor.build.steps import Command
from auditor.pipeline.audit import audit_install
from auditor.spec.load import load_variant
from auditor.spec.toolchain import load_toolchain
from auditor.workflows.measure.run import node_environment
from tests.support import engines

pytestmark = pytest.mark.real
MPIAUDIT = Path(sys.executable).with_name("mpiaudit")
DATA = Path(__file__).parents[1] / "data"
VARIANTS = ["cpu-ucx", "cuda11.2", "cuda11.8", "cuda12.9", "cuda13", "cuda11.2-glibc2.17"]
VARIANTS += ["rocm5.2", "rocm5.7"]
# With no GPU and no network, UCX and MPICH must be told not to look for them.
ONE_NODE = {"UCX_TLS": "sm,self", "UCX_SOCKADDR_TLS_PRIORITY": "tcp", "MPIR_CVAR_ENABLE_GPU": "0"}


@pytest.fixture(scope="module")
def engine_name(request, tmp_path_factory):
    """An engine other than bubblewrap gets an empty build cache, so that it has to build."""
    name = request.config.getoption("--engine")
    with pytest.MonkeyPatch.context() as patch:
        if name != "bwrap":
            site, cache = request.getfixturevalue("site"), tmp_path_factory.mktemp("cache")
            for entry in (path for path in cache_directory().glob("[ts]*/*/") if path.is_dir()):
                (link := cache / entry.relative_to(cache_directory())).parent.mkdir(exist_ok=True)
                link.symlink_to(entry)
            if address := site.address(name, site.root):
                patch.setenv(engines.ADDRESS_VARIABLES[name], address)
            patch.setenv("PATH", engines.PATH)
            patch.setenv("MPIAUDIT_CACHE", str(cache))
            patch.setenv("MPIAUDIT_ENGINE", name)
            patch.setenv("MPIAUDIT_TOOLCHAIN_FROM", "bootstrap")
        yield name


@pytest.fixture(scope="module", params=VARIANTS)
def built(request, engine_name, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    command = [MPIAUDIT, "build", "--variant", request.param]
    subprocess.run([*command, "--out", out, "--fail-on", "warning"], check=True)
    run = out / request.param / "latest"
    audit = json.loads((run / "audit.json").read_text())
    libmpi = next(file for file in audit["files"] if file["soname"] == "libmpi.so.12")
    return SimpleNamespace(run=run, audit=audit, libmpi=libmpi, variant=load_variant(request.param))


@pytest.fixture
def inside(built, engine_name, tmp_path):
    """Run a shell line in the variant's container, with the install at its prefix."""
    toolchain = load_toolchain(built.variant.toolchain)
    engine = choose_engine(engine_name, toolchain, EngineOptions("bootstrap"))
    directories = {
        built.variant.prefix: (built.run / "install").resolve(),
        "/build": shutil.copytree(DATA, tmp_path / "work"),
    }
    with (
        BuildLog(tmp_path / "log", Progress(), None) as log,
        engine.image(toolchain, log) as image,
        engine.container(image, directories) as container,
    ):
        environment = node_environment(built.variant, toolchain, image)

        def run(script):
            lines = []
            argv = ("sh", "-ec", f"PATH={built.variant.prefix}/bin:$PATH; {script}")
            command = Command(argv, "/build", ONE_NODE | environment)
            assert container.run(command, lines.append, time.monotonic() + 300) == 0, lines
            container.collect("/build")
            return "\n".join(lines)

        yield run


def test_the_library_is_what_was_asked_for(built):
    identity = [built.audit["identity"][key] for key in ("version", "device", "yaksa_depth")]
    assert identity == [built.variant.mpich.version, "ch4:ucx", 2]
    # From MPICH 4.1, MPL has a container of its own, for the compiler's default target.
    groups = (group for group in built.libmpi["gpu_containers"] if group["component"] != "mpich")
    archs = [target["arch"] for group in groups for target in group["targets"]]
    assert sorted(archs) == sorted(built.variant.gpu.archs)
    unknown = {check["rule"] for check in built.audit["checks"] if check["status"] == "unknown"}
    # The toolchain's UCX is not in the install.
    assert unknown <= {"gpu-transport-missing"}
    linking = ("needed-unresolved", "symbol-undefined", "plugin-unloadable")
    checks = (check for check in built.audit["checks"] if check["rule"] in linking)
    assert {check["reason"] for check in checks if check["status"] == "passed"} == {None}
    if built.variant.gpu.compress:
        assert built.libmpi["bytes"] < 40_000_000
        rows = (code for code in built.libmpi["gpu"] if code["arch"] in archs)
        assert all(code["bytes"] < code["unpacked_bytes"] for code in rows)


def test_yaksas_size_is_its_symbols_plus_all_kernels(built, inside):
    listing = inside(f"nm -S --defined-only {built.variant.prefix}/lib/libmpi.so").splitlines()
    rows = [line.split() for line in listing]
    # nvcc and hipcc add code to family of yaksa's objects that registers its kernels.
    yaksa_symbol = r"yaks|_Z.*yaksuri_|_ZL\d+__(nv|sti|cuda|fat)|__hip_module_"
    sizes = {
        row[0]: int(row[1], 16)
        for row in rows
        if len(row) == 4 and row[2] not in "bB" and re.match(yaksa_symbol, row[3])
    }
    kernels = sum(code["bytes"] for code in built.libmpi["gpu"])
    helpers = built.libmpi["gpu_components"].get("mpich", 0)
    assert helpers <= kernels / 100
    kernels -= helpers
    assert built.libmpi["gpu_components"].get("yaksa", 0) == kernels
    assert built.libmpi["components"]["yaksa"] - kernels == pytest.approx(sum(sizes.values()), 0.03)


def test_the_forecast_is_within_five_percent(built, tmp_path):
    command = [MPIAUDIT, "forecast", "--variant", built.variant.name, "--out", tmp_path]
    report = json.loads(subprocess.check_output([*command, "--json", "-"]))
    assert report["library_bytes"] == pytest.approx(built.libmpi["bytes"], rel=0.05)


def test_every_kernel_is_in_a_yaksa_family(built):
    command = [MPIAUDIT, "audit", built.run / "install" / built.libmpi["path"], "--kernels"]
    (file,) = json.loads(subprocess.check_output([*command, "--json", "-"]))["files"]
    expected = 0 if built.variant.gpu.backend == "none" else 3_720
    assert (
        sum(family["kernels"] for family in file["kernels"] if "yaksa" in family["name"])
        == expected
    )


def test_two_ranks_run(inside):
    assert "rank 1 of 2 got 0 2 4 6" in inside("mpicc two_ranks.c; mpiexec -n 2 ./a.out")
    assert "Fortran total 3" in inside("mpifort two_ranks.f90; mpiexec -n 2 ./a.out")


def test_the_probe_passes(built):
    report = json.loads(subprocess.check_output([MPIAUDIT, "measure", built.run, "--json", "-"]))
    (measurement,) = report["measurements"]
    statuses = {probe["name"]: probe["status"] for probe in measurement["probes"]}
    untried = "not-applicable" if built.variant.gpu.backend == "none" else "unknown"
    assert (statuses.pop("device-buffers"), set(statuses.values())) == (untried, {"passed"})
    assert measurement["library_sha256"] == built.libmpi["sha256"]
    assert measurement["glibc"] == load_toolchain(built.variant.toolchain).target_glibc


def test_no_build_details_leak_into_the_install(built, inside):
    shown = inside("unset MPICH_CC MPICH_CXX MPICH_FC; mpicc -show; mpicxx -show; mpifort -show")
    assert [line.split()[0] for line in shown.splitlines()] == ["gcc", "g++", "gfortran"]
    settings = (built.run / "install/lib/pkgconfig/mpich.pc").read_text()
    assert not re.search("/build|/opt/toolchain|-fallow", shown + settings)
    exports = inside(f"nm -D --defined-only {built.variant.prefix}/lib/libmpi.so").splitlines()
    kinds = {line.split()[1] for line in exports if "yaks" in line}
    # ROCm 5.2's clang exports a data symbol for family kernel, whatever visibility is asked for.
    assert kinds <= ({"D"} if built.variant.gpu.backend == "rocm" else set())


def test_images_are_counted_as_cuobjdump_counts_them(built, inside):
    if built.variant.gpu.backend != "cuda":
        pytest.skip("not a CUDA variant")
    listing = inside(f"cuobjdump -lelf {built.variant.prefix}/lib/libmpi.so")
    counted = Counter(re.findall(r"\.(sm_\d+)\.cubin", listing))
    cubins = [code for code in built.libmpi["gpu"] if code["kind"] == "cubin"]
    assert {code["arch"]: code["images"] for code in cubins} == counted
    extract = f"mkdir x; cd x; cuobjdump -xelf all {built.variant.prefix}/lib/libmpi.so >/dev/null"
    for code in cubins:
        total = inside(f"rm -rf x; {extract}; cat *.{code['arch']}.cubin | wc -c")
        assert code["unpacked_bytes"] == int(total)


def test_nvccs_debug_code_and_ptx_are_recognised(built, inside, tmp_path):
    if built.variant.gpu.backend != "cuda":
        pytest.skip("not a CUDA variant")
    nvcc = "nvcc -c -gencode arch=compute_80,code=[sm_80,compute_80] k.cu"
    kernel = "template <class T> __global__ void twice(T *p) { *p *= 2; } auto k = twice<int>;"
    inside(f"echo '{kernel}' > k.cu; {nvcc} -G -o debug.o; {nvcc} -lineinfo -o lines.o")
    result = audit_install([tmp_path / "work"], kernels=True)
    assert [f.path for f in result.findings if f.rule == "gpu-debug-code"] == ["debug.o"]
    (lines,) = (file for file in result.files if file.path == "lines.o")
    assert [(family.name, family.bytes) for family in lines.kernels] == [("twice", lines.gpu_bytes)]


def test_device_buffers_are_packed_and_sent(built, inside, tmp_path):
    if built.variant.gpu.backend != "cuda":
        pytest.skip("not a CUDA variant")
    inside("sh device_bundle.sh")
    if not Path("/dev/nvidiactl").exists():
        pytest.skip(f"no GPU here; on a node with one, run {tmp_path}/work/bundle/run")
    output = subprocess.check_output([tmp_path / "work/bundle/run"], text=True, timeout=300)
    assert output.count(": right") == 8


def test_the_kernels_second_compile_is_skipped_and_counted(built):
    log = (built.run / "logs/build.log").read_text()
    kernels = set(re.findall(r" -c (\S+\.(?:cu|hip))\b", log))
    assert bool(kernels) == (built.variant.gpu.backend != "none")
    yaksa_kernels = [path for path in kernels if "yaksuri_" in path]
    assert built.audit["provenance"]["kernel_compiles_skipped"] == len(yaksa_kernels)


def test_slimming_keeps_one_gpus_cubins(built, inside, tmp_path):
    if built.variant.gpu.backend != "cuda":
        pytest.skip("not a CUDA variant")
    arch, prefix = built.variant.gpu.archs[-1], built.variant.prefix
    command = [MPIAUDIT, "slim", built.run, "--keep", arch, "--to", tmp_path / "work/slim"]
    subprocess.run(command, check=True)
    # cuobjdump numbers the files, so their order depends on which others there are.
    digests = "cuobjdump -xelf all $0/lib/libmpi.so >/dev/null; "
    digests += f"sha256sum *.{arch}.cubin | cut -c-64 | sort | sha256sum"
    listings = [
        inside(f"rm -rf x; mkdir x; cd x; sh -ec '{digests}' {root}; ls").split()
        for root in (prefix, "/build/slim")
    ]
    assert listings[0][0] == listings[1][0]
    assert {name.split(".")[-2] for name in listings[1][2:]} == {arch}
    ranks = "mpicc two_ranks.c; LD_PRELOAD=/build/slim/lib/libmpi.so mpiexec -n 2 ./a.out"
    assert "rank 1 of 2 got 0 2 4 6" in inside(ranks)
