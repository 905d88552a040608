"""The items that rest on something having been run."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from auditor.document import Audit
from auditor.errors import UsageError
from auditor.judgement import policy_in, unmet
from auditor.rules.waivers import Ledger
from auditor.runtime.document import Evidence, Measurement
from auditor.runtime.evidence import Gathered, file_at, gather, judge
from auditor.signoff.artifacts import digest_of
from auditor.signoff.document import Item
from auditor.signoff.judging import Section
from auditor.signoff.origin import Built, why_its_own_baseline, why_not_from
from auditor.spec.checklist import Proof
from auditor.spec.variant import Scale, Variant
from auditor.spec.waivers import Waiver
from auditor.units import count, parse_percent, some_of
from auditor.waiving import excused

_BEST_FIRST = ("passed", "unknown", "not-applicable")


def evidence(
    section: Section,
    name: str,
    proof: Proof,
    home: Path,
    builds: Sequence[Built],
    waivers: Sequence[Waiver],
    ledger: Ledger,
) -> tuple[Item, list[Measurement], list[str]]:
    """It must come from one of `builds`. Return its item, its measurements and its notices."""
    try:
        gathered, judged = _judged(
            proof, home, builds[0].audit if proof.variant and builds else None
        )
    except UsageError as error:
        return section.item(name, "failed", " ".join(str(error).split())), [], []
    kinds = {each.kind for each in judged.results} | ({"probe"} if judged.measurements else set())
    if proof.kind and proof.kind not in kinds:
        return (
            section.item(name, "failed", f"It holds no results of the kind {proof.kind}."),
            [],
            [],
        )
    mismatches = [why_not_from(built, gathered) for built in builds]
    if failure := (mismatches and all(mismatches) and mismatches[0]) or why_its_own_baseline(
        judged
    ):
        return section.item(name, "failed", failure), [], []
    required = [*proof.rules, *(["benchmark-regression"] if proof.baseline else [])]
    required += ["probe-failed"] if judged.measurements else []
    checks = [check for check in judged.checks if check.rule != "unoptimized"]
    findings = excused(checks, judged.findings, waivers, ledger)
    told = f"{count(len(judged.results), 'table')} in {some_of(judged.sources)}."
    item = section.judged(name, judged.checks, findings, required, told, unmet(judged.checks))
    unknown = (check for check in judged.checks if check.is_unknown and item.is_met)
    return item, judged.measurements, [f"Evidence {name}: {check.reason}." for check in unknown]


def _judged(proof: Proof, home: Path, audit: Audit | None) -> tuple[Gathered, Evidence]:
    files, baseline, binaries = (
        [Path(os.path.expanduser(path)) for path in paths]
        for paths in (proof.files, proof.baseline, proof.binary)
    )
    earlier = {digest_of(file_at(home / path)) for path in baseline} - {None}
    if copy := next((path for path in files if digest_of(file_at(home / path)) in earlier), None):
        raise UsageError(f"{copy} is its own baseline, or a copy of it.")
    variant = None
    if audit:
        scale = Scale.model_validate((audit.variant or {}).get("scale") or {})
        # A variant's severities are for its own audits, and must not turn off a checklist's rules.
        variant = Variant(
            scale=scale, policy=policy_in(audit).model_copy(update={"severity": None})
        )
    gathered = gather(files, home)
    return gathered, judge(
        gathered,
        gather(baseline, home),
        tolerance=parse_percent(proof.tolerance) if proof.tolerance else None,
        variant=variant,
        binaries=[home / path for path in binaries],
    )


def probes(
    section: Section,
    built: Built,
    wanted: Sequence[str],
    files: Iterable[Path],
    others: Sequence[Measurement],
) -> Iterator[Item]:
    """One that failed anywhere fails, whether or not it is asked for."""
    try:
        gathered = gather(list(files))
        own, compared = gathered.measurements, judge(gathered)
    except UsageError as error:
        yield section.item("probes", "failed", str(error))
        return
    if stranger := why_not_from(built, gathered, is_in_run=True):
        yield section.item("probes", "failed", stranger)
        return
    if gathered.pairs:
        slower = [each for each in compared.findings if each.rule == "benchmark-regression"]
        yield section.judged(
            "measured against a baseline", compared.checks, slower, ["benchmark-regression"]
        )
    ran = [(probe, each) for each in (*own, *others) for probe in each.probes]
    failed = {probe.name: probe for probe, _ in ran if probe.status == "failed"}
    for name in dict.fromkeys([*wanted, *failed]):
        label, tries = f"probe {name}", [pair for pair in ran if pair[0].name == name]
        if name in failed:
            yield section.item(label, "failed", failed[name].reason or "")
        elif not tries:
            yield section.item(
                label, "unknown", "It was not run; `mpiaudit measure RUN` does that."
            )
        else:
            best, where = min(tries, key=lambda pair: _BEST_FIRST.index(pair[0].status))
            if best.status == "passed":
                yield section.item(label, "passed", f"{where.machine}, {where.where}")
            else:
                yield section.item(label, "unknown", f"It could not be tried: {best.reason}.")
