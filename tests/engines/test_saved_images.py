"""Audit images that Docker and Podman made and saved."""

from contextlib import closing

import docker
import pytest

from tests.support import engines
from tests.support.binaries import CALLER, mpich_record, named_library, run
from tests.support.targets import tar_of

pytestmark = pytest.mark.engines


def commit(client, image, command, name, files=None):
    container = client.create_container(
        image, command, host_config=client.create_host_config(network_mode="none")
    )
    try:
        if files:
            client.put_archive(container, "/", tar_of(files))
        client.start(container)
        assert client.wait(container)["StatusCode"] == 0
        client.commit(container, name, "1", changes=["ENV LD_LIBRARY_PATH=/opt/hwloc/lib"])
    finally:
        client.remove_container(container, force=True)


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_layers_whiteouts_and_sign_off(
    engine, site, small_root, mpiaudit, write, monkeypatch, tmp_path
):
    address = site.address(engine, site.root)
    monkeypatch.setenv(engines.ADDRESS_VARIABLES[engine], address)
    hwloc = named_library(tmp_path / "libhwloc.so.15")
    source = mpich_record("--prefix=/opt/mpich") + CALLER
    libmpi = named_library(tmp_path / "libmpi.so.12", "-Wl,--no-as-needed", hwloc, source=source)
    files = {"opt/mpich/lib/libmpi.so.12": libmpi, "opt/hwloc/lib/libhwloc.so.15": hwloc}
    excluded = (f"--exclude={name}" for name in ("*/share/*", "*/gcc/*", "*/include/*", "*.a"))
    run("tar", "-cf", tmp_path / "root.tar", "-C", small_root, *excluded, ".")
    names = base, good, bad = [f"localhost/saved-{name}" for name in ("base", "good", "bad")]
    with closing(docker.APIClient(address)) as client:
        try:
            client.import_image(str(tmp_path / "root.tar"), base, "1")
            commit(client, f"{base}:1", ["true"], good, files)
            commit(client, f"{good}:1", ["rm", "-r", "/opt/hwloc"], bad)
            write(b"".join(client.get_image(f"{bad}:1")), "bad.tar")
            assert mpiaudit("audit", f"{engine}-daemon:{good}:1").code == 0
            for image in f"{engine}-daemon:{bad}:1", "bad.tar":
                document = mpiaudit("audit", image, "--json=-").json
                assert document["findings"][0]["subject"] == "libhwloc.so.15"
            assert "has no image" in mpiaudit("audit", f"{engine}-daemon:absent:1").err

            write(f"variants: {{image: {{install: '{engine}-daemon:{good}:1'}}}}", "release.yaml")
            assert mpiaudit("signoff", "approve", "--checklist=release.yaml", "--by=a").code == 0
            assert mpiaudit("signoff", "verify").code == 0
            client.tag(f"{bad}:1", good, "1", force=True)
            assert mpiaudit("signoff", "verify").code == 1
        finally:
            for name in reversed(names):
                if client.images(name):
                    client.remove_image(f"{name}:1", force=True)
