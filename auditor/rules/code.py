"""Rules about how the machine code was made."""

from collections.abc import Iterator

from auditor.rules.registry import Case, Fault, rule
from auditor.rules.selection import code_files, linked_files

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
def exec_stack(case: Case) -> Iterator[Fault]:
    """A file asks for an executable stack.

    It turns off a protection for the whole process, and from glibc 2.41 `dlopen` refuses such a
    library. The usual cause is an assembly file with no `.note.GNU-stack` section. In a static
    library, one such member passes the fault on to every program that links it.
    """
    for file in code_files(case):
        if file.exec_stack:
            message = "Makes the stack executable; from glibc 2.41, dlopen refuses such a library."
            yield Fault(file.path, "GNU_STACK", message)
        for name in dict.fromkeys(member.name for member in file.members if member.exec_stack):
            yield Fault(file.path, name, f"Member {name} gives its users an executable stack.")


@rule(
    "text-relocations",
    "error",
    remedy="Compile every object with -fPIC, and link with -Wl,-z,text so that the linker names "
    "the one at fault.",
)
def text_relocations(case: Case) -> Iterator[Fault]:
    """A file's code must be patched when it is loaded.

    SELinux refuses to load it, and every rank on a node gets a private copy of the patched pages.
    """
    for file in linked_files(case):
        if file.text_relocations:
            message = "Has text relocations: SELinux refuses it, and ranks cannot share its code."
            yield Fault(file.path, "TEXTREL", message)


@rule("hardening-missing", "note", remedy="Build with the distribution's default flags.")
def hardening_missing(case: Case) -> Iterator[Fault]:
    """A file lacks a protection that the profile expects.

    That is PIE for programs and RELRO for everything; conda and RPM also bind at load. The stack
    protector is not judged, since code with no buffers shows no sign of it.
    """
    for file in linked_files(case):
        for key in case.profile.hardening:
            is_moot = key == "now" and not file.needed
            if file.hardening and not getattr(file.hardening, key) and not is_moot:
                yield Fault(file.path, *_PROTECTIONS[key])
