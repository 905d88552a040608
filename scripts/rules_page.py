"""Write docs/reference/rules.md, from the rules' own declarations, to standard output."""

import sys
import textwrap

from auditor.rules.registry import RULES

INTRODUCTION = """\
# Rules

`mpiaudit rules [ID]` prints the same text. `make docs` writes this page from the code.
"""


def page() -> str:
    paragraphs = []
    for _, rule in sorted(RULES.items()):
        paragraphs += [
            f"## {rule.id}",
            f"**{rule.severity.capitalize()}.** {rule.summary}",
            rule.explanation,
            f"Fix: {rule.full_remedy}".replace("$", r"\$"),
        ]
    wrapped = (textwrap.fill(text, 100, break_on_hyphens=False) for text in paragraphs)
    return "\n\n".join([INTRODUCTION.rstrip(), *wrapped]) + "\n"


if __name__ == "__main__":
    sys.stdout.write(page())
