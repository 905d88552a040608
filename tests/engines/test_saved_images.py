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
        client.commit(container, name, "latest", changes=["ENV LD_LIBRARY_PATH=/opt/hwloc/lib"])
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
            client.import_image(str(tmp_path / "root.tar"), base, "latest")
            commit(client, f"{base}:latest", ["true"], good, files)
            commit(client, f"{good}:latest", ["rm", "-r", "/opt/hwloc"], bad)
            write(b"".join(client.get_image(f"{bad}:latest")), "bad.tar")
            assert mpiaudit("audit", f"{engine}-daemon:{good}:latest").code == 0
            for image in f"{engine}-daemon:{bad}:latest", "bad.tar":
                document = mpiaudit("audit", image, "--json=-").json
                assert document["findings"][0]["subject"] == "libhwloc.so.15"
            assert "has no image" in mpiaudit("audit", f"{engine}-daemon:absent:latest").err

            write(
                f"variants: {{image: {{install: '{engine}-daemon:{good}:latest'}}}}", "release.yaml"
            )
            assert mpiaudit("signoff", "approve", "--checklist=release.yaml", "--by=a").code == 0
            assert mpiaudit("signoff", "verify").code == 0
            client.tag(f"{bad}:latest", good, "latest", force=True)
            assert mpiaudit("signoff", "verify").code == 1
        finally:
            for name in reversed(names):
                if client.images(name):
                    client.remove_image(f"{name}:latest", force=True)
