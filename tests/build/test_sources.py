import gzip
import hashlib
import lzma
import shutil

import pytest

from auditor.build.sources import SourceInput, check_outside_inputs
from auditor.core import resources
from auditor.core.errors import UsageError
from auditor.spec.toolchain import load_toolchain

FROM_CATALOGUE = ("--set", "mpich.source=null", "--set", "mpich.version=4.1.1")


def test_a_catalogue_version_is_downloaded_once(build, upstream):
    outcome = build(*FROM_CATALOGUE)
    assert outcome.code == 0, outcome.err
    assert outcome.json["provenance"]["sources"] == [
        {"name": "mpich 4.1.1", "origin": upstream.url, "sha256": upstream.sha256}
    ]
    assert build(*FROM_CATALOGUE, "--rebuild").code == 0
    assert upstream.requests == 1


def test_a_damaged_download_in_the_cache_is_fetched_again(build, upstream, cache):
    build(*FROM_CATALOGUE)
    (cache / "sources" / upstream.sha256 / "archive").write_bytes(b"rot")
    assert build(*FROM_CATALOGUE, "--rebuild").code == 0
    assert upstream.requests == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"body": b"swapped", "length": 7}, "wrong checksum"),
        ({"body": b"half"}, "cut short"),
        ({"body": b"half", "headers": [("Connection", "close")]}, "in the 4 bytes received"),
        ({"body": b"ff\r\nhalf", "headers": [("Transfer-Encoding", "chunked")]}, "cut short"),
        ({"status": 404}, "HTTP Error 404"),
    ],
)
def test_a_bad_download_is_named_and_not_kept(change, message, build, upstream, cache):
    vars(upstream).update(change)
    outcome = build(*FROM_CATALOGUE)
    assert outcome.code == 3
    assert "phase 'sources'" in outcome.err
    assert message in outcome.err
    assert not (cache / "sources" / upstream.sha256).exists()


def test_a_local_tarball_is_a_source(build, tarball):
    assert build("--set", f"mpich.source={tarball.name}").code == 0
    outcome = build("--set", f"mpich.source={{path: {tarball.name}, sha256: {'0' * 64}}}")
    assert outcome.code == 2
    assert "wrong checksum" in outcome.err


def test_a_source_of_another_release_is_refused(build):
    assert build().code == 0
    assert "is mpich 4.1.1, not 4.1.2" in build("--set", "mpich.version=4.1.2").err


def test_a_directory_that_was_built_in_is_refused(build, source):
    (source / "config.status").touch()
    assert "make distclean" in build().err


def test_results_inside_a_source_directory_are_not_source(mpiaudit, variant, source, monkeypatch):
    monkeypatch.chdir(source)
    command = ("build", "--variant", variant, "--json", "-")
    assert [mpiaudit(*command).json["provenance"]["cached"] for _ in range(2)] == [False, True]
    assert "lies inside the source" in mpiaudit(*command, "--out", "results").err


def test_a_source_under_the_default_results_directory_is_guarded_too(tmp_path):
    source = tmp_path / "mpiaudit-out/mpich"
    with pytest.raises(UsageError, match="lies inside the source"):
        check_outside_inputs(
            [SourceInput("mpich", None, source)], load_toolchain("cpu"), source / "results"
        )


def test_a_checkout_without_configure_is_refused(build, source):
    (source / "configure").unlink()
    assert "run ./autogen.sh" in build().err


@pytest.mark.parametrize(
    "layout", ["mpich-4.1.1.tar.gz", "_source-cache/archive/{0:.2}/{0}.tar.gz", "{0}/archive"]
)
def test_a_mirror_is_tried_first(layout, build, upstream, write):
    write(upstream.body, f"our mirror/{layout.format(upstream.sha256)}")
    assert build(*FROM_CATALOGUE, "--source-mirror", "our mirror").code == 0
    assert upstream.requests == 0


def test_a_mirrors_wrong_file_is_skipped_and_named(build, upstream, write):
    write(b"other", "mirror/mpich-4.1.1.tar.gz")
    upstream.status = 404
    outcome = build(*FROM_CATALOGUE, "--source-mirror", "mirror")
    assert "mirror/mpich-4.1.1.tar.gz has the wrong checksum" in outcome.err
    upstream.status = 200
    assert build(*FROM_CATALOGUE, "--source-mirror", "mirror").code == 0


@pytest.mark.parametrize("host", ["[127.0.0.1", "127.0.0..1", f"127.0.0.1:{10**20}"])
def test_a_mirror_whose_address_is_malformed_is_a_miss(host, build, upstream, mpiaudit):
    mirror = f"--source-mirror=http://{host}"
    checks = mpiaudit("doctor", "--variant=tiny.yaml", mirror, "--json", "-").json["checks"]
    assert [check["works"] for check in checks if check["name"] == "source mirror"] == [False]
    assert (build(*FROM_CATALOGUE, mirror).code, upstream.requests) == (0, 1)


@pytest.fixture
def debians_copy(upstream, write):
    """Add a second origin to the catalogue: a repacked tarball in a Debian mirror."""
    content = lzma.compress(gzip.decompress(upstream.body))
    path = write(content, "debian/pool/main/m/mpich/mpich_4.1.1+ds.orig.tar.xz")
    sha256 = hashlib.sha256(content).hexdigest()
    origin = f"{{debian: {{suite: trixie, package: mpich, file: {path.name}}}, sha256: {sha256}}}"
    resources.CATALOGUE.write_text(resources.CATALOGUE.read_text().replace("]", f", {origin}]"))
    return sha256


def test_the_next_origin_is_tried_and_recorded(build, upstream, debians_copy, cache):
    def source_of(*arguments):
        provenance = build(*FROM_CATALOGUE, "--debian-mirror=debian", *arguments).json["provenance"]
        return provenance["sources"][0]["sha256"], provenance["cached"]

    upstream.status = 503
    assert source_of() == (debians_copy, False)
    upstream.status = 200
    shutil.rmtree(cache / "sources")
    assert source_of() == (debians_copy, True)
    exact = f"--set=mpich.source={{url: '{upstream.url}', sha256: {upstream.sha256}}}"
    assert source_of(exact) == (upstream.sha256, False)
    assert source_of("--rebuild") == (upstream.sha256, False)


def test_every_origins_failure_is_named_by_build_and_doctor(
    build, mpiaudit, upstream, debians_copy, write, tmp_path
):
    write("toolchain: cpu\nmpich: {version: 4.1.1}", "pinned.yaml")
    doctor = ("doctor", "--variant=pinned.yaml", "--debian-mirror=debian", "--json", "-")
    upstream.status = 404
    outcome = mpiaudit(*doctor)
    assert outcome.code == 0
    assert outcome.json["checks"][-1]["detail"].startswith("from Debian trixie")
    shutil.rmtree(tmp_path / "debian/pool")
    for outcome in (build(*FROM_CATALOGUE, "--debian-mirror=debian"), mpiaudit(*doctor)):
        assert outcome.code == 3
        assert "Not Found" in outcome.out + outcome.err
        assert "No such file" in outcome.out + outcome.err
