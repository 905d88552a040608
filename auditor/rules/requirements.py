"""List what any node must provide for an install to load and be built against."""

from collections import defaultdict

from auditor.core.model.target import RequiredLibrary, Requirements
from auditor.core.units import release_series, version_numbers
from auditor.rules.analysis.loader import USED_DIRECTLY
from auditor.rules.analysis.paths import GLIBC, NON_CPU_MACHINES, is_not_for_loading
from auditor.rules.context import RuleContext
from auditor.rules.wrapper_paths import compilers


def node_requirements(context: RuleContext) -> Requirements:
    files = [f for f in context.install.files if f.is_linked and not is_not_for_loading(f)]
    needed_by, required = dict[str, str](), set[str]()
    versions = defaultdict[str, set[str]](set)
    for process in context.loader.processes:
        for file in (file for file in process.files if not is_not_for_loading(file)):
            for name in (n for n in file.needed if not (process.bound[n] or GLIBC.fullmatch(n))):
                needed_by.setdefault(name, file.path)
                required.update([name] if process.role in USED_DIRECTLY else [])
    for symbols in filter(None, (file.dynamic_symbols for file in files)):
        for library, version in symbols.needed_versions:
            versions[library].add(version)
    machines = {str(file.cpu_family) for file in files if file.machine not in NON_CPU_MACHINES}
    return Requirements(
        machines=sorted(machines),
        glibc=max(filter(None, (file.glibc for file in files)), key=release_series, default=None),
        libraries=[
            RequiredLibrary(
                name=name,
                versions=_newest(versions[name] - {name}),
                needed_by=needed_by[name],
                is_optional=name not in required,
            )
            for name in sorted(needed_by, key=lambda name: (name not in required, name))
        ],
        compilers=sorted({flag.text for _, flag in compilers(context)}),
    )


def _newest(versions: set[str]) -> list[str]:
    in_order = sorted(versions, key=version_numbers)
    return sorted({name.rstrip("0123456789._"): name for name in in_order}.values())
