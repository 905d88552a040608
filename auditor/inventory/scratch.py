"""The folder in which packages are unpacked."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = tempfile.mkdtemp(prefix="mpiaudit-")
    try:
        yield Path(folder)
    finally:
        try:
            shutil.rmtree(folder)
        finally:
            # Ctrl-C may come during the removal, which takes seconds for a large package.
            shutil.rmtree(folder, ignore_errors=True)
