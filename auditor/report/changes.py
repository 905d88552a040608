"""What stands out in a night: against the nights before it, and among its cells."""

from collections.abc import Iterator, Sequence
from statistics import median_low

from auditor.core.model.history import CellOutcome, CellResult, Comparison, NightReport
from auditor.core.units import abbreviated_list

OUTLIER_FACTOR = 5
_INPUTS_NAMED = 4
_BECAME: dict[CellOutcome, str] = {
    "pass": "Passes again.",
    "fail": "Now fails.",
    "incomplete": "Is now incomplete.",
    "error": "No longer builds.",
    "skipped": "Is now skipped.",
}


def notable_changes(nights: Sequence[NightReport]) -> dict[str, list[str]]:
    """Of the last night, for each cell that has any."""
    *earlier, tonight = nights
    if not earlier:
        return {}
    told = {each.cell: list(_news(each, _last_run(each.cell, earlier))) for each in tonight.cells}
    gone = (each.cell for each in earlier[-1].cells if each.cell not in told)
    told |= {cell: ["Is no longer in the matrix."] for cell in gone}
    return {cell: sentences for cell, sentences in told.items() if sentences}


def _last_run(cell: str, earlier: Sequence[NightReport]) -> CellResult | None:
    results = (night.result_of(cell) for night in reversed(earlier))
    return next((each for each in results if each and each.verdict != "not-run"), None)


def _news(result: CellResult, last: CellResult | None) -> Iterator[str]:
    if result.verdict == "not-run":
        return
    if last is None:
        yield "Is new in the matrix."
    elif last.verdict != result.verdict:
        yield _BECAME[result.verdict]
    elif not result.measures:
        return
    if previous := result.previous:
        yield from previous.summary
        if previous.inputs or previous.summary or result.verdict == "error":
            yield inputs_sentence(previous)


def inputs_sentence(comparison: Comparison) -> str:
    if not comparison.inputs:
        return f"No input has changed since {comparison.night}."
    changes = [f"{each.kind} {each}" for each in comparison.inputs]
    return f"Changed since {comparison.night}: {abbreviated_list(changes, _INPUTS_NAMED)}."


def explain_result(result: CellResult) -> list[str]:
    """Of a cell that did not pass, with what changed since it last did."""
    if result.verdict == "pass" or result.baseline is None:
        return result.reasons
    return [*result.reasons, inputs_sentence(result.baseline)]


def outliers(results: Sequence[CellResult]) -> dict[str, float]:
    """How many times the median a cell's library is, where that is many."""
    sizes = {each.cell: each.measures.library_bytes for each in results if each.measures}
    factors = {cell: size / max(median_low(sizes.values()), 1) for cell, size in sizes.items()}
    return {cell: factor for cell, factor in factors.items() if factor >= OUTLIER_FACTOR}
