"""`mpiaudit doctor`: check that this machine can build."""

from itertools import groupby
from typing import Annotated

import typer

from auditor.cli.option_groups import EngineChoice, Reports, with_option_groups
from auditor.cli.options import Cpus, JsonFile, Memory, variant_option
from auditor.core.errors import BuildError

# Without --variant, only its source is checked, since it is the one that users build first.
_FIRST_VARIANT = "cpu-ucx"


@with_option_groups
def doctor(
    variant: Annotated[
        str | None, variant_option("Check only this variant's toolchain and sources.")
    ] = None,
    cpus: Cpus = None,
    memory: Memory = None,
    json_file: JsonFile = None,
    *,
    engine: EngineChoice,
) -> None:
    """Check this machine's build prerequisites, and suggest fixes."""
    from rich.console import Group
    from rich.text import Text

    from auditor.build.doctor import check_host
    from auditor.build.plan import plan_for
    from auditor.cli.destinations import check_destinations
    from auditor.cli.output import write_and_print
    from auditor.report.untrusted import printable
    from auditor.spec.load import load_variant, variant_files
    from auditor.spec.toolchain import shipped_toolchains

    if variant:
        plan = plan_for(load_variant(variant, for_build=True))
        check_destinations(Reports(json_file), variant_files(variant, plan.variant))
    else:
        check_destinations(Reports(json_file))
        plan = plan_for(load_variant(_FIRST_VARIANT, for_build=True))
    toolchains = [plan.toolchain] if variant else shipped_toolchains()
    result = check_host(engine.engine, toolchains, plan.trees, engine.options(cpus, memory))

    lines, width = [], max(len(check.name) for check in result.checks)
    for group, checks in groupby(result.checks, lambda check: check.group):
        lines.append(Text(group.capitalize(), "bold"))
        for check in checks:
            mark = ("  ok  ", "green") if check.works else ("  no  ", "red")
            lines.append(Text.assemble(mark, printable(f"{check.name:{width}}  {check.detail}")))
            if check.mend:
                indent = " " * (width + 8)
                lines.append(Text.assemble(indent, "$ ", (printable(check.mend), "bold")))
        lines.append(Text())
    if result.can_build:
        lines.append(Text("This machine can build."))
    else:
        lines.append(Text("This machine cannot build yet. `audit` works without any of this."))
    json_output = (json_file, lambda: result.model_dump_json(indent=2, by_alias=True) + "\n")
    # Lines are not wrapped, so that the suggested commands can be copied.
    write_and_print(Group(*lines), [json_output], soft_wrap=True)
    raise typer.Exit(0 if result.can_build else BuildError.exit_code)
