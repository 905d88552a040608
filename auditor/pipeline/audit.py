"""Audit an install: scan its files, run the rules and compute the verdict."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.files import temporary_directory
from auditor.core.finding_key import FindingKey
from auditor.core.model.audit import Audit, SkippedInstall
from auditor.core.model.base import now
from auditor.core.model.evidence import Probe
from auditor.core.model.findings import Check, Finding, compute_verdict
from auditor.core.model.install import Install, SizeReference
from auditor.core.model.prefix import configured_prefix
from auditor.core.model.provenance import Provenance
from auditor.core.model.system import System
from auditor.core.names import ProfileName, Severity
from auditor.core.paths import as_text
from auditor.core.version import __version__
from auditor.inventory.install import is_plain_file, scan_install
from auditor.inventory.source import Source, SurveyOptions
from auditor.inventory.tree import check_exists
from auditor.pipeline.checker import (
    RuleResults,
    combine_results,
    run_rule,
    run_scoped_rules,
    saved_policy,
    with_results,
)
from auditor.pipeline.store import audit_survey, base_of, pair_installs, with_installs
from auditor.pipeline.targets import merge_targets, on_nodes, with_target_gpus
from auditor.pipeline.waivers import with_waivers
from auditor.rules.address_table import table_if_known
from auditor.rules.analysis.gpu import gpu_support
from auditor.rules.analysis.size import measure_waste
from auditor.rules.context import RuleContext
from auditor.rules.registry import RULES, Rule, rules_in_scope, rules_needing
from auditor.rules.remedies.gpu_advice import gpu_advice
from auditor.rules.remedies.plan import plan_remedies
from auditor.rules.requirements import node_requirements
from auditor.spec.gpus import backend_of
from auditor.spec.spack.asked import apply_spack_spec
from auditor.spec.spack.recipe import PARTS_OF_MPI
from auditor.spec.toolchain import load_toolchain
from auditor.spec.variant import Variant

_LOST = "is in the baseline, but is gone. If that is intended, make this the baseline."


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
    modules: Sequence[Path] = (),
    low_memory: bool = False,
) -> Audit:
    for path in (*paths, *build_logs, *modules):
        check_exists(path)

    def audit(source: Source) -> Audit:
        install = scan_install(
            source,
            variant,
            prefix,
            kernels=kernels,
            build_logs=build_logs,
            max_unpacked=max_unpacked,
            jobs=jobs,
        )
        systems = on_nodes(source.image, targets) if source.image else targets
        expected = _with_asked_gpus(variant, source.asked_gpus)
        return _check_install(
            install, source.paths, expected, fail_on, provenance, profile, systems
        )

    if len(paths) > 1 or provenance or is_plain_file(paths[0]):
        return audit(Source(paths))
    # The finders take longer to import than a small library takes to audit.
    from auditor.inventory.survey import survey

    with temporary_directory() as scratch:
        found = survey(paths[0], SurveyOptions(max_unpacked, spack_store, modules), scratch)
        if isinstance(found, Source):
            return audit(found)
        if prefix or build_logs:
            raise UsageError(
                f"--prefix and --build-log are for one install; name its prefix, not {paths[0]}"
            )
        if variant and variant.toolchain:
            # A mistake in the variant would otherwise be blamed on every install.
            load_toolchain(variant.toolchain)
        result = audit_survey(found, audit, low_memory)
    if variant:
        result.variant, result.overrides = variant.as_data(), variant.overrides
    return result


def _with_asked_gpus(variant: Variant | None, asked: Mapping[str, list[str]]) -> Variant | None:
    """Ask for an easyconfig's GPUs, unless the variant names its own."""
    archs = [arch for archs in asked.values() for arch in archs if backend_of(arch)]
    base = variant or Variant()
    if not archs or base.states("gpu", "archs") or not {*base.asked_backends} <= {*asked}:
        return variant
    return base.model_copy(update={"gpu": base.gpu.model_copy(update={"archs": archs})})


def _check_install(
    install: Install,
    paths: Sequence[Path],
    variant: Variant | None,
    fail_on: Severity,
    provenance: Provenance | None,
    profile: ProfileName | None,
    targets: Sequence[System],
) -> Audit:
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
        files=install.files,
        links=install.links,
    )
    for file in result.files:
        file.drop_unsaved_fields()
    return with_waivers(with_probes(result, []), [])


def _path_for_command(paths: Sequence[Path], name: str) -> str:
    """A package must be unpacked first, so its files keep their names in it."""
    for path in paths:
        if path.is_file() and as_text(path.resolve().name) == name:
            return as_text(path)
        if os.path.isfile(path / name):  # noqa: PTH113 - Path raises for a name that is too long.
            return as_text(path / name)
    return name


def with_baseline(
    result: Audit, baseline: Audit, label: str, reference: SizeReference | None = None
) -> Audit:
    """Add the results of the rules that need a baseline. These rules read only saved facts."""
    earlier = pair_installs(result, baseline)

    def compare(install: Audit, old: Audit | None) -> Audit:
        if not old:
            return install if any(earlier) else with_results(install, _no_counterpart(label))
        sizes = reference
        if reference and baseline.installs:
            sizes = reference.below(base_of(old, baseline.location.roots[0]), old.files)
        context = replace(
            context_from_audit(install), baseline=_saved_install(old), reference=sizes
        )
        outcome = run_rules(context, rules_needing("baseline"))
        return with_results(install, outcome, baseline=label, reference=sizes)

    lost = [
        SkippedInstall(spec=old.label or old.location.roots[0], reason=_LOST, is_a_gap=True)
        for old in baseline.installs
        if not any(old is paired for paired in earlier)
    ]
    unaudited = [*(skipped for skipped in result.unaudited if skipped.reason != _LOST), *lost]
    installs = list(map(compare, result.installs or [result], earlier))
    updated = _update_installs(result.model_copy(update={"unaudited": unaudited}), installs)
    return updated.model_copy(update={"reference": reference}) if result.installs else updated


def _no_counterpart(label: str) -> RuleResults:
    reason = f"{label} has none of these installs"
    fields = {"status": "unknown", "reason": reason, "asked_by": "the baseline"}
    rules = (RULES[name] for name in rules_needing("baseline"))
    return [Check.model_validate({"rule": r.id, "summary": r.summary, **fields}) for r in rules], []


def with_peers(result: Audit, peers: Mapping[str, Audit], *, is_one_job: bool = False) -> Audit:
    """Compare installs that run one job. An image's peers replace its MPI, unless `is_one_job`."""
    others = {label: _saved_install(_require_single(peer)) for label, peer in peers.items()}

    def compare(install: Audit) -> Audit:
        image = next(
            (target for target in install.targets if target.is_image and not is_one_job), None
        )
        context = replace(context_from_audit(install), peers=others, image=image)
        return with_results(install, run_rules(context, rules_needing("peer")), peers=list(peers))

    is_image = any(target.is_image for target in result.targets)
    installs = result.installs if is_image and result.installs else [_require_single(result)]
    return _update_installs(result, list(map(compare, installs)))


def with_probes(result: Audit, probes: Sequence[Probe]) -> Audit:
    outcome = run_scoped_rules(rules_in_scope("probes"), probes, saved_policy(result))
    return with_results(result, outcome, probes=list(probes))


def _require_single(audit: Audit) -> Audit:
    if len(audit.installs) > 1:
        raise UsageError(f"a peer is for one install, but {audit.location.roots[0]} has several")
    return audit.installs[0] if audit.installs else audit


def _update_installs(result: Audit, installs: list[Audit]) -> Audit:
    updated = with_installs(result, installs) if result.installs else installs[0]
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
    if saved.installs:
        return saved.model_copy(update={"installs": list(map(with_asked_by, saved.installs))})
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
        files=list(saved.files),
        links=list(saved.links),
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
        if package := context.owner_of(finding.path):
            finding.package, finding.relation = package.name, context.relation_to_mpi(package)
        if rule.for_mpich and context.is_mpich(finding.path):
            finding.remedy += f" {rule.for_mpich}"
    if check.status == "passed" and any(file.error for file in context.install.files):
        check.status, check.reason = "unknown", "not every file could be read"
    return check, findings


def _is_in_dependency(context: RuleContext, path: str) -> bool:
    """Return whether the file is in a dependency that this build cannot fix, such as CUDA."""
    dependency = context.install.dependency_at(path)
    return dependency is not None and not (dependency.name or "").lower().startswith(PARTS_OF_MPI)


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
