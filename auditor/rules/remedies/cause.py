"""Why a library is as large as it is, in a sentence or two."""

from auditor.inventory.facts import File
from auditor.rules.coverage import working_code
from auditor.rules.remedies.edits import Subject
from auditor.rules.remedies.sizes import compiled_archs, shows_host_code
from auditor.spec.gpus import archs_option_name
from auditor.units import count, format_size

_ALIKE = 1.2


def cause(subject: Subject) -> str:
    file = subject.file
    nesting = f"for datatypes nested to depth {subject.depth}" if subject.depth else ""
    on_host = file.components.get("yaksa", 0) - file.gpu_components.get("yaksa", 0)
    parts = [(file.gpu_bytes, _gpu_code(subject, nesting))] if file.gpu else []
    if shows_host_code(file):
        parts.append((on_host, f"yaksa's generated packing code {nesting}".rstrip() + "."))
    parts.append((file.debug_bytes, "debug information."))
    size, what = max(parts)
    if size > file.bytes / 4:
        return f"{format_size(size)} of it ({size / file.bytes:.0%}) is {what}"
    if nesting and not shows_host_code(file):
        return (
            f"It holds yaksa's generated packing code {nesting}. How much that is shows only "
            "beside its archive or debug file."
        )
    return largest_section(file)


def largest_section(file: File) -> str:
    name, size = max(file.sections.items(), key=lambda section: section[1])
    return f"Its largest section is {name}, {format_size(size)}."


def _gpu_code(subject: Subject, nesting: str) -> str:
    file = subject.file
    is_yaksa = file.gpu_components.get("yaksa", 0) > file.gpu_bytes / 2
    rows = working_code(file) or file.gpu
    archs = compiled_archs(file) or list(dict.fromkeys(code.arch for code in rows))
    copies = archs[0]
    if len(archs) > 1:
        sizes = sorted(sum(code.bytes for code in rows if code.arch == arch) for arch in archs)
        each = format_size(sum(sizes) // len(sizes))
        if sizes[-1] > sizes[0] * _ALIKE:
            each = f"{format_size(sizes[0])} to {format_size(sizes[-1])}"
        copies = f"{count(len(archs), 'architecture')} at {each} each"
    is_plain = sum(code.uncompressed_bytes or 0 for code in file.gpu) > file.gpu_bytes / 2
    traits = [copies, "not compressed" if is_plain else "compressed", is_yaksa and nesting]
    owner = "yaksa's GPU kernels" if is_yaksa else "GPU code"
    return f"{owner}: {', '.join(trait for trait in traits if trait)}.{_who_chose(subject, archs)}"


def _who_chose(subject: Subject, archs: list[str]) -> str:
    if subject.asked_archs:
        is_as_asked = set(archs) == set(subject.asked_archs)
        return "" if is_as_asked else f" The variant asks for {', '.join(subject.asked_archs)}."
    option = archs_option_name(subject.file.gpu[0].backend)
    configure = subject.identity.configure
    if len(archs) > 1 and configure and option not in configure and not subject.is_external:
        return f" Configure had no {option}, so MPICH chose them."
    return ""
