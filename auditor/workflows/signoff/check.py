"""Hold a release's runs against its checklist."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from auditor.core.errors import UsageError
from auditor.core.model.audit import Audit
from auditor.core.model.base import now
from auditor.core.model.evidence import Measurement
from auditor.core.model.findings import Check, Finding, Waiver, unmet_checks
from auditor.core.model.signoff import ApprovedBuild, Item, Signoff, make_item, verdict_of
from auditor.core.names import UNREADABLE
from auditor.core.paths import as_text
from auditor.core.rule_ids import WAIVER_RULES
from auditor.core.run_directory import MEASUREMENT
from auditor.core.units import abbreviated_list
from auditor.core.version import __version__
from auditor.pipeline.audit import (
    context_from_audit,
    run_rules,
    with_asked_by,
    with_baseline,
    with_peers,
)
from auditor.pipeline.checker import run_scoped_rules, saved_policy
from auditor.pipeline.evidence import evidence_file
from auditor.pipeline.load import read_audit
from auditor.pipeline.waivers import (
    apply_waivers,
    new_waiver_usage,
    variant_name,
    waive_audit,
    waivers_for_variant,
)
from auditor.rules.registry import rules_needing
from auditor.rules.waivers import WaiverUsage
from auditor.spec.checklist import Checklist, VariantRequirements, load_checklist
from auditor.spec.policy import Policy
from auditor.spec.problems import did_you_mean
from auditor.spec.variant import Variant
from auditor.spec.waivers import load_waivers
from auditor.workflows.signoff import artifacts
from auditor.workflows.signoff.cautions import Caution, cautions, is_caution_of
from auditor.workflows.signoff.evidence import CandidateBuild, evidence_item, probe_items
from auditor.workflows.signoff.items import ChecklistSection, describe_budgets, merge_budgets
from auditor.workflows.signoff.runs import CandidateRun, runs_in


@dataclass(frozen=True)
class SignoffRequest:
    """What the command line asks."""

    runs: Sequence[Path]
    checklist: Path
    night: str | None = None
    baseline: Sequence[Path] = ()
    waivers: Sequence[Path] = ()
    confirmed: Sequence[str] = ()


def check_release(request: SignoffRequest) -> Signoff:
    checklist, home = load_checklist(request.checklist), request.checklist.parent

    def located(paths: Sequence[str]) -> list[Path]:
        return [home / os.path.expanduser(path) for path in paths]

    waiver_files = [*located(checklist.waivers), *request.waivers]
    baseline = request.baseline or located(checklist.baseline)
    release = _Release(
        checklist,
        home,
        load_waivers(*dict.fromkeys(waiver_files)),
        runs_in(baseline) if baseline else None,
        inputs=[request.checklist, *waiver_files],
    )
    items = list(release.items(runs_in(request.runs, request.night)))
    manual = {each.confirm: each.text for each in release.cautions if each.confirm}
    manual |= checklist.manual
    for name in request.confirmed:
        # A script may confirm, each time, what only some of its runs need.
        if name not in manual and not is_caution_of(name, checklist.variants):
            hint = did_you_mean(name, manual) if manual else "It has none."
            raise UsageError(f"{name!r} is no manual item of {checklist.name}. {hint}")
    for name, text in manual.items():
        items.append(
            make_item("By hand", name, "passed" if name in request.confirmed else "pending", text)
        )
    digests = {as_text(path.resolve()): artifacts.digest_of(path) for path in release.inputs}
    return Signoff(
        tool_version=__version__,
        created=now(),
        verdict=verdict_of(items),
        checklist=checklist.name,
        description=checklist.description,
        notices=[each.text for each in release.cautions],
        items=items,
        builds=release.builds,
        inputs={path: digest for path, digest in digests.items() if digest},
    )


@dataclass
class _Release:
    checklist: Checklist
    home: Path
    waivers: list[Waiver]
    baseline: dict[str, CandidateRun] | None
    inputs: list[Path]
    usage: WaiverUsage = field(default_factory=new_waiver_usage)
    audits: dict[str, Audit] = field(default_factory=dict)
    builds: list[ApprovedBuild] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)

    def items(self, runs: dict[str, CandidateRun]) -> Iterator[Item]:
        built = {name: self._load(name, runs.get(name)) for name in self.checklist.variants}
        for name, audit in self.audits.items():
            self.cautions += cautions(name, audit, runs[name].directory, self.checklist.fail_on)
        others = (run for name, run in runs.items() if name not in self.checklist.variants)
        self.cautions += filter(None, map(_failure_outside, others))
        evidence, measured = self._evidence(runs)
        for name, demands in self.checklist.variants.items():
            yield built[name]
            if name in self.audits:
                yield from self._of_variant(name, demands, runs[name], measured.get(name, []))
        for name, members in self.checklist.groups.items():
            yield self._group(name, members)
        yield from evidence
        self.usage.considered |= dict.fromkeys(self.waivers)
        if self.usage.considered:
            outcome = run_scoped_rules(WAIVER_RULES, self.usage, Policy())
            every = (self.checklist, *self.checklist.variants.values())
            required = [r for r in WAIVER_RULES if any(r in each.rules for each in every)]
            yield self._section("Waivers").judged("in order", *outcome, required)

    def _section(self, name: str, variant: str | None = None) -> ChecklistSection:
        return ChecklistSection(name, self.checklist.fail_on, variant)

    def _load(self, name: str, run: CandidateRun | None) -> Item:
        if run is None or run.audit is None:
            return make_item(
                name, "built", "failed", (run and run.failure) or "It is not among the runs."
            )
        try:
            audit = read_audit(run.audit)
        except UsageError as error:
            return make_item(name, "built", "failed", str(error))
        if variant_name(audit) != name:
            return make_item(
                name, "built", "failed", f"Its directory holds a build of {variant_name(audit)}."
            )
        if not audit.files:
            return make_item(name, "built", "failed", "Its install has no files.")
        self.audits[name] = audit = with_asked_by(audit)
        if run.doubt:
            return make_item(name, "built", "unknown", run.doubt)
        if not any(file.is_mpi_library for file in audit.files):
            return make_item(name, "built", "failed", "Its install has no MPI library.")
        identity = audit.identity
        told = " ".join(filter(None, [identity.version, identity.device]))
        return make_item(
            name, "built", "passed", f"{told}, audited {audit.created:%Y-%m-%d}".lstrip(", ")
        )

    def _excused(self, name: str, checks: list[Check], findings: list[Finding]) -> list[Finding]:
        prefix = self.audits[name].location.prefix
        return apply_waivers(
            checks, findings, waivers_for_variant(self.waivers, name), self.usage, prefix
        )

    def _of_variant(
        self,
        name: str,
        demands: VariantRequirements,
        run: CandidateRun,
        measured: list[Measurement],
    ) -> Iterator[Item]:
        section, audit = self._section(name, name), self.audits[name]
        yield self._unchanged(section, run, audit)
        earlier = self._earlier(name, run)
        if isinstance(earlier, Audit):
            audit = with_baseline(audit, earlier, "the baseline release")
        # In place of the build's own, which may have been withdrawn since.
        audit = waive_audit(audit, self.waivers, self.usage)
        apart = {*WAIVER_RULES, *(rules_needing("baseline") if isinstance(earlier, Audit) else ())}
        findings = [each for each in audit.findings if each.rule not in apart]
        gaps = [check for check in unmet_checks(audit.checks) if check.rule not in apart]
        yield section.judged("audit", audit.checks, findings, [UNREADABLE], unmet=gaps)
        for rule in dict.fromkeys([*self.checklist.rules, *demands.rules]):
            if rule not in WAIVER_RULES:
                yield section.rule(rule, audit.checks, audit.findings)
        yield from self._budgets(section, demands, audit)
        if isinstance(earlier, Audit):
            yield _baseline_item(section, audit, earlier)
        elif earlier:
            yield section.item("baseline", "passed" if demands.new else "unknown", earlier)
        own = [run.directory / MEASUREMENT] if run.directory else []
        wanted = [*self.checklist.probes, *demands.probes]
        yield from probe_items(
            section,
            CandidateBuild(audit, run.directory),
            wanted,
            filter(Path.is_file, own),
            measured,
        )

    def _unchanged(self, section: ChecklistSection, run: CandidateRun, audit: Audit) -> Item:
        label = "unchanged since its audit"
        if run.directory is None:
            return section.item(label, "failed", "Its run was pruned, or is on another machine.")
        self.builds.append(build := artifacts.build_of(section.name, run.directory, audit))
        changes = list(artifacts.changes_since_audit(build, run.directory, audit.location.prefix))
        return section.item(label, "failed" if changes else "passed", abbreviated_list(changes))

    def _earlier(self, name: str, own: CandidateRun) -> Audit | str | None:
        """Its audit in the baseline, or why there is none."""
        if self.baseline is None:
            return None
        if not (run := self.baseline.get(name)) or not run.audit:
            return f"The baseline has no {name}, which passes only with `new: true`."
        earlier, audit = read_audit(run.audit), self.audits[name]
        is_alike = _digests(earlier) == _digests(audit)
        # A later audit of this very run may name it by another path.
        is_later = earlier.created > audit.created or (
            earlier.created == audit.created and _real_roots(earlier) == _real_roots(audit)
        )
        is_a_copy = is_alike and (is_later or earlier.location.roots == audit.location.roots)
        if is_a_copy or (run.directory and run.directory == own.directory):
            raise UsageError(f"the baseline of {name} is the run itself; name the last release's")
        if is_alike:
            self.cautions.append(Caution(f"{name} has the very same files as its baseline."))
        self.inputs.append(run.audit)
        return earlier

    def _budgets(
        self, section: ChecklistSection, demands: VariantRequirements, audit: Audit
    ) -> Iterator[Item]:
        policy, rules = merge_budgets(self.checklist.budgets, demands.budgets)
        if rules:
            context = replace(
                context_from_audit(audit), variant=Variant(policy=policy), budgets_key="budgets"
            )
            checks, findings = run_rules(context, rules)
            findings = self._excused(section.name, checks, findings)
            yield section.judged("budgets", checks, findings, rules, describe_budgets(context))

    def _group(self, name: str, members: list[str]) -> Item:
        section = self._section("One job")
        if absent := [each for each in members if each not in self.audits]:
            return section.item(
                name, "unknown", f"There is no build of {abbreviated_list(absent)}."
            )
        checks, findings, rules = [], [], rules_needing("peer")
        for place, member in enumerate(members[:-1]):
            peers = {each: self.audits[each] for each in members[place + 1 :]}
            judged = with_peers(self.audits[member], peers)
            own = [each for each in judged.checks if each.rule in rules]
            found = [each for each in judged.findings if each.rule in rules]
            for finding in self._excused(member, own, found):
                findings.append(finding.model_copy(update={"path": f"{member}/{finding.path}"}))
            checks += own
        return section.judged(name, checks, findings, rules, f"{abbreviated_list(members, 9)}.")

    def _evidence(
        self, runs: dict[str, CandidateRun]
    ) -> tuple[list[Item], dict[str, list[Measurement]]]:
        items, measured = [], dict[str, list[Measurement]]()
        for name, evidence_spec in self.checklist.evidence.items():
            named = (
                os.path.expanduser(p)
                for p in (*evidence_spec.files, *evidence_spec.baseline, *evidence_spec.binary)
            )
            self.inputs += [evidence_file(self.home / path) for path in named]
            builds = [
                CandidateBuild(audit, runs[variant].directory)
                for variant, audit in self.audits.items()
                if evidence_spec.variant in (None, variant)
            ]
            waivers = waivers_for_variant(self.waivers, evidence_spec.variant)
            judged, measurements, notices = evidence_item(
                self._section("Evidence"),
                name,
                evidence_spec,
                self.home,
                builds,
                waivers,
                self.usage,
            )
            items.append(judged)
            self.cautions += map(Caution, notices)
            measured.setdefault(evidence_spec.variant or "", []).extend(measurements)
        return items, measured


def _digests(audit: Audit) -> dict[str, str | None]:
    return {file.path: file.sha256 for file in audit.files}


def _real_roots(audit: Audit) -> list[str]:
    return list(map(os.path.realpath, audit.location.roots))


def _failure_outside(run: CandidateRun) -> Caution | None:
    reason = run.failure or run.doubt
    try:
        if run.audit and (verdict := read_audit(run.audit).verdict) != "pass":
            reason = f"Its audit's verdict is {verdict}."
    except UsageError:
        reason = "Its audit cannot be read."
    text = f"{run.variant} is not in the checklist, and did not pass. {reason}"
    return Caution(text) if reason else None


def _baseline_item(section: ChecklistSection, audit: Audit, earlier: Audit) -> Item:
    """abi-break need not apply, as under a new SONAME, but it must have had its chance."""
    compared = [each for each in audit.findings if each.rule in rules_needing("baseline")]
    is_off = (saved_policy(audit).severity or {}).get("abi-break") == "off"
    is_unknown = any(c.is_unknown for c in audit.checks if c.rule == "abi-break")
    required = rules_needing("baseline") if is_off or is_unknown else ["size-regression"]
    told = f"Against {earlier.identity.version or 'the audit'} of {earlier.created:%Y-%m-%d}."
    return section.judged("baseline", audit.checks, compared, required, told)
