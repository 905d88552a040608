"""Run the probe on Debian's MPICH, with faults injected through MPI's profiling interface."""

import json
from pathlib import Path

import pytest

from auditor.core.files import file_digest
from tests.support.binaries import library

FLIPS_A_BIT = """
#include <mpi.h>
int MPI_Sendrecv(const void *from, int n, MPI_Datatype sent, int to, int tag, void *into, int m,
                 MPI_Datatype type, int source, int wanted, MPI_Comm comm, MPI_Status *status) {
    int result = PMPI_Sendrecv(from, n, sent, to, tag, into, m, type, source, wanted, comm, status);
    ((char *)into)[%d] ^= 1;
    return result;
}
"""
WRONG_SUM = """
#include <mpi.h>
int MPI_Allreduce(const void *a, void *b, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    return PMPI_Allreduce(a, b, n, type, type == MPI_DOUBLE ? MPI_MAX : op, comm);
}
"""
GPU_RUNTIME = """
#include <stdlib.h>
#include <string.h>
int cudaGetDeviceCount(int *count) { *count = %d; return !*count; }
int cudaMalloc(void **buffer, size_t bytes) { *buffer = malloc(bytes); return 0; }
int cudaMemcpy(void *to, void *from, size_t n, int kind) { memcpy(to, from, n - %d); return 0; }
int cudaDeviceSynchronize(void) { return 0; }
"""


@pytest.fixture
def measure(mpiaudit, write, tmp_path):
    def run(*arguments, shim="", links="", mpiexec='exec mpiexec.mpich "$@"'):
        extra = f"'{write(shim, 'shim.c')}' -Wl,--no-as-needed {links}"
        for name, line in {"mpicc": f'exec mpicc.mpich {extra} "$@"', "mpiexec": mpiexec}.items():
            if line:
                write(f"#!/bin/sh\n{line}\n", f"an mpi/bin/{name}").chmod(0o755)
        outcome = mpiaudit("measure", "--prefix=an mpi", "--ranks=1,2", "--json=-", *arguments)
        probes = outcome.json["measurements"][0]["probes"]
        outcome.statuses = {probe["name"]: probe["status"] for probe in probes}
        outcome.failed = {p["name"]: p["reason"] for p in probes if p["status"] == "failed"}
        return outcome

    return run


def test_every_library_that_a_rank_loaded_is_recorded(measure, tmp_path):
    extra = library(tmp_path / "elsewhere/libextra.so")
    (measurement,) = measure(links=str(extra)).json["measurements"]
    assert measurement["libraries"][str(extra)] == file_digest(extra)
    assert measurement["library_sha256"] in measurement["libraries"].values()


def test_a_working_mpi_passes_and_is_measured(measure, tmp_path):
    outcome = measure()
    assert outcome.statuses.pop("device-buffers") == "not-applicable"
    assert (outcome.code, set(outcome.statuses.values())) == (0, {"passed"})
    latency, packing, memory = (table["rows"] for table in outcome.json["results"])
    assert [row["bytes"] for row in latency] == [4**n for n in range(11)]
    assert [row["depth"] for row in packing] == [2, 3, 4] * 2
    assert [row["ranks"] for row in memory] == [1, 2]
    assert all(
        0 < r["proportional_bytes"] < r["resident_bytes"] < r["virtual_bytes"] for r in memory
    )
    assert "libmpich" in outcome.json["measurements"][0]["library"]
    (directory,) = (tmp_path / "mpiaudit-out/measurements").iterdir()
    assert json.loads((directory / "measurement.json").read_text()) == outcome.json
    assert [path.name for path in (directory / "logs").iterdir()] == ["measure.log"]


@pytest.mark.parametrize(
    ("shim", "probe"),
    [(FLIPS_A_BIT % 0, "datatypes"), (FLIPS_A_BIT % 14, "datatypes"), (WRONG_SUM, "collectives")],
    ids=["an element", "a gap", "a sum"],
)
def test_one_wrong_bit_fails(measure, shim, probe):
    outcome = measure(shim=shim)
    assert (outcome.code, list(outcome.failed)) == (1, [probe])
    assert "Wrong" in outcome.failed[probe]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shim": "not C"}, "error"),
        ({"mpiexec": "exit 0"}, "ended early"),
        ({"mpiexec": "echo 'Fatal error: no fabric'; exit 9"}, "status 9: Fatal error: no fabric"),
        ({"mpiexec": "sleep 60"}, "stopped after 5 s"),
        ({"mpiexec": "exec sleep 60 >/dev/null 2>&1"}, "stopped after 5 s"),
        ({"mpiexec": 'shift 2; exec "$@"'}, "another MPI's launcher"),
    ],
)
def test_a_probe_that_cannot_run_fails(measure, options, message):
    arguments = ["--timeout=5s"] if "5 s" in message else []
    outcome = measure(*arguments, **options)
    assert (outcome.code, outcome.statuses["collectives"] == "passed") == (1, False)
    assert message in next(iter(outcome.failed.values()))


def test_with_no_launcher_nothing_is_known(measure):
    outcome = measure(mpiexec=None)
    assert (outcome.code, outcome.statuses["collectives"]) == (4, "unknown")
    assert measure("--launcher=mpiexec.mpich -l", mpiexec=None).statuses["latency"] == "passed"


@pytest.mark.parametrize(
    ("gpus", "lost", "status"), [(0, 0, "unknown"), (1, 0, "passed"), (1, 64, "failed")]
)
def test_device_buffers_go_through_the_librarys_runtime(measure, tmp_path, gpus, lost, status):
    """The runtime is a fake, whose device memory is host memory."""
    runtime = library(tmp_path / "libcudart.so", source=GPU_RUNTIME % (gpus, lost))
    outcome = measure(links=str(runtime))
    assert (outcome.statuses["device-buffers"], outcome.statuses["datatypes"]) == (status, "passed")
    (log,) = tmp_path.glob("mpiaudit-out/measurements/*/logs/measure.log")
    assert ("MPIR_CVAR_ENABLE_GPU=0" in log.read_text()) == (not gpus)


def test_a_build_that_cannot_run_fails_its_audit(mpiaudit, variant, tmp_path):
    outcome = mpiaudit("build", "--variant", variant, "--measure", "--out=out", "--json=-")
    errors = [
        (f["rule"], f["subject"]) for f in outcome.json["findings"] if f["severity"] == "error"
    ]
    assert (outcome.code, errors) == (1, [("probe-failed", "compile")])
    assert mpiaudit("evidence", "out/tiny/latest").code == 1
    assert mpiaudit("measure", "out/tiny/latest").code == 1


def test_an_install_that_would_hide_the_toolchain_is_not_blamed(mpiaudit, variant):
    outcome = mpiaudit("measure", "--variant", variant, "--set=prefix=/usr", "--json=-")
    probes = outcome.json["measurements"][0]["probes"]
    assert (outcome.code, {probe["status"] for probe in probes}) == (4, {"unknown"})
    assert "/usr would hide the container's compilers" in probes[0]["reason"]


@pytest.mark.parametrize("options", [[], ["--set=mpich.version=4.1.1"]])
def test_an_audit_next_to_an_install_is_not_a_run(mpiaudit, tmp_path, options):
    library(tmp_path / "manual/install/lib/libmpi.so")
    mpiaudit("audit", "manual/install", "--json=manual/audit.json", *options)
    outcome = mpiaudit("measure", "manual")
    assert (outcome.code, "use --prefix" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give one of"),
        (["--prefix=."], "has no executable bin/mpicc"),
        (["."], "use --prefix"),
        (["--prefix=.", "--ranks=0"], "counts such as"),
    ],
)
def test_bad_arguments_leave_no_files(mpiaudit, tmp_path, arguments, message):
    outcome = mpiaudit("measure", *arguments)
    assert (outcome.code, message in outcome.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_copy_whose_programs_load_the_original_does_not_pass(measure, tmp_path):
    loaded = Path(measure().json["measurements"][0]["library"])
    (own := tmp_path / "an mpi/lib" / loaded.name).parent.mkdir()
    own.write_bytes(loaded.read_bytes() + b"\0")
    outcome = measure()
    assert (outcome.code, set(outcome.statuses.values())) == (4, {"unknown"})
