import os

from auditor.build.ccache import trim

SECOND_FILE = "echo 'int extra;' > extra.c && gcc -c extra.c"


def counts(outcome):
    assert outcome.code == 0, outcome.err
    record = outcome.json["provenance"]["ccache"]
    return record and (record["hits"], record["misses"])


def test_only_what_changed_is_compiled_again_and_the_result_is_the_same(build, source):
    assert counts(build(before=SECOND_FILE)) == (0, 2)
    (source / "mpi.c").write_text("int changed;\n")
    patched = build(before=SECOND_FILE)
    assert counts(patched) == (1, 1)
    assert counts(build("--rebuild", before=SECOND_FILE)) == (0, 2)
    plain = build("--rebuild", "--no-ccache", before=SECOND_FILE)
    assert counts(plain) is None
    assert patched.json["files"] == plain.json["files"]
    assert patched.json["provenance"]["key"] == plain.json["provenance"]["key"]


def test_a_kernel_is_compiled_again_after_an_edit_that_one_pass_does_not_see(build, source, write):
    kernel = f"{source.name}/modules/yaksa/kernel.c"
    compiles = "$MPIAUDIT_KERNEL_LAUNCHER /usr/bin/gcc -c modules/yaksa/kernel.c"
    write("#ifdef __CUDA_ARCH__\nint one;\n#endif\n", kernel)
    assert counts(build(before=compiles)) == (0, 2)
    (source / "mpi.c").write_text("int changed;\n")
    assert counts(build(before=compiles)) == (1, 1)
    write("#ifdef __CUDA_ARCH__\nint two;\n#endif\n", kernel)
    assert counts(build(before=compiles)) == (1, 1)


def test_configure_never_sees_ccache(build, source, runs):
    script = source / "configure"
    script.write_text(script.read_text() + 'echo "found $(command -v gcc)"\n')
    build()
    assert "found /usr/bin/gcc" in (runs / "latest/logs/build.log").read_text()


def test_the_least_recently_used_objects_are_removed(tmp_path):
    for name, mtime in {"new": 50, "newer": 60, "old": 10}.items():
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (0, mtime))
    trim(tmp_path, 25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "newer"]


def test_libtool_is_moved_to_dash_only_if_it_runs_there(build, source, runs):
    for directory, script in (("portable", "flags=$1"), ("not", "flags+=$1")):
        (source / directory).mkdir()
        (source / directory / "libtool").write_text(f"#!/bin/bash\n{script}\n")
    build(before="grep '^#!' portable/libtool not/libtool")
    log = (runs / "latest/logs/build.log").read_text()
    assert "portable/libtool:#!/bin/dash\nnot/libtool:#!/bin/bash\n" in log
