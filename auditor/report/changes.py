"""Describe how a night differs from earlier nights, and find its unusually large cells."""

from collections.abc import Iterator, Sequence
from statistics import median_low

from auditor.core.model.history import CellOutcome, CellResult, Comparison, NightReport
from auditor.core.units import abbreviated_list

OUTLIER_FACTOR = 5
_MAX_INPUTS_LISTED = 4
_NEW_VERDICT_MESSAGES: dict[CellOutcome, str] = {
    "pass": "Passes again.",
    "fail": "Now fails.",
    "incomplete": "Is now incomplete.",
    "error": "No longer builds.",
    "skipped": "Is now skipped.",
}


def notable_changes(nights: Sequence[NightReport]) -> dict[str, list[str]]:
    """Map each cell that changed on the latest night to sentences that describe the change."""
    *earlier, latest = nights
    if not earlier:
        return {}
    changes = {result.cell: list(_describe_changes(result, earlier)) for result in latest.cells}
    for result in earlier[-1].cells:
        changes.setdefault(result.cell, ["Is no longer in the matrix."])
    return {cell: sentences for cell, sentences in changes.items() if sentences}


def _describe_changes(result: CellResult, earlier: Sequence[NightReport]) -> Iterator[str]:
    if result.verdict == "not-run":
        return
    history = (night.result_of(result.cell) for night in reversed(earlier))
    last_run = next((old for old in history if old and old.verdict != "not-run"), None)
    if last_run is None:
        yield "Is new in the matrix."
    elif last_run.verdict != result.verdict:
        yield _NEW_VERDICT_MESSAGES[result.verdict]
    elif not result.measures:
        return
    if previous := result.previous:
        yield from previous.summary
        if previous.inputs or previous.summary or result.verdict == "error":
            yield _describe_inputs(previous)


def _describe_inputs(comparison: Comparison) -> str:
    if not comparison.inputs:
        return f"No input has changed since {comparison.night}."
    changes = [f"{change.kind} {change}" for change in comparison.inputs]
    return f"Changed since {comparison.night}: {abbreviated_list(changes, _MAX_INPUTS_LISTED)}."


def explain_result(result: CellResult) -> list[str]:
    """List why a cell did not pass, and which inputs have changed since its baseline."""
    if result.verdict == "pass" or result.baseline is None:
        return result.reasons
    return [*result.reasons, _describe_inputs(result.baseline)]


def outliers(results: Sequence[CellResult]) -> dict[str, float]:
    """Map each cell with an unusually large library to that size, as a multiple of the median."""
    sizes = {result.cell: result.measures.library_bytes for result in results if result.measures}
    factors = {cell: size / max(median_low(sizes.values()), 1) for cell, size in sizes.items()}
    return {cell: factor for cell, factor in factors.items() if factor >= OUTLIER_FACTOR}
