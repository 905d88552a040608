"""Synthetic documents of every kind, with as many files as a test asks for."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from auditor.core.model.audit import Audit, SkippedInstall
from auditor.core.model.diff import Change, Delta, Diff, DiffSide, FileChange, InputChange
from auditor.core.model.evidence import CheckedTable, Evidence, Measurement, Probe
from auditor.core.model.findings import Check, Finding, Waiver, compute_verdict, sort_by_severity
from auditor.core.model.forecast import Forecast, GroupForecast
from auditor.core.model.gpu import GpuCode
from auditor.core.model.history import CellMetrics, CellResult, Comparison, Night
from auditor.core.model.install import File, Link, Location, Package
from auditor.core.model.signoff import ApprovedBuild, Signoff, TreeContents, make_item
from auditor.core.model.slim import Slimming
from auditor.pipeline.store import with_installs
from auditor.workflows.matrix.history import History

NOW = datetime(2026, 3, 1, tzinfo=UTC)
STAMP = {"tool_version": "1.0", "created": NOW}
DIGEST = "0123456789abcdef" * 4
LIBRARY = "lib/libmpi.so.12"
RULES = ("oversized-file", "rpath-build-dir", "rpath-stubs", "debug-info", "exec-stack")
WAIVER = Waiver(
    rule="rpath-stubs",
    path="*",
    subject="*",
    reason="Known upstream",
    owner="packaging",
    expires=NOW.date(),
    file="waivers.yaml",
)
PLAN = {
    "path": LIBRARY,
    "library_bytes": 100_000_000,
    "install_bytes": 900_000_000,
    "cause": "60.0 MB is yaksa's GPU kernels.",
    "steps": [
        {
            "id": "compress",
            "title": "Compress the kernels",
            "variant": {"gpu.compress": True, "gpu.archs": ["sm_80"]},
            "configure": "NVCC_FLAGS='-Xfatbin -compress-all'",
            "spack": "mpich +cuda cuda_arch=80",
            "cost": "They are unpacked when a program starts.",
            "library_bytes": 50_000_000,
            "install_bytes": 850_000_000,
        }
    ],
}


def finding(rule, severity, path, subject, **more):
    fields = {"message": f"Has a problem with {subject}.", "remedy": f"Repair {subject}.", **more}
    return Finding(
        rule=rule, severity=severity, path=path, subject=subject, fingerprint=DIGEST[:16], **fields
    )


def plugin(number):
    return f"lib/plugins/set{number % 7}/part{number % 91}/libplugin{number}.so"


def findings(files):
    """Each plugin has three distinct findings. Only the last plugin has `exec-stack`."""
    issues = [finding("oversized-file", "error", LIBRARY, "size", see_remedies=True)]
    for n in range(files):
        issues += [
            finding("debug-info", "note", plugin(n), f".debug_{n}"),
            finding("rpath-build-dir", "error", plugin(n), f"/build/{n}", evidence="RUNPATH"),
            finding("rpath-stubs", "warning", plugin(n), f"/stubs/{n}"),
        ]
    issues.append(finding("exec-stack", "error", plugin(files - 1), "stack"))
    issues.append(finding("rpath-stubs", "warning", LIBRARY, "/cuda", waived=True, waiver=WAIVER))
    return sort_by_severity(issues)


def checks(rules=RULES):
    unknown = Check(rule="unoptimized", status="unknown", summary="No -O.", reason="no flags")
    failed = (Check(rule=rule, status="failed", summary=f"What {rule} finds.") for rule in rules)
    return [*failed, unknown]


def binary(path, size, **more):
    sections = {".text": size // 2, ".rodata": size // 4, ".debug_info": size - size * 3 // 4}
    sections[".rodata"] += size - sum(sections.values())
    fields = {"sections": sections, "sha256": DIGEST, "needed": ["libc.so.6"], **more}
    return File(path=path, kind="shared-library", bytes=size, **fields)


def library():
    gpu = [
        GpuCode(arch=arch, kind="cubin", section=section, images=3, bytes=n, unpacked_bytes=2 * n)
        for arch, section, n in [
            ("sm_70", ".nv_fatbin", 20_000_000),
            ("sm_80", ".nv_fatbin", 30_000_000),
            ("sm_80", "__nv_relfatbin", 10_000_000),
        ]
    ]
    return binary(
        LIBRARY,
        100_000_000,
        sections={".nv_fatbin": 50_000_000, ".text": 40_000_000, "__nv_relfatbin": 10_000_000},
        components={"yaksa": 85_000_000, "mpich": 10_000_000, "[unattributed]": 5_000_000},
        symbols={"yaksuri_pack": 900, "MPI_Init": 100},
        gpu=gpu,
        kernels=[{"name": "yaksa pack", "kernels": 9, "bytes": 900, "unpacked_bytes": 1800}],
        soname="libmpi.so.12",
        search_paths=[{"tag": "RUNPATH", "entry": "/cuda"}],
    )


def audit(files=3):
    issues = findings(files)
    source = {"path": LIBRARY, "source": "symbol MPII_Version_string"}
    identity = {"implementation": "mpich", "version": "4.1.1", "configure": "--with-cuda=/cuda"}
    plugins = [binary(plugin(n), 20_000 + 40_000_000 // (n + 2)) for n in range(files)]
    return Audit(
        **STAMP,
        verdict=compute_verdict(issues, [], "error"),
        fail_on="error",
        location=Location(roots=["/sw/mpich"], prefix="/sw/mpich", prefix_from="assumed"),
        packages=[Package(label="mpich", profile="spack")],
        identity=identity | {"evidence": dict.fromkeys(identity, source)},
        findings=issues,
        checks=checks(),
        remedies=PLAN,
        gpu_support={
            "path": LIBRARY,
            "gpus": [
                {"name": "P100", "arch": "sm_60", "runs": "no", "code": []},
                {"name": "A100", "arch": "sm_80", "runs": "yes", "code": ["sm_80"]},
            ],
        },
        address_table={"entry_bytes": 8, "netmod": "ucx", "vcis": 1, "limit": 10**9}
        | {"nodes": 768, "ranks_per_node": 96, "bytes_per_node": 56_623_104},
        probes=[Probe(name="datatypes", status="unknown", reason="no launcher")],
        files=[library(), *plugins, File(path="include/mpi.h", bytes=9_000_000)],
        links=[Link(path="lib/elsewhere", target="/opt")],
    )


def store(installs=2, files=3):
    one = audit(files)
    places = (one.location.model_copy(update={"roots": [f"/sw/{n}"]}) for n in range(installs))
    absent = SkippedInstall(spec="mpich@5", reason="is not installed.")
    combined = one.model_copy(update={"findings": [], "unaudited": [absent]})
    return with_installs(combined, [one.model_copy(update={"location": place}) for place in places])


def forecast():
    return Forecast(
        **STAMP,
        verdict="fail",
        fail_on="error",
        library_bytes=100_000_000,
        low=90_000_000,
        high=110_000_000,
        budget_bytes=60_000_000,
        archive_bytes=None,
        compile_seconds=900,
        cpu_seconds=1800,
        jobs=2,
        seconds=90,
        groups=[
            GroupForecast(name="kernels", files=300, sampled=9, bytes=60_000_000, cpu_seconds=900)
        ],
        gpu=library().gpu,
        findings=findings(1)[:1],
        checks=checks(RULES[:1]),
        remedies=PLAN,
        variant={"name": "cuda11.2"},
    )


def slimming(files=3):
    slimmed = {
        "path": LIBRARY,
        "status": "slimmed",
        "bytes_before": 100_000_000,
        "bytes_after": 45_000_000,
        "sha256_before": DIGEST,
        "sha256_after": DIGEST,
        "architectures": [
            {"arch": "sm_70", "bytes_before": 30_000_000, "bytes_after": 0},
            {"arch": "sm_80", "bytes_before": 30_000_000, "bytes_after": 5_000_000},
        ],
        "gpus_kept": ["A100"],
        "gpus_lost": ["V100"],
        "notices": ["This is a vendor's library."],
    }
    refused = slimmed | {"status": "refused", "reason": "it is damaged", "bytes_after": 100_000_000}
    return Slimming(
        **STAMP,
        verdict="pass",
        source="/sw/mpich",
        destination="/sw/slim",
        is_dry_run=False,
        keep=["sm_80"],
        codec="lz4",
        problems=[],
        notices=["Deploy the copy in its place."],
        files=[slimmed, *(refused | {"path": plugin(number)} for number in range(files))],
    )


def diff(files=3):
    changed = [
        FileChange(
            old=plugin(n),
            new=plugin(n),
            old_bytes=1000,
            new_bytes=1000 + files - n,
            delta_bytes=files - n,
            components={"yaksa": files - n},
            sections={".text": files - n + 8, ".data": -8},
            gpu={"sm_80": 8},
            facts=[Change(name="SONAME", old="liba.so.1", new="liba.so.2")],
            needed=Delta(added=["libcuda.so.1"]),
            exports=Delta(removed=[f"function{k}" for k in range(1 if n else files)]),
        )
        for n in range(files)
    ]
    return Diff(
        **STAMP,
        verdict="fail",
        old=DiffSide(label="last week", bytes=1_000_000, verdict="pass"),
        new=DiffSide(label="today", bytes=3_000_000, verdict="fail"),
        delta_bytes=2_000_000,
        summary=["libmpi.so.12 grew by 2,000,000 bytes."],
        inputs=[InputChange(kind="source", name=plugin(n), old="a", new="b") for n in range(files)],
        identity=[Change(name="version", old="4.1.1", new="4.2.3")],
        configure=Delta(added=["--enable-g"]),
        compilers={"cc": Delta(removed=["-O2"])},
        glibc=None,
        files=changed,
        unchanged_files=7,
        links=Delta(added=[f"libplugin{n}.so.1" for n in range(files)]),
        new_findings=findings(files),
        fixed_findings=findings(files)[::-1],
    )


def evidence():
    rows = [{"bytes": 2**n, "t_usec": 1.5 + n} for n in range(12)]
    table = {"kind": "imb", "name": "PingPong", "source": "imb.txt", "latency": "t_usec"}
    table |= {"columns": {"bytes": "#bytes", "t_usec": "t[usec]"}, "rows": rows}
    line = {"line": 9, "text": "UCX WARN"}
    probes = [Probe(name="datatypes", status="unknown", reason="no launcher")]
    machine = {"name": "cpu-ucx", "where": "host", "machine": "x86_64", "cores": 2}
    return Evidence(
        **STAMP,
        verdict="fail",
        fail_on="error",
        sources=["imb.txt"],
        findings=[finding("benchmark-incomplete", "error", "imb.txt", "PingPong", line=9)],
        checks=checks(["benchmark-incomplete"]),
        results=[
            CheckedTable(**table, baseline=table, messages=[line], explanation=["It is linear."]),
            CheckedTable(**table, complete=False, problems=[line]),
        ],
        measurements=[
            Measurement(**machine, library=LIBRARY, library_sha256=DIGEST, probes=probes)
        ],
    )


def signoff(files=3, variants=2):
    issues, items, builds = findings(files), [], []
    for name in (f"variant{n}" for n in range(variants)):
        items += [
            make_item(name, "built", "passed", "4.1.1 ch4:ucx"),
            make_item(name, "audit", "failed", "Findings of exec-stack.", issues[:-1], name),
            make_item(name, "rule rpath-stubs", "waived", "Waived: 1 finding.", issues[-1:], name),
        ]
        install = TreeContents(files=dict.fromkeys(map(plugin, range(files)), DIGEST))
        fields = {"library": LIBRARY, "library_sha256": DIGEST, "beside": {"audit.json": DIGEST}}
        builds.append(ApprovedBuild(variant=name, run=f"/runs/{name}", install=install, **fields))
    items.append(make_item("By hand", "fabric", "pending", "A job ran between two nodes"))
    fields = {"checklist": "release", "description": "For users"}
    inputs = {"release.yaml": DIGEST}
    return Signoff(**STAMP, verdict="fail", items=items, builds=builds, inputs=inputs, **fields)


def history(site, nights=3, edit=lambda result: result):
    """On the last night one cell has grown and fails, and another no longer builds."""
    saved, cells = History(site), ["cpu-ucx", "cuda11.2", "rocm5.2"]
    for number in range(nights):
        started = NOW + timedelta(days=number)
        name = f"{started:%Y-%m-%d}"
        saved.save_night(Night(matrix="nightly", night=name, started=started, cells=cells))
        results = [_result(cell, 10_000_000 * n + 9000 * number) for n, cell in enumerate(cells, 1)]
        if number == nights - 1:
            cause = InputChange(kind="spec", name="gpu.compress", old="true", new="false")
            since = Comparison(night=f"{NOW:%Y-%m-%d}", inputs=[cause], summary=["libmpi grew."])
            fields = {"baseline": since, "previous": since}
            grew = f"size-regression in {LIBRARY}: Grew by 380.0 MB."
            results[1:] = [
                _result(cells[1], 400_000_000, verdict="fail", reasons=[grew], **fields),
                CellResult(cell=cells[2], verdict="error", reasons=["make failed:\nmpi.c:1: no"]),
            ]
        for result in results:
            saved.save_result(name, edit(result))
    return saved


def _result(cell, size, verdict="pass", **more):
    parts = Counter(gpu=size, code=size // 2, other=size // 2)
    sizes = {"library_bytes": size, "install_bytes": parts.total(), "parts": parts}
    measures = CellMetrics(library=LIBRARY, build_seconds=600, cached=False, **sizes)
    return CellResult(cell=cell, axes={"variant": cell}, verdict=verdict, measures=measures, **more)


def with_text(value, text):
    """Append `text` to every free-text field, and to names that are dictionary keys."""
    if isinstance(value, BaseModel):
        free_fields = (
            name
            for name, field in type(value).model_fields.items()
            if name not in _FIXED and "Literal" not in repr(field.annotation)
        )
        return value.model_copy(update={n: with_text(getattr(value, n), text) for n in free_fields})
    if isinstance(value, dict):
        return {
            key + text if isinstance(item, int) else key: with_text(item, text)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [with_text(item, text) for item in value]
    return value + text if isinstance(value, str) else value


# These fields contain fixed identifiers, validated names, or keys into other fields.
_FIXED = {"rule", "id", "cell", "night", "parts", "rows", "latency", "tool_version"}
