"""A cache whose entries were damaged after they were made."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from auditor.build.engines.apptainer import Apptainer
from auditor.build.engines.base import EngineOptions
from auditor.build.engines.bwrap import Bubblewrap
from auditor.build.host import HostError
from auditor.build.log import BuildLog, Progress
from auditor.core.files import tree_digest
from auditor.spec.toolchain import load_toolchain
from tests.support.faults import DEATHS, Gate, ending_as
from tests.support.workplace import until

LIBRARY = "install/lib/libmpi.so.12"
DATABASE = """\
Package: gcc
Status: install ok installed
Maintainer: nobody
Architecture: all
Version: 12
Description: a compiler
"""


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate(path):
    os.truncate(path, 10)


def test_a_damaged_build_is_made_again(build, cache):
    files = build().json["files"]
    (entry,) = cache.glob("builds/*/")
    for name, damage in [
        (LIBRARY, flip_a_byte),
        ("install/lib/libmpi.so", Path.unlink),
        ("logs", shutil.rmtree),
        ("provenance.json", truncate),
    ]:
        damage(entry / name)
        outcome = build()
        assert f"{entry} is damaged" in outcome.err
        assert (outcome.json["provenance"]["cached"], outcome.json["files"]) == (False, files)


def test_a_build_that_has_lost_its_digest_is_made_again(build, cache):
    build()
    (digest_file,) = cache.glob("builds/*/.mpiaudit-sha256")
    digest_file.unlink()
    assert not build().json["provenance"]["cached"]


def test_an_intact_build_with_a_provenance_in_another_format_is_made_again(build, cache):
    build()
    (digest_file,) = cache.glob("builds/*/.mpiaudit-sha256")
    digest_file.with_name("provenance.json").write_text("{}")
    digest_file.write_text(tree_digest(digest_file.parent, [digest_file.name]))
    assert not build().json["provenance"]["cached"]


def test_damaged_compiled_objects_are_compiled_again(build, cache):
    files = build().json["files"]
    for path in filter(Path.is_file, cache.glob("ccache/*/**/*")):
        if path.stat().st_size:
            flip_a_byte(path)
    again = build(before="true").json
    assert (again["provenance"]["ccache"]["hits"], again["files"]) == (0, files)


@pytest.fixture
def bootstrap(write, tmp_path, monkeypatch):
    """An empty cache, and a fake mmdebstrap that packs a few files."""
    write(DATABASE, "root/var/lib/dpkg/status")
    write("program", "root/etc/gcc")
    monkeypatch.setenv("MPIAUDIT_CACHE", str(tmp_path / "own"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setattr("auditor.build.toolchains.apt.check_subordinate_ids", lambda: None)

    def set_last_line(line):
        pack = f'for target; do :; done; tar -cf "$target" -C {tmp_path}/root .'
        script = f"#!/bin/sh\n{pack}\necho >> {tmp_path}/made\n{line}\n"
        write(script, "bin/mmdebstrap").chmod(0o755)

    set_last_line("")
    return set_last_line


def use_toolchain(engine=Bubblewrap, refresh=False):
    engine = engine(EngineOptions("bootstrap"))
    with (
        BuildLog(Path(os.devnull), Progress(), None) as log,
        engine.image(load_toolchain("cpu"), log, refresh=refresh) as image,
        engine.container(image, {}),
    ):
        assert image.packages == {"gcc": "12"}
        return Path(image.reference)


def bootstrap_count(tmp_path):
    return (tmp_path / "made").read_text().count("\n")


@pytest.mark.parametrize("record", [b"", b'{"gcc": "1', b"[1]", b"{}", b"\xff", None])
@pytest.mark.parametrize("name", ["packages.json", "bytes"])
def test_a_root_with_an_unreadable_record_is_made_again(name, record, bootstrap, tmp_path):
    path = use_toolchain().with_name(name)
    path.unlink() if record is None else path.write_bytes(record)
    use_toolchain()
    assert bootstrap_count(tmp_path) == 2


@pytest.mark.parametrize("engine", [Bubblewrap, Apptainer])
def test_a_root_that_lost_files_is_refused_until_it_is_refreshed(engine, bootstrap, tmp_path):
    root = use_toolchain(engine)
    (root / "etc/gcc").unlink()
    for _ in range(2):
        with pytest.raises(HostError, match=r"has lost files\. Pass --refresh-toolchain"):
            use_toolchain(engine)
    assert bootstrap_count(tmp_path) == 1
    assert (use_toolchain(engine, refresh=True) / "etc/gcc").exists()


def test_a_build_in_a_damaged_root_fails_with_a_command_that_fixes_it(build, bootstrap, mpiaudit):
    shutil.rmtree(use_toolchain())
    outcome = build()
    assert outcome.code == 3
    command = outcome.err.partition("Run: mpiaudit ")[2].splitlines()[0]
    assert mpiaudit(*command.split()).code == 0
    assert (use_toolchain() / "etc/gcc").exists()


@pytest.mark.parametrize("death", DEATHS.values(), ids=DEATHS)
def test_a_killed_bootstrap_cleans_up_and_is_repeated(death, start, bootstrap, is_logged, tmp_path):
    gate = Gate()
    trap = f"trap 'echo clearing up; touch {tmp_path}/cleared; exit 1' TERM"
    bootstrap(f"{trap}; echo started; {gate.line}")
    command = start()
    command.until(lambda: gate.is_reached() and is_logged("started"))
    command.send(death)
    assert command.wait().code == ending_as(death)
    until((tmp_path / "cleared").exists)
    assert len(list(tmp_path.glob("own/toolchains/*/"))) == (death == signal.SIGKILL)
    bootstrap("")
    assert [use_toolchain().parent] == list(tmp_path.glob("own/toolchains/*/"))
    assert bootstrap_count(tmp_path) == 2
