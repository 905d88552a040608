"""Find the runs that have been signed off, so that nothing changes or removes them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from auditor.core.model.signoff import read_record
from auditor.core.paths import real_path
from auditor.core.run_directory import INSTALL, LOGS, SIGNED_OFF
from auditor.workflows.matrix.history import RUNS, SITE


def is_signed_off(run: Path) -> bool:
    runs = real_path(run).parent.parent
    return real_path(run) in signed_off_runs(runs.parent if runs.name == RUNS else runs)


def signed_off_runs(root: Path) -> set[Path]:
    """Return the runs under a matrix or `--out` directory that a mark or a record approves.

    A run has no mark if it was read-only when it was approved, or if the record predates marks.
    """
    runs, records = set(), [*real_path(root).parent.glob("*.json"), *Path().glob("*.json")]
    for parent, directories, names in os.walk(root):
        directories[:] = set(directories) - {INSTALL, LOGS, SITE}
        records += (Path(parent, name) for name in names if name.endswith(".json"))
        if SIGNED_OFF in names:
            runs.add(real_path(Path(parent)))
    return runs | {run for record in records for run in _runs_named_by(record)}


def _runs_named_by(path: Path) -> Iterator[Path]:
    with suppress(KeyError, TypeError):
        for build in (read_record(path) or {})["builds"]:
            if build["run"]:
                yield real_path(real_path(path).parent / build["run"])
