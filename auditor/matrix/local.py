"""Cells as processes of this machine."""

import os
import signal
import subprocess
from collections.abc import Sequence

from auditor.build.mirrors import Mirrors
from auditor.matrix import worker
from auditor.matrix.capacity import Share, share_for
from auditor.matrix.cells import Cell
from auditor.matrix.desk import Desk
from auditor.units import count


class LocalRunner:
    def __init__(self, desk: Desk, whole: Share, mirrors: Mirrors) -> None:
        self._desk, self._whole, self._mirrors = desk, whole, mirrors
        self._running: dict[str, tuple[subprocess.Popen[bytes], Share]] = {}

    def timeout_of(self, cell: Cell) -> float | None:
        return cell.job.timeout

    def start(self, waiting: Sequence[Cell]) -> str | None:
        share = share_for(waiting, [share for _, share in self._running.values()], self._whole)
        if share is None:
            return None
        name = waiting[0].name
        with self._desk.file(name, "output").open("wb") as output:
            process = subprocess.Popen(
                [*worker.command(self._desk, name, share.cores), "--with-parent"],
                env=os.environ | worker.environment(waiting[0], self._mirrors),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._running[name] = process, share
        return f"started on {count(share.cores, 'core')}"

    def ending(self, cell: Cell) -> str | None:
        process, _ = self._running[cell.name]
        if (status := process.poll()) is None:
            return None
        process.communicate()
        del self._running[cell.name]
        if status == -signal.SIGKILL:
            return "its process was killed, as when memory runs out"
        return f"its process ended with status {status}"

    def stop(self) -> None:
        for process, _ in self._running.values():
            process.terminate()
        for process, _ in self._running.values():
            process.communicate()
