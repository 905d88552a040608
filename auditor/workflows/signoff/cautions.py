"""Warn an approver about how a release was built: weakened rules, overrides and newer runs."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auditor.core.model.audit import Audit
from auditor.core.names import SEVERITIES, Severity
from auditor.core.run_directory import (
    LATEST,
    has_failed,
    newest_run,
    started_order,
    unfinished_runs,
)
from auditor.core.units import format_size, parse_percent
from auditor.pipeline.checker import saved_policy
from auditor.rules.baseline import MAX_GROWTH
from auditor.rules.registry import RULES

_KEYS_NOT_AFFECTING_BUILD = ("name", "policy", "scale", "targets")


@dataclass(frozen=True)
class Caution:
    text: str
    confirm: str | None = None
    """The name to pass to --confirm, if this caution blocks approval."""


def find_cautions(
    name: str, audit: Audit, run: Path | None, fail_on: Severity
) -> Iterator[Caution]:
    yield from _rule_cautions(name, audit, fail_on)
    yield from _override_cautions(name, audit)
    if not run:
        return
    unfinished = next(iter(unfinished_runs(run.parent)), None)
    if unfinished and started_order(unfinished) > started_order(run) > ("", 0):
        text = f"A newer build of {name} is unfinished or was stopped: {unfinished}."
        yield Caution(text, f"{name}.unfinished")
    if newer := newer_run_notice(name, run):
        yield Caution(newer)


def is_caution_name(name: str, variants: Collection[str]) -> bool:
    variant, _, kind = name.rpartition(".")
    return variant in variants and kind in ("rules", "set", "unfinished")


def newer_run_notice(name: str, run: Path) -> str | None:
    newest = newest_run(run.parent)
    if not newest or not started_order(newest) > started_order(run) > ("", 0):
        return None
    state = "failed" if has_failed(newest) else f"is now `{LATEST}`"
    return f"{name} has a newer run, {newest.name}, which {state}; this sign-off is for {run.name}."


def _rule_cautions(name: str, audit: Audit, fail_on: Severity) -> Iterator[Caution]:
    policy, failing = saved_policy(audit), SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    blocking, others = list[str](), list[str]()
    for rule, level in (policy.severity or {}).items():
        default = RULES[rule].severity
        if any(check.asked_by for check in audit.checks if check.rule == rule):
            default = RULES[rule].severity_if_asked or default
        if level == "off" or SEVERITIES.index(level) > SEVERITIES.index(default):
            is_blocking = default in failing and level not in failing
            (blocking if is_blocking else others).append(f"{rule}: {level}")
    others += (f"{rule}: from {format_size(size)}" for rule, size in (policy.limits or {}).items())
    if policy.max_growth and parse_percent(policy.max_growth) > parse_percent(MAX_GROWTH):
        others.append(f"size-regression: from {policy.max_growth}")
    if blocking:
        text = f"{name} weakens rules that would fail it ({', '.join(blocking)})."
        yield Caution(text, f"{name}.rules")
    if others:
        yield Caution(f"{name} turns off, lowers or sets limits for rules ({', '.join(others)}).")


def _override_cautions(name: str, audit: Audit) -> Iterator[Caution]:
    # Overriding a build's name is not harmless: it may have replaced that variant's real build.
    harmless = ("description",) if audit.provenance else ("description", "name")
    keys = [key for key in audit.overrides if key not in harmless]
    if not keys:
        return
    settings = ", ".join(f"{key}={_setting_text(audit.variant or {}, key)}" for key in keys)
    affects_build = any(key.split(".")[0] not in _KEYS_NOT_AFFECTING_BUILD for key in keys)
    verb = "built" if audit.provenance else "audited"
    confirm = f"{name}.set" if audit.provenance and affects_build else None
    yield Caution(f"{name} was {verb} with --set {settings}.", confirm)


def _setting_text(variant: dict[str, Any], key: str) -> str:
    value: Any = variant
    while key and isinstance(value, dict):
        # The last part of a key may itself contain dots, such as a file name in a budget.
        name, _, key = (key, "", "") if key in value else key.partition(".")
        value = value.get(name)
    return value if isinstance(value, str) else json.dumps(value)
