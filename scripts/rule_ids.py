"""Generate auditor/core/rule_ids.py from the rules' declarations, on standard output."""

import sys

from auditor.rules.registry import RULES

HEADER = '''\
"""Rule ids and traits for the layers below `rules/`. `make docs` generates this file."""

from typing import Literal

'''
GROUPS = {
    "RuleId = Literal[{}]": lambda rule: True,
    "RuleWithLimit = Literal[{}]": lambda rule: rule.limit is not None,
    "SIZED_RULES = ({})": lambda rule: rule.sized,
    "NEVER_WAIVED = ({})": lambda rule: not rule.waivable,
    "ONE_CAUSE = ({})": lambda rule: rule.cause == "rule",
    "ONE_CAUSE_PER_FILE = ({})": lambda rule: rule.cause == "path",
    "WAIVER_RULES = ({})": lambda rule: rule.scope == "waivers",
}


def module() -> str:
    statements = []
    for statement, includes in GROUPS.items():
        ids = "".join(f'    "{name}",\n' for name, rule in sorted(RULES.items()) if includes(rule))
        statements.append(statement.format(f"\n{ids}") + "\n")
    return HEADER + "".join(statements)


if __name__ == "__main__":
    sys.stdout.write(module())
