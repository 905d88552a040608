"""The Python interface, which the commands also use. Nothing here prints or exits."""

import json
import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from auditor.core.errors import MpiauditError as MpiauditError
from auditor.core.errors import UsageError
from auditor.core.model.audit import Audit
from auditor.core.model.diff import Diff
from auditor.core.model.findings import Check as Check
from auditor.core.model.findings import Finding as Finding
from auditor.core.model.install import File as File
from auditor.core.names import ProfileName, Severity
from auditor.core.paths import Paths, StrPath, as_paths, as_text
from auditor.core.run_directory import INSTALL
from auditor.pipeline.audit import with_baseline, with_peers
from auditor.pipeline.diff import compare
from auditor.pipeline.load import (
    Baseline,
    RunInputs,
    is_audited_run,
    load_baseline,
    load_peers,
    read_audit,
    read_audit_in,
    read_or_audit,
    single_install,
)
from auditor.pipeline.waivers import with_waivers
from auditor.report.formats import FORMATS
from auditor.spec import load
from auditor.spec.problems import SpecError as SpecError
from auditor.spec.variant import Variant
from auditor.spec.waivers import load_waivers
from auditor.workflows.audit import audit_paths

Format = Literal["html", "json", "markdown", "junit", "sarif", "sbom"]


def load_variant(
    variant: StrPath | None, overrides: Mapping[str, object] | Iterable[str] = ()
) -> Variant:
    """Load a shipped variant or a file. `overrides` maps keys to values, or lists `KEY=VALUE`."""
    if isinstance(overrides, Mapping):
        as_yaml = json.JSONEncoder(ensure_ascii=False, default=str).encode
        overrides = [f"{key}={as_yaml(value)}" for key, value in overrides.items()]
    settings = [overrides] if isinstance(overrides, str) else overrides
    return load.load_variant(None if variant is None else os.fspath(variant), settings)


def load_audit(path: StrPath) -> Audit:
    """Load a saved audit from a file or a run directory."""
    return read_audit_in(Path(path)) if Path(path).is_dir() else read_audit(Path(path))


def audit(
    paths: Paths,
    variant: Variant | StrPath | None = None,
    *,
    prefix: StrPath | None = None,
    profile: ProfileName | None = None,
    build_logs: Paths = (),
    baseline: Audit | Baseline | Paths = (),
    peers: Paths = (),
    targets: Paths = (),
    waivers: Paths = (),
    fail_on: Severity | None = None,
    kernels: bool = False,
    max_unpacked: int | None = None,
    spack_store: StrPath | None = None,
    modules: Paths = (),
    jobs: int | None = None,
    low_memory: bool = False,
) -> Audit:
    """Audit an install, as `mpiaudit audit` does. Its faults become findings, not exceptions."""
    if not (inputs := as_paths(paths)):
        raise UsageError("no path was given")
    _check_choice("fail_on", fail_on, (*get_args(Severity), None))
    _check_choice("profile", profile, (*get_args(ProfileName), None))
    prefix = None if prefix is None else os.fspath(prefix)
    if prefix is not None and not prefix.startswith("/"):
        raise UsageError(f"--prefix takes an absolute path, not {prefix!r}")
    loaded_waivers = load_waivers(*as_paths(waivers))
    expected, logs = _as_variant(variant), as_paths(build_logs)
    if run := RunInputs.among(inputs):
        expected, logs, prefix = expected or run.variant, [*run.logs, *logs], prefix or run.prefix
        fail_on = fail_on or (run.audit.fail_on if run.audit else None)
    earlier: Baseline | None
    if isinstance(baseline, Baseline):
        earlier = baseline
    elif isinstance(baseline, Audit):
        earlier = Baseline(baseline, ", ".join(baseline.location.roots))
    else:
        earlier = load_baseline(as_paths(baseline), max_unpacked)
    peer_audits = load_peers(as_paths(peers), max_unpacked)
    result = audit_paths(
        [path / INSTALL if is_audited_run(path) else path for path in inputs],
        expected,
        [*(run.toolchain_target if run else ()), *as_paths(targets)],
        prefix=prefix,
        fail_on=fail_on or "error",
        provenance=run.provenance if run else None,
        kernels=kernels,
        profile=profile,
        build_logs=list(dict.fromkeys(logs)),
        max_unpacked=max_unpacked,
        spack_store=None if spack_store is None else Path(spack_store),
        modules=as_paths(modules),
        jobs=jobs,
        low_memory=low_memory,
    )
    if run:
        result = run.with_earlier_results(result)
    if earlier:
        result = with_baseline(result, *earlier)
    if peer_audits:
        result = with_peers(result, peer_audits)
    return with_waivers(result, loaded_waivers) if loaded_waivers or run else result


def diff(
    old: Audit | Paths,
    new: Audit | Paths,
    variant: Variant | StrPath | None = None,
    *,
    fail_on: Severity | None = None,
    max_unpacked: int | None = None,
) -> Diff:
    """Compare two installs. Each is an `Audit`, a saved audit, or paths that `audit` accepts."""
    _check_choice("fail_on", fail_on, (*get_args(Severity), None))
    expected = _as_variant(variant)

    def load_side(side: Audit | Paths) -> tuple[Audit, str]:
        if isinstance(side, Audit):
            return single_install(side), side.location.roots[0]
        paths = as_paths(side)
        result = read_or_audit(paths, partial(audit, variant=expected, max_unpacked=max_unpacked))
        return result, as_text(paths[0])

    (before, old_label), (after, new_label) = load_side(old), load_side(new)
    if bool(before.installs) == bool(after.installs):
        after = with_baseline(after, before, old_label)
    names = Path(old_label).name, Path(new_label).name
    labels = names if all(names) and names[0] != names[1] else (old_label, new_label)
    return compare(before, after, labels, fail_on)


def render(result: Audit | Diff, format: Format = "html") -> str:
    """Return the report that the option `--FORMAT` writes. A diff has only `html` and `json`."""
    formats = FORMATS[type(result)]
    _check_choice("format", format, tuple(formats))
    return formats[format](result)


def _as_variant(variant: Variant | StrPath | None) -> Variant | None:
    return variant if variant is None or isinstance(variant, Variant) else load_variant(variant)


def _check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
