"""Folders as tar streams: the one way to and from a daemon that also suits a remote one."""

import subprocess
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_CHUNK = 1 << 20
# POSIX archives keep fractions of seconds, by which make decides whether to rerun autotools.
_PACK = ["--create", "--format=posix", "--owner=0", "--group=0", "--numeric-owner", "."]


def packed(folder: Path) -> Generator[bytes, None, None]:
    """The folder's content, owned by the container's root."""
    with _tar(folder, _PACK) as (_, output):
        while chunk := output.read(_CHUNK):
            yield chunk


def unpack(chunks: Iterable[bytes], folder: Path) -> None:
    """Into files that belong to the caller, whoever owned them in the container."""
    folder.mkdir(parents=True, exist_ok=True)
    with _tar(folder, ["--extract", "--no-same-owner"]) as (feed, _), suppress(BrokenPipeError):
        feed.writelines(chunks)


@contextmanager
def _tar(folder: Path, options: list[str]) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    with tempfile.TemporaryFile() as complaints:
        tar = subprocess.Popen(
            [
                "env",
                "LC_ALL=C",
                "tar",
                "--file=-",
                "--no-unquote",
                f"--directory={folder}",
                *options,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=complaints,
        )
        assert tar.stdin and tar.stdout  # noqa: PT018
        with suppress(BrokenPipeError), tar:
            yield tar.stdin, tar.stdout
        # With 1, a file changed under it, as in a ccache store that another build is using.
        if tar.returncode not in (0, 1):
            complaints.seek(0)
            raise OSError(
                complaints.readline().decode(errors="replace").strip() or "tar was killed"
            )
