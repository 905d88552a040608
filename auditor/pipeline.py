"""The audit: inventory, rules, verdict."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from auditor import __version__
from auditor.combined import combined, with_install
from auditor.document import SEVERITIES, Audit, Check, Finding, Status, Verdict
from auditor.errors import UsageError
from auditor.files import value_digest
from auditor.inventory.facts import Install
from auditor.inventory.install import take_inventory
from auditor.inventory.spack.survey import survey
from auditor.provenance import Provenance
from auditor.rules.baseline import BASELINE_RULES
from auditor.rules.gpu_support import gpu_support
from auditor.rules.readable import UNREADABLE
from auditor.rules.registry import (
    RULES,
    Case,
    Fault,
    NoJudgementError,
    NotApplicableError,
    Rule,
    Severity,
)
from auditor.rules.remedies.plan import plan_remedies
from auditor.rules.surplus import waste
from auditor.spec.policy import ProfileName
from auditor.spec.spack.asked import with_spec
from auditor.spec.spack.recipe import PARTS_OF_MPI
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Variant

_LIBRARY_VERSION = re.compile(r"(?<=\.so)(\.\d+)+$")


def audit(
    paths: Sequence[Path],
    variant: Variant | None = None,
    *,
    prefix: str | None = None,
    fail_on: Severity = "error",
    provenance: Provenance | None = None,
    kernels: bool = False,
    profile: ProfileName | None = None,
    build_logs: Sequence[Path] = (),
    max_unpacked: int | None = None,
    spack_store: Path | None = None,
) -> Audit:
    if len(paths) == 1 and (mpis := survey(paths[0], spack_store)):
        if prefix or build_logs:
            raise UsageError(
                f"--prefix and --build-log are for one install, and {paths[0]} lists Spack's"
            )
        each = partial(audit, variant=variant, fail_on=fail_on, kernels=kernels, profile=profile)
        return combined(mpis, lambda path: each([path]))
    install = take_inventory(
        paths, variant, prefix, kernels=kernels, build_logs=build_logs, max_unpacked=max_unpacked
    )
    variant = with_spec(variant, install.spack_spec.node) if install.spack_spec else variant
    case = replace(
        case_of(install, variant, provenance.build_dir if provenance else None),
        asked_profile=profile,
        unknown_options=tuple(provenance.unknown_options or ()) if provenance else (),
    )
    checks, findings = judge(case, RULES)
    return Audit(
        tool_version=__version__,
        created=datetime.now(UTC).replace(microsecond=0),
        verdict=verdict(findings, fail_on),
        fail_on=fail_on,
        location=install.location,
        profile=case.profile.name,
        profile_from=case.profile.chosen_by,
        packages=install.packages,
        build_logs=[log.path for log in install.logs],
        identity=install.identity,
        findings=findings,
        checks=checks,
        remedies=case.remedies,
        waste=waste(install),
        gpu_support=gpu_support(install),
        variant=variant.as_data() if variant else None,
        provenance=provenance,
        files=[file.model_copy(update={"dynamic_symbols": None}) for file in install.files],
        links=install.links,
    )


def against(result: Audit, baseline: Audit, label: str) -> Audit:
    """The audit, judged anew by the rules that need a baseline. Saved facts are enough for them."""
    if len(result.installs) > 1 or len(baseline.installs) > 1:
        raise UsageError("a baseline is for one install; name one MPI's prefix, not the store")
    baseline = baseline.installs[0] if baseline.installs else baseline
    if result.installs:
        return with_install(result, against(result.installs[0], baseline, label))
    variant = Variant.model_validate({"policy": (result.variant or {}).get("policy")})
    case = Case(_facts(result), variant, asked_profile=result.profile, baseline=_facts(baseline))
    checks, findings = judge(case, BASELINE_RULES)
    checks += [each for each in result.checks if each.rule not in BASELINE_RULES]
    findings += [each for each in result.findings if each.rule not in BASELINE_RULES]
    return result.model_copy(
        update={
            "baseline": label,
            "verdict": verdict(findings, result.fail_on),
            "checks": sorted(checks, key=lambda each: each.rule),
            "findings": sorted(findings, key=lambda each: SEVERITIES.index(each.severity)),
        }
    )


def _facts(saved: Audit) -> Install:
    return Install(
        location=saved.location,
        identity=saved.identity,
        files=saved.files,
        links=saved.links,
        packages=saved.packages,
    )


def case_of(install: Install, variant: Variant | None, build_dir: str | None = None) -> Case:
    toolchain = load_toolchain(variant.toolchain) if variant and variant.toolchain else None
    return Case(install, variant, build_dir, toolchain, plan_remedies(install, variant, toolchain))


def judge(case: Case, rule_ids: Iterable[str]) -> tuple[list[Check], list[Finding]]:
    """The findings come gravest first."""
    outcomes = [_apply(RULES[rule_id], case) for rule_id in sorted(rule_ids)]
    findings = [finding for _, found in outcomes for finding in found]
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return [check for check, _ in outcomes], findings


def _apply(rule: Rule, case: Case) -> tuple[Check, list[Finding]]:
    asked = (case.policy.severity or {}).get(rule.id)
    level = asked or case.profile.severity.get(rule.id, rule.severity)
    findings: dict[tuple[str, str], Finding] = {}
    status: Status = "passed"
    reason = None
    try:
        if level == "off":
            raise NotApplicableError("the policy turns it off")
        for fault in rule.check(case):
            # Only a site overrules what the rule itself finds less grave than usual.
            own = "note" if _is_anothers(fault.path, case) else fault.severity or level
            severity = level if asked else max(level, own, key=SEVERITIES.index)
            findings.setdefault((fault.path, fault.subject), _finding(rule, fault, severity, case))
    except NoJudgementError as why:
        status, reason = why.status, str(why)
    if findings:
        status, reason = "failed", None
    elif status == "passed" and any(file.error for file in case.install.files):
        status, reason = "unknown", "not every file could be read"
    check = Check(rule=rule.id, status=status, summary=rule.summary, reason=reason)
    return check, list(findings.values())


def _is_anothers(path: str, case: Case) -> bool:
    """A fault in a dependency, such as CUDA's runtime, is not this build's to mend."""
    dependency = case.install.dependency_at(path)
    return dependency is not None and dependency.name not in PARTS_OF_MPI


def _finding(rule: Rule, fault: Fault, severity: Severity, case: Case) -> Finding:
    # The same fault keeps its fingerprint through a version bump or a move.
    prefix = case.install.location.prefix
    subject = re.sub(f"^{re.escape(prefix)}(?=/|$)", "$PREFIX", fault.subject)
    path = fault.path
    if dependency := case.install.dependency_at(path):
        path = f"^{dependency.name}{path.removeprefix(str(dependency.folder))}"
    lasting = [rule.id, *(_LIBRARY_VERSION.sub("", text) for text in (path, subject))]
    return Finding(
        rule=rule.id,
        severity=severity,
        path=fault.path,
        subject=fault.subject,
        message=fault.message,
        remedy=fault.remedy or rule.remedy,
        fingerprint=value_digest(lasting)[:16],
        see_remedies=fault.see_remedies,
        line=fault.line,
        evidence=fault.evidence,
    )


def verdict(findings: list[Finding], fail_on: Severity) -> Verdict:
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    if any(each.severity in failing and each.rule != UNREADABLE for each in findings):
        return "fail"
    return "incomplete" if any(each.rule == UNREADABLE for each in findings) else "pass"
