"""Turn a compiled sample into a forecast, and check it with the rules for a real library."""

import re
from math import hypot
from pathlib import Path

from auditor.build.builder import BuildOptions
from auditor.build.engines.base import Engine
from auditor.build.log import BuildLog, Progress
from auditor.build.plan import Plan
from auditor.build.sources import check_outside_inputs
from auditor.core.errors import BuildError, MpiauditError
from auditor.core.model.base import now
from auditor.core.model.findings import compute_verdict, sort_by_severity
from auditor.core.model.forecast import Forecast, GroupForecast
from auditor.core.model.install import File, Identity, Install, Location
from auditor.core.names import Severity
from auditor.core.sampling import standard_error
from auditor.core.version import __version__
from auditor.pipeline.audit import make_context, run_rules
from auditor.rules.analysis.size import SizeLimits, is_named_by
from auditor.rules.context import RuleContext
from auditor.spec.variant import Variant
from auditor.workflows.forecast import estimate
from auditor.workflows.forecast.sample import CompiledSample, compile_sample

_BUDGET_RULES = ("near-2gib-limit", "oversized-component", "oversized-file")
_STANDARD_ERRORS = 2
# Allows for linker effects that a Footprint ignores: alignment, stubs and shared suffixes.
_MODEL_ERROR = 0.03


def run_forecast(
    plan: Plan,
    engine: Engine,
    out: Path,
    progress: Progress,
    *,
    jobs: int | None,
    timeout: float | None,
    sample: int,
    fail_on: Severity,
) -> Forecast:
    check_outside_inputs(plan.trees, plan.toolchain, out)
    cores = engine.options.jobs_on(engine.cores())
    options = BuildOptions(jobs or cores, timeout)
    log_file = out / plan.variant.name / "forecast.log"
    log_file.parent.mkdir(parents=True, exist_ok=True)
    progress.note(f"forecasting {plan.variant.name} with {engine.name}: {engine.probe()}")
    try:
        with BuildLog(log_file, progress, timeout) as log:
            compiled = compile_sample(plan, engine, options, sample, log)
    except MpiauditError as error:
        raise BuildError(f"{error}\nFull log: {log_file}") from error
    return predict(compiled, plan.variant, min(options.jobs, cores), fail_on)


def predict(
    compiled: CompiledSample, variant: Variant, jobs: int, fail_on: Severity = "error"
) -> Forecast:
    unique_bytes, shared_bytes = estimate.linked_bytes(compiled.footprints)
    # libtool and yaksa compile each file again for a static library.
    passes = 2 if variant.mpich.static else 1
    groups, errors, sample = [], [], []
    for group in compiled.groups:
        picked = [(group.units[index], weight) for index, weight in group.picks.items()]
        sample += [(weight, compiled.footprints[unit]) for unit, weight in picked]
        sizes = {index: unique_bytes[group.units[index]] for index in group.picks}
        errors.append(standard_error(group.picks, sizes))
        seconds = sum(weight * compiled.cpu_seconds[unit] for unit, weight in picked)
        groups.append(
            GroupForecast(
                name=group.name,
                files=len(group.units),
                sampled=len(picked),
                bytes=round(sum(weight * unique_bytes[unit] for unit, weight in picked)),
                cpu_seconds=round(seconds * passes, 1),
            )
        )
    size = sum(group.bytes for group in groups) + shared_bytes
    margin = round(_STANDARD_ERRORS * hypot(*errors) + _MODEL_ERROR * size)
    library = estimate.estimate_library(sample, size)
    archives = [estimate.estimate_archive(sample)] if variant.mpich.static else []
    context = _forecast_context([library, *archives], variant)
    assert context.remedies is not None
    checks, findings = run_rules(context, _BUDGET_RULES)
    if variant.policy.max_install_size:
        (check,), oversized = run_rules(context, ["oversized-install"])
        if not oversized:
            check.status = "unknown"
            check.reason = "a forecast covers only libmpi, not the complete install"
        checks, findings = [*checks, check], sort_by_severity([*findings, *oversized])
    cpu_seconds = sum(group.cpu_seconds for group in groups)
    return Forecast(
        tool_version=__version__,
        created=now(),
        verdict=compute_verdict(findings, checks, fail_on),
        fail_on=fail_on,
        library_bytes=size,
        low=max(size - margin, 0),
        high=size + margin,
        budget_bytes=SizeLimits(context.install, context.variant).limit_for(library),
        archive_bytes=archives[0].bytes if archives else None,
        compile_seconds=round(cpu_seconds / jobs, 1),
        cpu_seconds=round(cpu_seconds, 1),
        jobs=jobs,
        seconds=round(compiled.seconds, 1),
        groups=groups,
        gpu=library.gpu,
        findings=findings,
        checks=checks,
        remedies=context.remedies.model_copy(update={"install_label": "libraries"}),
        variant=variant.as_data(),
    )


def _forecast_context(files: list[File], variant: Variant) -> RuleContext:
    install = Install(
        location=Location(roots=[], prefix=variant.prefix, prefix_from="variant"),
        identity=Identity(implementation="mpich", version=variant.mpich.version),
        files=files,
        links=[],
    )
    # Only libmpi is forecast. Drop the budgets of other files, or they would be reported unknown.
    budgets: dict[str, int] = {}
    for pattern, size in (variant.policy.max_size_of or {}).items():
        for file in files:
            # The version numbers after the SONAME are not known until the library is linked.
            if is_named_by(re.sub(r"(?<=\.so\.12)\..*", "", pattern), file.path):
                budgets[file.path] = min(size, budgets.get(file.path, size))
    policy = variant.policy.model_copy(update={"max_size_of": budgets})
    return make_context(install, variant.model_copy(update={"policy": policy}))
