"""What a shell offers at Tab. Where nothing matches, it offers files."""

from typing import get_args

from auditor import resources


def variant_names(incomplete: str) -> list[str]:
    from auditor.spec import shipped

    return [name for name in shipped.names(resources.VARIANTS) if name.startswith(incomplete)]


def rule_ids(incomplete: str) -> list[str]:
    from auditor.spec.rule_ids import RuleId

    return [rule for rule in get_args(RuleId) if rule.startswith(incomplete)]
