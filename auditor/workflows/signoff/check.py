"""Check a release's runs against its checklist."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.audit import Audit
from auditor.core.model.base import now
from auditor.core.model.evidence import Measurement
from auditor.core.model.findings import Check, Finding, Waiver, unmet_checks
from auditor.core.model.signoff import (
    ApprovedBuild,
    Item,
    ItemStatus,
    Signoff,
    make_item,
    verdict_of,
)
from auditor.core.names import UNREADABLE
from auditor.core.paths import as_text, path_from
from auditor.core.rule_ids import WAIVER_RULES
from auditor.core.run_directory import MEASUREMENT
from auditor.core.units import abbreviated_list
from auditor.core.version import __version__
from auditor.inventory.target.open import open_targets
from auditor.pipeline.audit import context_from_audit, run_rules, with_baseline, with_peers
from auditor.pipeline.checker import run_scoped_rules, saved_policy
from auditor.pipeline.evidence import evidence_file
from auditor.pipeline.load import read_audit, read_or_audit
from auditor.pipeline.store import pair_installs
from auditor.pipeline.waivers import (
    apply_waivers,
    new_waiver_usage,
    waive_audit,
    waivers_for_variant,
)
from auditor.report.requirements import describe_target
from auditor.rules.registry import rules_needing, rules_per_target
from auditor.rules.waivers import WaiverUsage
from auditor.spec.checklist import Checklist, load_checklist
from auditor.spec.policy import Budgets, Policy
from auditor.spec.problems import did_you_mean
from auditor.spec.variant import Variant
from auditor.spec.waivers import load_waivers
from auditor.workflows.audit import audit_paths
from auditor.workflows.signoff import artifacts, installs
from auditor.workflows.signoff.candidates import Candidate, NotBuiltError, from_install, from_run
from auditor.workflows.signoff.cautions import Caution, find_cautions, is_caution_name
from auditor.workflows.signoff.evidence import CandidateBuild, evidence_item, probe_items
from auditor.workflows.signoff.items import ChecklistSection, describe_budgets, merge_budgets
from auditor.workflows.signoff.runs import CandidateRun, find_runs

_GPU_RULES = ("gpu-code-missing", "gpu-arch-missing", "gpu-transport-missing")


@dataclass(frozen=True)
class SignoffRequest:
    runs: Sequence[Path]
    checklist: Path
    night: str | None = None
    baseline: Sequence[Path] = ()
    waivers: Sequence[Path] = ()
    confirmed: Sequence[str] = ()


def check_release(request: SignoffRequest) -> tuple[Signoff, dict[str, Audit]]:
    """Return the result, and the audit of each variant that it is based on."""
    checklist, base = load_checklist(request.checklist), request.checklist.parent
    needs_run = [name for name, part in checklist.variants.items() if not part.install]
    if needs_run and not request.runs:
        raise UsageError(
            f"name the runs of {abbreviated_list(needs_run)}, or give each an `install`"
        )
    waiver_files = [*_resolve(base, checklist.waivers), *request.waivers]
    baseline = request.baseline or _resolve(base, checklist.baseline)
    release = _Release(
        checklist,
        request.checklist,
        load_waivers(*dict.fromkeys(waiver_files)),
        find_runs(baseline) if baseline else None,
        inputs=[request.checklist, *waiver_files],
    )
    items = list(release.items(find_runs(request.runs, request.night)))
    manual = {caution.confirm: caution.text for caution in release.cautions if caution.confirm}
    manual |= checklist.manual
    for name in request.confirmed:
        # A script may always confirm a caution that only some of its runs have.
        if name not in manual and not is_caution_name(name, checklist.variants):
            hint = did_you_mean(name, manual) if manual else "It has none."
            raise UsageError(f"{name!r} is not a manual item of {checklist.name}. {hint}")
    for name, text in manual.items():
        is_confirmed = name in request.confirmed
        items.append(make_item("By hand", name, "passed" if is_confirmed else "pending", text))
    digests = {as_text(p.resolve()): artifacts.digest_if_readable(p) for p in release.inputs}
    result = Signoff(
        tool_version=__version__,
        created=now(),
        verdict=verdict_of(items),
        checklist=checklist.name,
        description=checklist.description,
        notices=[caution.text for caution in release.cautions],
        items=items,
        builds=release.builds,
        inputs={path: digest for path, digest in digests.items() if digest},
    )
    return result, {name: candidate.audit for name, candidate in release.candidates.items()}


def _resolve(base: Path, paths: Sequence[str]) -> list[Path]:
    return [path_from(base, path) for path in paths]


@dataclass
class _Release:
    """Produces a release's items, and collects its builds, cautions and inputs on the way."""

    checklist: Checklist
    file: Path
    waivers: list[Waiver]
    baseline: dict[str, CandidateRun] | None
    inputs: list[Path]
    usage: WaiverUsage = field(default_factory=new_waiver_usage)
    candidates: dict[str, Candidate] = field(default_factory=dict)
    builds: list[ApprovedBuild] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)

    @property
    def base(self) -> Path:
        """The checklist's directory, which its paths are relative to."""
        return self.file.parent

    def items(self, runs: dict[str, CandidateRun]) -> Iterator[Item]:
        variants, fail_on = self.checklist.variants, self.checklist.fail_on
        built = {
            name: make_item(name, "built", *self._load(name, runs.get(name))) for name in variants
        }
        for name, candidate in self.candidates.items():
            self.cautions += find_cautions(name, candidate.installs[0], candidate.run, fail_on)
        unlisted = (run for name, run in runs.items() if name not in variants)
        self.cautions += filter(None, map(_unlisted_failure, unlisted))
        evidence_items, measurements = self._check_evidence()
        for name in variants:
            yield built[name]
            if name in self.candidates:
                yield from self._variant_items(self.candidates[name], measurements.get(name, []))
        # A night's audit is older than this check.
        from_nights = [b for b in self.builds if not variants[b.variant.split("/")[0]].install]
        for name, changes in installs.displaced(from_nights, Path()).items():
            status: ItemStatus = "failed" if changes else "passed"
            yield make_item(name, "not replaced since its audit", status, abbreviated_list(changes))
        for name, members in self.checklist.groups.items():
            yield self._group_item(name, members)
        yield from evidence_items
        self.usage.considered |= dict.fromkeys(self.waivers)
        if self.usage.considered:
            checks, findings = run_scoped_rules(WAIVER_RULES, self.usage, Policy())
            listed = {rule for part in (self.checklist, *variants.values()) for rule in part.rules}
            required = [rule for rule in WAIVER_RULES if rule in listed]
            yield self._section("Waivers").evaluate("in order", checks, findings, required)

    def _section(self, name: str, variant: str | None = None) -> ChecklistSection:
        return ChecklistSection(name, self.checklist.fail_on, variant)

    def _load(self, name: str, run: CandidateRun | None) -> tuple[ItemStatus, str]:
        """Load a variant's candidate. Return the status and detail of its "built" item."""
        requirements = self.checklist.variants[name]
        try:
            if requirements.install:
                candidate = from_install(name, requirements, self.file)
            else:
                candidate = from_run(name, run)
        except NotBuiltError as error:
            return "failed", str(error)
        self.candidates[name] = candidate
        self.inputs += candidate.files
        return candidate.status()

    def _waive(
        self, name: str, audit: Audit, checks: list[Check], findings: list[Finding]
    ) -> list[Finding]:
        waivers = waivers_for_variant(self.waivers, name)
        return apply_waivers(checks, findings, waivers, self.usage, audit.location.prefix)

    def _variant_items(
        self, candidate: Candidate, measurements: list[Measurement]
    ) -> Iterator[Item]:
        requirements, count = self.checklist.variants[candidate.name], len(candidate.installs)
        release = self._load_baseline(candidate)
        baselines = pair_installs(candidate.audit, release) if release else [None] * count
        targets = _resolve(self.base, [*self.checklist.targets, *requirements.targets])
        self.inputs += filter(Path.is_file, targets)
        on_targets = [(target, candidate.audit_on(target)) for target in targets]
        has_baseline = self.baseline is not None or release is not None
        for audit, baseline in zip(candidate.installs, baselines, strict=True):
            section = self._section(candidate.section_of(audit), candidate.name)
            yield self._unchanged_item(section, candidate, audit)
            if baseline:
                audit = with_baseline(audit, baseline, "the baseline release")
            # These waivers replace the build's own, which may have been withdrawn since.
            audit = waive_audit(audit, self.waivers, self.usage)
            yield from self._audit_items(section, requirements.rules, audit, bool(baseline))
            yield from (self._target_item(section, audit, *pair) for pair in on_targets)
            yield from self._budget_items(section, requirements.budgets, audit)
            if baseline:
                yield _baseline_item(section, audit, baseline)
            elif has_baseline:
                detail = (
                    f"The baseline has no {section.name}, which is allowed only with `new: true`."
                )
                yield section.item("baseline", "passed" if requirements.new else "unknown", detail)
            files = filter(Path.is_file, [candidate.run / MEASUREMENT] if candidate.run else [])
            probes = [*self.checklist.probes, *requirements.probes]
            digests = {file.sha256 for file in audit.files}
            own = [m for m in measurements if count == 1 or m.library_sha256 in digests]
            yield from probe_items(
                section, CandidateBuild(audit, candidate.run), probes, files, own
            )

    def _audit_items(
        self, section: ChecklistSection, rules: Sequence[str], audit: Audit, has_baseline: bool
    ) -> Iterator[Item]:
        # These rules have separate items.
        separate = {*WAIVER_RULES, *(rules_needing("baseline") if has_baseline else ())}
        findings = [finding for finding in audit.findings if finding.rule not in separate]
        unmet = [check for check in unmet_checks(audit.checks) if check.rule not in separate]
        yield section.evaluate("audit", audit.checks, findings, [UNREADABLE], unmet=unmet)
        for rule in dict.fromkeys([*self.checklist.rules, *rules]):
            if rule not in WAIVER_RULES:
                yield section.rule_item(rule, audit.checks, audit.findings)

    def _unchanged_item(
        self, section: ChecklistSection, candidate: Candidate, audit: Audit
    ) -> Item:
        label, run = "unchanged since its audit", candidate.run
        if candidate.sources:
            build = installs.describe_install(section.name, audit, candidate.sources)
            changes = [*installs.unbound_roots(build, audit), *installs.changes_in(build, Path())]
            changes += artifacts.world_writable_directories(build)
        elif run:
            build = artifacts.describe_build(section.name, run, audit)
            changes = list(artifacts.changes_since_audit(build, run, audit.location.prefix))
        else:
            return section.item(label, "failed", "Its run was pruned, or is on another machine.")
        self.builds.append(build)
        return section.item(label, "failed" if changes else "passed", abbreviated_list(changes))

    def _target_item(
        self, section: ChecklistSection, audit: Audit, path: Path, result: Audit | None
    ) -> Item:
        candidates = result.installs or [result] if result else []
        if not (on_target := next((a for a in candidates if a.label == audit.label), None)):
            with open_targets([path]) as (system,):
                label = f"runs on {system.facts.name}"
            return section.item(label, "unknown", "Its install is not on this machine.")
        (target,) = on_target.targets
        rules = {*rules_per_target(), *(_GPU_RULES if target.gpus else ())}
        checks = [check for check in on_target.checks if check.rule in rules]
        findings = [finding for finding in on_target.findings if finding.rule in rules]
        findings = self._waive(str(section.variant), audit, checks, findings)
        label, detail = f"runs on {target.name}", f"{describe_target(target)}."
        return section.evaluate(label, checks, findings, detail=detail, unmet=unmet_checks(checks))

    def _load_baseline(self, candidate: Candidate) -> Audit | None:
        """Return the variant's audit from the baseline release, if it has one."""
        name, new = candidate.name, candidate.audit
        old_run = (self.baseline or {}).get(name)
        if paths := _resolve(self.base, self.checklist.variants[name].baseline):
            old, old_run = read_or_audit(paths, lambda paths: audit_paths(paths, None)), None
            self.inputs += filter(Path.is_file, paths)
        elif old_run and old_run.audit:
            old = read_audit(old_run.audit)
            self.inputs.append(old_run.audit)
        else:
            return None
        has_same_files, has_same_roots = (
            _digests(old) == _digests(new),
            _real_roots(old) == _real_roots(new),
        )
        # A later audit of this same run may have reached it by another path.
        is_later = old.created > new.created or (old.created == new.created and has_same_roots)
        is_copy = has_same_files and (is_later or old.location.roots == new.location.roots)
        is_itself = (has_same_roots and has_same_files) if paths else is_copy
        if is_itself or (old_run and old_run.directory and old_run.directory == candidate.run):
            raise UsageError(f"the baseline of {name} is the run itself; give the previous release")
        if has_same_files:
            self.cautions.append(Caution(f"{name} has exactly the same files as its baseline."))
        return old

    def _budget_items(
        self, section: ChecklistSection, budgets: Budgets, audit: Audit
    ) -> Iterator[Item]:
        policy, rules = merge_budgets(self.checklist.budgets, budgets)
        if rules:
            variant = Variant(policy=policy)
            context = replace(context_from_audit(audit), variant=variant, budgets_key="budgets")
            checks, findings = run_rules(context, rules)
            findings = self._waive(str(section.variant), audit, checks, findings)
            yield section.evaluate("budgets", checks, findings, rules, describe_budgets(context))

    def _group_item(self, name: str, members: list[str]) -> Item:
        section = self._section("One job")
        if missing := [member for member in members if member not in self.candidates]:
            detail = f"There is no build of {abbreviated_list(missing)}."
            return section.item(name, "unknown", detail)
        checks, findings, rules = [], [], ["heterogeneous"]
        for index, member in enumerate(members[:-1]):
            peers = {peer: self.candidates[peer].audit for peer in members[index + 1 :]}
            audit = with_peers(self.candidates[member].audit, peers, is_one_job=True)
            audit = audit.installs[0] if audit.installs else audit
            peer_checks = [check for check in audit.checks if check.rule in rules]
            peer_findings = [finding for finding in audit.findings if finding.rule in rules]
            for finding in self._waive(member, audit, peer_checks, peer_findings):
                findings.append(finding.model_copy(update={"path": f"{member}/{finding.path}"}))
            checks += peer_checks
        return section.evaluate(name, checks, findings, rules, f"{abbreviated_list(members, 9)}.")

    def _check_evidence(self) -> tuple[list[Item], dict[str, list[Measurement]]]:
        """Return the evidence items, and the measurements in the evidence by variant."""
        section, items, by_variant = self._section("Evidence"), [], dict[str, list[Measurement]]()
        for name, spec in self.checklist.evidence.items():
            paths = _resolve(self.base, [*spec.files, *spec.baseline, *spec.binary])
            self.inputs += map(evidence_file, paths)
            builds = [
                CandidateBuild(audit, candidate.run)
                for candidate in self.candidates.values()
                for audit in candidate.installs
                if spec.variant in (None, candidate.name)
            ]
            waivers = waivers_for_variant(self.waivers, spec.variant)
            item, measurements, notices = evidence_item(
                section, name, spec, self.base, builds, waivers, self.usage
            )
            items.append(item)
            self.cautions += map(Caution, notices)
            by_variant.setdefault(spec.variant or "", []).extend(measurements)
        return items, by_variant


def _digests(audit: Audit) -> dict[str, str | None]:
    return {file.path: file.sha256 for file in audit.files}


def _real_roots(audit: Audit) -> list[str]:
    return list(map(os.path.realpath, audit.location.roots))


def _unlisted_failure(run: CandidateRun) -> Caution | None:
    reason = run.failure or run.doubt
    try:
        if run.audit and (verdict := read_audit(run.audit).verdict) != "pass":
            reason = f"Its audit's verdict is {verdict}."
    except UsageError:
        reason = "Its audit cannot be read."
    text = f"{run.variant} is not in the checklist, and did not pass. {reason}"
    return Caution(text) if reason else None


def _baseline_item(section: ChecklistSection, audit: Audit, baseline: Audit) -> Item:
    """abi-break may be not applicable, as with a new SONAME, but must not be off or unknown."""
    rules = rules_needing("baseline")
    findings = [finding for finding in audit.findings if finding.rule in rules]
    is_off = (saved_policy(audit).severity or {}).get("abi-break") == "off"
    is_unknown = any(check.is_unknown for check in audit.checks if check.rule == "abi-break")
    required = rules if is_off or is_unknown else ["size-regression"]
    detail = f"Against {baseline.identity.version or 'the audit'} of {baseline.created:%Y-%m-%d}."
    return section.evaluate("baseline", audit.checks, findings, required, detail)
