from auditor.pipeline.audit import audit_install
from auditor.spec.load import load_variant


def audit(path, *settings, **options):
    variant = load_variant(None, settings) if settings else None
    return audit_install([path], variant, **options)


def subjects(result, rule):
    return [finding.subject for finding in result.findings if finding.rule == rule]


def findings(result, rule):
    return [finding for finding in result.findings if finding.rule == rule]


def severe_rules(result):
    """Return the rules that reported an error or a warning."""
    return {finding.rule for finding in result.findings if finding.severity != "note"}


def status(result, rule):
    return next(check.status for check in result.checks if check.rule == rule)
