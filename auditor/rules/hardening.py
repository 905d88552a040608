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

# Maps each protection to the subject, message and fix of its finding.
_PROTECTIONS = {
    "pie": (
        "PIE",
        "Not a PIE, so its address is not randomised.",
        "Compile with -fPIE and link with -pie.",
    ),
    "relro": ("RELRO", "Has no RELRO, so its GOT stays writable.", "Link with -Wl,-z,relro."),
    "now": (
        "BIND_NOW",
        "Binds lazily, so part of its GOT stays writable.",
        "Link with -Wl,-z,now.",
    ),
}


@rule(
    "exec-stack",
    "error",
    remedy="Assemble with -Wa,--noexecstack, or link with -Wl,-z,noexecstack.",
    for_mpich="In a variant, these go in mpich.cflags and mpich.ldflags.",
    cause="rule",
)
def exec_stack(context: RuleContext) -> Iterator[Violation]:
    """A file requires an executable stack.

    This turns off a protection for the whole process, and since glibc 2.41 `dlopen` refuses such a
    library. The usual cause is an assembly file with no `.note.GNU-stack` section. In a static
    library, one such member affects every program that links it.
    """
    for file in code_files(context):
        if file.exec_stack:
            message = "Makes the stack executable; from glibc 2.41, dlopen refuses such a library."
            yield Violation(file.path, "GNU_STACK", message)
        for name in dict.fromkeys(member.name for member in file.members if member.exec_stack):
            yield Violation(file.path, name, f"Member {name} gives programs an executable stack.")


@rule(
    "text-relocations",
    "error",
    remedy="Compile every object with -fPIC, and link with -Wl,-z,text so that the linker reports "
    "the object at fault.",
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

    Programs need PIE, and all files need RELRO. The conda and RPM profiles also expect BIND_NOW.
    The stack protector is not checked, because code without buffers shows no sign of it.
    """
    for file in linked_files(context):
        for key in context.profile.hardening:
            has_nothing_to_bind = key == "now" and not file.needed
            if file.hardening and not getattr(file.hardening, key) and not has_nothing_to_bind:
                yield Violation(file.path, *_PROTECTIONS[key])


def _archives(context: RuleContext) -> list[File]:
    return require_files(context, lambda file: file.kind == "archive", "static library")


@rule(
    "archive-not-pic",
    "warning",
    remedy="Compile with -fPIC, or configure with --with-pic.",
    cause="path",
)
def archive_not_pic(context: RuleContext) -> Iterator[Violation]:
    """A static library cannot be linked into a shared library.

    Its code contains absolute addresses, so linking it into a Python module, a plugin or a PIE
    program fails with "recompile with -fPIC". Relocations in data and debug sections do not count.
    The check works on x86, 32-bit Arm and RISC-V. The finding is a note if a PIE program can still
    link the code, as with distributions' default flags.
    """
    archives = [file for file in _archives(context) if file.members]
    for file in archives:
        not_pic = [member for member in file.members if member.absolute_relocation]
        not_pie = [m for m in not_pic if m.absolute_relocation not in NON_PIC_RELOCATIONS.values()]
        if members := not_pie or not_pic:
            kind = str(members[0].absolute_relocation)
            evidence = f"{kind} in {members[0].name}; {plural(len(members), 'such member')}"
            if not_pie:
                message = "Not PIC, so no shared library or PIE program can link it."
                yield Violation(file.path, kind, message, evidence=evidence)
            else:
                message = "Compiled for use in programs, so no shared library can link it."
                yield Violation(file.path, kind, message, severity="note", evidence=evidence)
    unchecked = sum(not supports_pic_check(file.machine or "") for file in archives)
    reason = "an archive is thin, or PIC cannot be detected on its architecture"
    raise_if_unchecked(unchecked, len(archives), reason)


@rule(
    "thin-archive",
    "error",
    remedy="Create the archive with ar rcs, without T or --thin. Meson makes thin archives for "
    "libraries that it does not install.",
)
def thin_archive(context: RuleContext) -> Iterator[Violation]:
    """A static library contains only the names of its objects.

    The objects are still in the build tree, so the library links only on the build machine.
    """
    for file in _archives(context):
        if file.is_thin_archive:
            message = "This thin archive does not contain its objects, so users cannot link it."
            yield Violation(file.path, "thin", message, evidence=f"names {file.members[0].name}")
