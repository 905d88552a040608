from typing import Annotated

import typer

from auditor.cli.options import rule_ids
from auditor.core.errors import UsageError


def rules(
    rule_id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", autocompletion=rule_ids, help="Explain this rule."),
    ] = None,
) -> None:
    """List the rules, or explain one."""
    from rich.text import Text

    from auditor.cli.output import plain_table, show
    from auditor.rules.registry import RULES
    from auditor.spec.problems import did_you_mean

    if rule_id is None:
        table = plain_table("Rule", "Severity", "Finds")
        for _, rule in sorted(RULES.items()):
            table.add_row(rule.id, rule.severity, rule.summary)
        show(table, [])
    elif rule_id in RULES:
        rule = RULES[rule_id]
        title = f"{rule.id} ({rule.severity}): {rule.summary}"
        show(
            Text.assemble((title, "bold"), f"\n\n{rule.explanation}\n\nFix: {rule.full_remedy}"), []
        )
    else:
        raise UsageError(
            f"there is no rule {rule_id!r}\n    {did_you_mean(rule_id, sorted(RULES))}"
        )
