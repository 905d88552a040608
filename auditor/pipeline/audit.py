"""Audit an install: scan its files, run the rules and compute the verdict."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.finding_key import FindingKey
from auditor.core.model.audit import Audit
from auditor.core.model.base import now
from auditor.core.model.evidence import Probe
from auditor.core.model.findings import Check, Finding, compute_verdict
from auditor.core.model.install import File, Install, SizeReference
from auditor.core.model.prefix import configured_prefix
from auditor.core.model.provenance import Provenance
from auditor.core.model.system import System
from auditor.core.names import ProfileName, Severity
from auditor.core.paths import as_text
from auditor.core.version import __version__
from auditor.inventory.install import scan_install
from auditor.inventory.spack.survey import find_spack_installs
from auditor.pipeline.checker import (
    RuleResults,
    combine_results,
    run_rule,
    run_scoped_rules,
    saved_policy,
    with_results,
)
from auditor.pipeline.store import audit_store, with_installs
from auditor.pipeline.targets import merge_targets, with_target_gpus
from auditor.pipeline.waivers import with_waivers
from auditor.rules.address_table import table_if_known
from auditor.rules.analysis.gpu import gpu_support
from auditor.rules.analysis.size import measure_waste
from auditor.rules.context import RuleContext
from auditor.rules.registry import RULES, Rule, rules_in_scope, rules_needing
from auditor.rules.remedies.gpu_advice import gpu_advice
from auditor.rules.remedies.plan import plan_remedies
from auditor.rules.requirements import node_requirements
from auditor.spec.spack.asked import apply_spack_spec
from auditor.spec.spack.recipe import PARTS_OF_MPI
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Variant


def audit_install(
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
    jobs: int | None = None,
    targets: Sequence[System] = (),
) -> Audit:
    if len(paths) == 1 and (installs := find_spack_installs(paths[0], spack_store)):
        if prefix or build_logs:
            raise UsageError(
                f"--prefix and --build-log are for one install; name its prefix, not {paths[0]}"
            )
        audit = partial(audit_install, fail_on=fail_on, kernels=kernels, profile=profile, jobs=jobs)
        return audit_store(installs, lambda path: audit([path], variant, targets=targets))
    install = scan_install(
        paths,
        variant,
        prefix,
        kernels=kernels,
        build_logs=build_logs,
        max_unpacked=max_unpacked,
        jobs=jobs,
    )
    variant = apply_spack_spec(variant, install.spack_spec.node) if install.spack_spec else variant
    context = replace(
        make_context(install, with_target_gpus(variant, install, targets), provenance),
        targets=targets,
        asked_profile=profile,
        is_built_here=provenance is not None,
        unknown_options=tuple(provenance.unknown_options or ()) if provenance else (),
    )
    checks, findings = run_rules(context, rules_in_scope("install"))
    result = Audit(
        tool_version=__version__,
        created=now(),
        verdict=compute_verdict(findings, checks, fail_on),
        fail_on=fail_on,
        location=install.location,
        profile=context.profile.name,
        profile_from=context.profile.chosen_by,
        packages=install.packages,
        build_logs=[log.path for log in install.logs],
        targets=[target.facts for target in targets],
        requirements=node_requirements(context),
        identity=install.identity,
        findings=findings,
        checks=checks,
        remedies=context.remedies,
        waste=measure_waste(install),
        gpu_support=gpu_support(install),
        gpu_advice=gpu_advice(
            install,
            context.variant.gpu.archs if context.variant else [],
            context.remedies,
            partial(_path_for_command, paths),
        ),
        address_table=table_if_known(context),
        variant=variant.as_data() if variant else None,
        overrides=variant.overrides if variant else [],
        provenance=provenance,
        files=list(map(_drop_unsaved_fields, install.files)),
        links=install.links,
    )
    return with_waivers(with_probes(result, []), [])


def _path_for_command(paths: Sequence[Path], name: str) -> str:
    """A package must be unpacked first, so its files keep their names in it."""
    for path in paths:
        if path.is_file() and as_text(path.resolve().name) == name:
            return as_text(path)
        if os.path.isfile(path / name):  # noqa: PTH113 - Path raises for a name that is too long.
            return as_text(path / name)
    return name


def _drop_unsaved_fields(file: File) -> File:
    unsaved = {"dynamic_symbols": None, "has_empty_runpath": False, "has_nodefaultlib": False}
    return file.model_copy(update=unsaved) if file.is_linked else file


def with_baseline(
    result: Audit, baseline: Audit, label: str, reference: SizeReference | None = None
) -> Audit:
    """Add the results of the rules that need a baseline. These rules read only saved facts."""
    earlier = _saved_install(_require_single(baseline, "a baseline"))
    context = context_from_audit(_require_single(result, "a baseline"))
    context = replace(context, baseline=earlier, reference=reference)
    outcome = run_rules(context, rules_needing("baseline"))
    return _update_results(result, outcome, baseline=label, reference=reference)


def with_peers(result: Audit, peers: Mapping[str, Audit]) -> Audit:
    """Add the results of the rules that compare the installs that run one job together."""
    others = {
        label: _saved_install(_require_single(peer, "a peer")) for label, peer in peers.items()
    }
    context = replace(context_from_audit(_require_single(result, "a peer")), peers=others)
    return _update_results(result, run_rules(context, rules_needing("peer")), peers=list(peers))


def with_probes(result: Audit, probes: Sequence[Probe]) -> Audit:
    outcome = run_scoped_rules(rules_in_scope("probes"), probes, saved_policy(result))
    return with_results(result, outcome, probes=list(probes))


def _require_single(audit: Audit, role: str) -> Audit:
    if len(audit.installs) > 1:
        raise UsageError(f"{role} is for one install; name one MPI's prefix, not the store")
    return audit.installs[0] if audit.installs else audit


def _update_results(result: Audit, outcome: RuleResults, **fields: object) -> Audit:
    install = with_results(result.installs[0] if result.installs else result, outcome, **fields)
    updated = with_installs(result, [install]) if result.installs else install
    return with_waivers(updated, result.waivers) if result.waivers else updated


def context_from_audit(saved: Audit) -> RuleContext:
    return RuleContext(
        _saved_install(saved),
        Variant.model_validate(saved.variant) if saved.variant else None,
        remedies=saved.remedies,
        asked_profile=saved.profile,
        is_built_here=saved.provenance is not None,
    )


def with_asked_by(saved: Audit) -> Audit:
    """Fill in `asked_by` for an audit that was saved before checks had that field."""
    context = context_from_audit(saved)
    checks = [
        check
        if "asked_by" in check.model_fields_set or RULES[check.rule].scope != "install"
        else check.model_copy(update={"asked_by": RULES[check.rule].asked_by(context)})
        for check in saved.checks
    ]
    return saved.model_copy(update={"checks": checks})


def _saved_install(saved: Audit) -> Install:
    return Install(
        location=saved.location,
        identity=saved.identity,
        files=saved.files,
        links=saved.links,
        packages=saved.packages,
    )


def make_context(
    install: Install, variant: Variant | None, provenance: Provenance | None = None
) -> RuleContext:
    toolchain = None
    # A run may be audited on a machine without its toolchain file, which only the remedies need.
    with suppress(UsageError) if provenance else nullcontext():
        toolchain = load_toolchain(variant.toolchain) if variant and variant.toolchain else None
    build_dir = provenance.build_dir if provenance else None
    remedies = plan_remedies(install, variant, toolchain)
    return RuleContext(install, variant, build_dir, toolchain, remedies)


def run_rules(context: RuleContext, rule_ids: Iterable[str]) -> RuleResults:
    """Run the rules, and return their findings with the most severe first."""
    return combine_results([_run_install_rule(RULES[name], context) for name in sorted(rule_ids)])


def _run_install_rule(rule: Rule, context: RuleContext) -> tuple[Check, list[Finding]]:
    if rule.per_target and context.targets:
        return merge_targets(
            context.targets, [_run_install_rule(rule, c) for c in context.on_targets]
        )
    # A target's processor is asked for, but stripped files must not make every audit incomplete.
    on_target = rule.severity_if_asked if context.nodes and context.nodes.facts.cpu else None
    check, findings = run_rule(
        rule,
        context,
        context.policy,
        profile_severity=on_target or context.profile.severity.get(rule.id),
        is_in_dependency=partial(_is_in_dependency, context),
        make_key=partial(_finding_key, context),
    )
    for finding in findings:
        if rule.for_mpich and context.is_mpich(finding.path):
            finding.remedy += f" {rule.for_mpich}"
    if check.status == "passed" and any(file.error for file in context.install.files):
        check.status, check.reason = "unknown", "not every file could be read"
    return check, findings


def _is_in_dependency(context: RuleContext, path: str) -> bool:
    """Return whether the file is in a dependency that this build cannot fix, such as CUDA."""
    dependency = context.install.dependency_at(path)
    return dependency is not None and dependency.name not in PARTS_OF_MPI


def _finding_key(context: RuleContext, rule_id: str, path: str, subject: str) -> FindingKey:
    """Make a key that omits the prefix, any staging directories, and the logs' directory."""
    install = context.install
    if dependency := install.dependency_at(path):
        path = f"^{dependency.name}{path.removeprefix(str(dependency.folder))}"
    if any(log.path == path for log in install.logs) and ".spack/" not in path:
        path = path.split("/", 1)[-1]
    configured = configured_prefix(install.identity.configure or "")
    prefixes = (install.location.prefix, configured, *install.location.roots)
    path, subject = (text.removeprefix(context.prefix_in_root) for text in (path, subject))
    return FindingKey.of(rule_id, path, subject, prefixes)
