"""Rules about static libraries."""

from collections.abc import Iterator

from auditor.formats.relocations import FOR_PROGRAMS, can_tell
from auditor.inventory.facts import File
from auditor.rules.registry import Case, Fault, judged_in_part, rule
from auditor.rules.selection import some
from auditor.units import count


def _archives(case: Case) -> list[File]:
    return some(case, [f for f in case.install.files if f.kind == "archive"], "static library")


@rule("archive-not-pic", "warning", remedy="Compile with -fPIC, or configure with --with-pic.")
def archive_not_pic(case: Case) -> Iterator[Fault]:
    """A static library cannot go into a shared one.

    Its code holds absolute addresses, so linking it into a Python module, a plugin or a PIE program
    fails with "recompile with -fPIC". Relocations in data and debug sections do not count. It
    shows on x86, 32-bit Arm and RISC-V. Code that a PIE program can link, as distributions compile
    it, is a note.
    """
    archives = [file for file in _archives(case) if file.members]
    for file in archives:
        marked = [member for member in file.members if member.absolute_relocation]
        worse = [each for each in marked if each.absolute_relocation not in FOR_PROGRAMS.values()]
        if fixed := worse or marked:
            kind = str(fixed[0].absolute_relocation)
            evidence = f"{kind} in {fixed[0].name}; {count(len(fixed), 'such member')}"
            if not worse:
                message = "Is compiled for programs, so no shared library can link it."
                yield Fault(file.path, kind, message, severity="note", evidence=evidence)
            else:
                message = "Is not PIC, so no shared library or PIE program can link it."
                yield Fault(file.path, kind, message, evidence=evidence)
    untold = sum(not can_tell(file.machine or "") for file in archives)
    judged_in_part(
        untold, len(archives), "an archive is thin, or its machine's relocations do not tell"
    )


@rule(
    "thin-archive",
    "error",
    remedy="Make it with ar rcs, without T or --thin. Meson makes thin archives of the libraries "
    "that it does not install.",
)
def thin_archive(case: Case) -> Iterator[Fault]:
    """A static library holds only the names of its objects.

    The objects stayed in the build tree, so it links on the builder's machine and nowhere else.
    """
    for file in _archives(case):
        if file.is_thin_archive:
            message = "Is a thin archive: its objects are not in it, so users cannot link it."
            yield Fault(file.path, "thin", message, evidence=f"names {file.members[0].name}")
