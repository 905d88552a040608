"""The sentences about a large GPU library that the report formats share."""

from auditor.core.model.audit import Audit
from auditor.core.model.gpu import GpuAdvice
from auditor.core.units import format_size
from auditor.report.untrusted import shorten

_MIN_DEBUG_SHARE = 0.05


def cause(advice: GpuAdvice) -> str:
    share = f"{format_size(advice.gpu_bytes)} of it ({advice.gpu_bytes / advice.bytes:.0%})"
    if advice.debug_bytes > advice.bytes * _MIN_DEBUG_SHARE:
        debug = format_size(advice.debug_bytes)
        return f"{debug} of it is debug information inside GPU code. In all, {share} is GPU code."
    return f"{share} is GPU code."


def architectures_line(advice: GpuAdvice) -> str:
    return ", ".join(f"{row.arch} {format_size(row.bytes)}" for row in advice.architectures)


def advice_lines(advice: GpuAdvice) -> list[str]:
    lines = [f"{advice.path} is {format_size(advice.bytes)}. {cause(advice)}"]
    lines.append(f"By architecture: {architectures_line(advice)}.")
    lines += (
        f"{way.title} (leaves {format_size(way.bytes)}): {way.command}" for way in advice.ways
    )
    return lines


def as_comments(audit: Audit) -> str:
    """Return what `--suggest` writes for a library that no variant can build."""
    lines = ["Suggested by mpiaudit. A variant can build only MPICH, so this is advice."]
    lines += (line for advice in audit.gpu_advice for line in advice_lines(advice))
    return "".join(f"# {shorten(line)}\n" for line in lines)
