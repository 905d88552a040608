"""Rules about how machine code was generated, in linked files and static archives."""

from collections.abc import Iterator

from auditor.core.model.install import File
from auditor.core.units import plural
from auditor.formats.relocations import NON_PIC_RELOCATIONS, supports_pic_check
from auditor.rules.context import RuleContext
from auditor.rules.registry import (
    Violation,
    code_files,
    linked_files,
    raise_if_unchecked,
    require_files,
    rule,
)

_PROTECTIONS = {
    "pie": (
        "PIE",
        "Is not position independent, so its address is not random.",
        "Compile with -fPIE, and link with -pie.",
    ),
    "relro": (
        "RELRO",
        "Has no RELRO, so its table of addresses stays writable.",
        "Link with -Wl,-z,relro.",
    ),
    "now": (
        "BIND_NOW",
        "Binds lazily, so its table of functions stays writable.",
        "Link with -Wl,-z,now.",
    ),
}


@rule(
    "exec-stack",
    "error",
    remedy="Assemble with -Wa,--noexecstack, or link with -Wl,-z,noexecstack.",
    for_mpich="In a variant, these go in mpich.cflags and mpich.ldflags.",
)
def exec_stack(context: RuleContext) -> Iterator[Violation]:
    """A file asks for an executable stack.

    It turns off a protection for the whole process, and from glibc 2.41 `dlopen` refuses such a
    library. The usual cause is an assembly file with no `.note.GNU-stack` section. In a static
    library, one such member passes the fault on to every program that links it.
    """
    for file in code_files(context):
        if file.exec_stack:
            message = "Makes the stack executable; from glibc 2.41, dlopen refuses such a library."
            yield Violation(file.path, "GNU_STACK", message)
        for name in dict.fromkeys(member.name for member in file.members if member.exec_stack):
            yield Violation(file.path, name, f"Member {name} gives its users an executable stack.")


@rule(
    "text-relocations",
    "error",
    remedy="Compile every object with -fPIC, and link with -Wl,-z,text so that the linker names "
    "the one at fault.",
)
def text_relocations(context: RuleContext) -> Iterator[Violation]:
    """A file's code must be patched when it is loaded.

    SELinux refuses to load it, and every rank on a node gets a private copy of the patched pages.
    """
    for file in linked_files(context):
        if file.text_relocations:
            message = "Has text relocations: SELinux refuses it, and ranks cannot share its code."
            yield Violation(file.path, "TEXTREL", message)


@rule("hardening-missing", "note", remedy="Build with the distribution's default flags.")
def hardening_missing(context: RuleContext) -> Iterator[Violation]:
    """A file lacks a protection that the profile expects.

    That is PIE for programs and RELRO for everything; conda and RPM also bind at load. The stack
    protector is not judged, since code with no buffers shows no sign of it.
    """
    for file in linked_files(context):
        for key in context.profile.hardening:
            is_moot = key == "now" and not file.needed
            if file.hardening and not getattr(file.hardening, key) and not is_moot:
                yield Violation(file.path, *_PROTECTIONS[key])


def _archives(context: RuleContext) -> list[File]:
    return require_files(
        context, [f for f in context.install.files if f.kind == "archive"], "static library"
    )


@rule("archive-not-pic", "warning", remedy="Compile with -fPIC, or configure with --with-pic.")
def archive_not_pic(context: RuleContext) -> Iterator[Violation]:
    """A static library cannot go into a shared one.

    Its code holds absolute addresses, so linking it into a Python module, a plugin or a PIE program
    fails with "recompile with -fPIC". Relocations in data and debug sections do not count. It
    shows on x86, 32-bit Arm and RISC-V. Code that a PIE program can link, as distributions compile
    it, is a note.
    """
    archives = [file for file in _archives(context) if file.members]
    for file in archives:
        marked = [member for member in file.members if member.absolute_relocation]
        worse = [
            each for each in marked if each.absolute_relocation not in NON_PIC_RELOCATIONS.values()
        ]
        if fixed := worse or marked:
            kind = str(fixed[0].absolute_relocation)
            evidence = f"{kind} in {fixed[0].name}; {plural(len(fixed), 'such member')}"
            if not worse:
                message = "Is compiled for programs, so no shared library can link it."
                yield Violation(file.path, kind, message, severity="note", evidence=evidence)
            else:
                message = "Is not PIC, so no shared library or PIE program can link it."
                yield Violation(file.path, kind, message, evidence=evidence)
    untold = sum(not supports_pic_check(file.machine or "") for file in archives)
    raise_if_unchecked(
        untold, len(archives), "an archive is thin, or its machine's relocations do not tell"
    )


@rule(
    "thin-archive",
    "error",
    remedy="Make it with ar rcs, without T or --thin. Meson makes thin archives of the libraries "
    "that it does not install.",
)
def thin_archive(context: RuleContext) -> Iterator[Violation]:
    """A static library holds only the names of its objects.

    The objects stayed in the build tree, so it links on the builder's machine and nowhere else.
    """
    for file in _archives(context):
        if file.is_thin_archive:
            message = "Is a thin archive: its objects are not in it, so users cannot link it."
            yield Violation(file.path, "thin", message, evidence=f"names {file.members[0].name}")
