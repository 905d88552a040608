"""`mpiaudit rules`: list and explain the audit rules."""

from typing import Annotated

from typer import Argument

from auditor.cli.options import complete_rule
from auditor.core.errors import UsageError


def rules(
    rule_id: Annotated[
        str | None, Argument(metavar="[ID]", autocompletion=complete_rule, help="Rule to explain.")
    ] = None,
) -> None:
    """List the audit rules, or explain one."""
    from rich.text import Text

    from auditor.cli.output import plain_table, write_and_print
    from auditor.rules.registry import RULES
    from auditor.spec.problems import did_you_mean

    if rule_id is None:
        table = plain_table("Rule", "Severity", "Finds")
        for _, rule in sorted(RULES.items()):
            table.add_row(rule.id, rule.severity, rule.summary)
        write_and_print(table)
    elif rule_id in RULES:
        rule = RULES[rule_id]
        title = (f"{rule.id} ({rule.severity}): {rule.summary}", "bold")
        write_and_print(Text.assemble(title, f"\n\n{rule.explanation}\n\nFix: {rule.full_remedy}"))
    else:
        suggestion = did_you_mean(rule_id, sorted(RULES))
        raise UsageError(f"there is no rule {rule_id!r}\n    {suggestion}")
