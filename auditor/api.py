"""What scripts call, and the commands too. Nothing here prints or exits."""

import json
import os
from collections.abc import Iterable, Mapping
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
from auditor.pipeline.audit import audit_install, with_baseline, with_peers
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

Format = Literal["html", "json", "markdown", "junit", "sarif"]


def load_variant(
    variant: StrPath | None, overrides: Mapping[str, object] | Iterable[str] = ()
) -> Variant:
    """A shipped variant or a file. `overrides` maps keys to values, or lists `KEY=VALUE`."""
    if isinstance(overrides, Mapping):
        as_yaml = json.JSONEncoder(ensure_ascii=False, default=str).encode
        overrides = [f"{key}={as_yaml(value)}" for key, value in overrides.items()]
    settings = [overrides] if isinstance(overrides, str) else overrides
    return load.load_variant(None if variant is None else os.fspath(variant), settings)


def load_audit(path: StrPath) -> Audit:
    """A saved audit, or the one in a run's directory."""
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
    waivers: Paths = (),
    fail_on: Severity | None = None,
    kernels: bool = False,
    max_unpacked: int | None = None,
    spack_store: StrPath | None = None,
    jobs: int | None = None,
) -> Audit:
    """As `mpiaudit audit`. A fault of the install is a finding, and never an exception."""
    if not (inputs := as_paths(paths)):
        raise UsageError("no path was given")
    _check_choice("fail_on", fail_on, (*get_args(Severity), None))
    _check_choice("profile", profile, (*get_args(ProfileName), None))
    home = None if prefix is None else os.fspath(prefix)
    if home is not None and not home.startswith("/"):
        raise UsageError(f"--prefix takes an absolute path, not {home!r}")
    excuses = load_waivers(*as_paths(waivers))
    asked, logs = _variant(variant), as_paths(build_logs)
    if run := RunInputs.among(inputs):
        asked, logs, home = asked or run.variant, [*run.logs, *logs], home or run.prefix
        fail_on = fail_on or (run.audit.fail_on if run.audit else None)
    earlier: Baseline | None
    if isinstance(baseline, Baseline):
        earlier = baseline
    elif isinstance(baseline, Audit):
        earlier = Baseline(baseline, ", ".join(baseline.location.roots))
    else:
        earlier = load_baseline(as_paths(baseline), max_unpacked)
    others = load_peers(as_paths(peers), max_unpacked)
    result = audit_install(
        [path / INSTALL if is_audited_run(path) else path for path in inputs],
        asked,
        prefix=home,
        fail_on=fail_on or "error",
        provenance=run.provenance if run else None,
        kernels=kernels,
        profile=profile,
        build_logs=list(dict.fromkeys(logs)),
        max_unpacked=max_unpacked,
        spack_store=None if spack_store is None else Path(spack_store),
        jobs=jobs,
    )
    if run:
        result = run.with_earlier_results(result)
    if earlier:
        result = with_baseline(result, *earlier)
    if others:
        result = with_peers(result, others)
    return with_waivers(result, excuses) if excuses or run else result


def diff(
    old: Audit | Paths,
    new: Audit | Paths,
    variant: Variant | StrPath | None = None,
    *,
    fail_on: Severity | None = None,
    max_unpacked: int | None = None,
) -> Diff:
    """As `mpiaudit diff`. A side is an audit, a saved one, or whatever `audit` takes."""
    _check_choice("fail_on", fail_on, (*get_args(Severity), None))
    asked = _variant(variant)

    def side(given: Audit | Paths) -> tuple[Audit, str]:
        if isinstance(given, Audit):
            return single_install(given), given.location.roots[0]
        paths = as_paths(given)
        found = read_or_audit(paths, lambda each: audit(each, asked, max_unpacked=max_unpacked))
        return found, as_text(paths[0])

    (before, old_label), (after, new_label) = side(old), side(new)
    if not before.installs and not after.installs:
        after = with_baseline(after, before, old_label)
    names = Path(old_label).name, Path(new_label).name
    labels = names if all(names) and names[0] != names[1] else (old_label, new_label)
    return compare(before, after, labels, fail_on)


def render(result: Audit | Diff, format: Format = "html") -> str:
    """What the option of that name writes. A diff has only `html` and `json`."""
    formats = FORMATS[type(result)]
    _check_choice("format", format, tuple(formats))
    return formats[format](result)


def _variant(given: Variant | StrPath | None) -> Variant | None:
    return given if given is None or isinstance(given, Variant) else load_variant(given)


def _check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{name} is one of {', '.join(map(repr, choices))}, not {value!r}")
