import os
import shutil
import signal
import socket

import pytest

from tests.support import engines

pytestmark = pytest.mark.engines


def only_on_path(here, *programs):
    (directory := here.directory / "bin").mkdir(exist_ok=True)
    for link in directory.iterdir():
        link.unlink()
    for program in ("env", "nsenter", "setpriv", "tar", "true", "gzip", "xz", *programs):
        (directory / program).symlink_to(shutil.which(program, path=engines.PATH))
    here.env["PATH"] = str(directory)


def test_auto_takes_the_first_engine_that_works_and_names_it(workplace, site):
    here = workplace("podman-user")
    here.env |= {"MPIAUDIT_ENGINE": "auto", "DOCKER_HOST": site.address("docker", site.user)}

    def chosen():
        outcome = here.build()
        name = here.mpiaudit("doctor", "--json=-").json["engine"]
        assert outcome.code == 0, outcome.err
        assert f"building tiny with {name}: " in outcome.err
        return name

    assert chosen() == "docker"
    here.env["DOCKER_HOST"] = f"unix://{here.directory}/absent.sock"
    assert chosen() == "podman"
    here.env["CONTAINER_HOST"] = here.env["DOCKER_HOST"]
    assert chosen() == "apptainer"
    only_on_path(here, "bwrap")
    assert chosen() == "bwrap"
    only_on_path(here)
    outcome = here.build()
    assert outcome.code == 3
    assert all(f"\n    {name}: " in outcome.err for name in ("docker", "podman", "apptainer"))
    assert here.mpiaudit("doctor").code == 3


def test_podman_behind_dockers_variable_is_called_podman(workplace):
    here = workplace("podman-user")
    here.env |= {"DOCKER_HOST": here.address, "CONTAINER_HOST": ""}
    for requested in ("auto", "podman"):
        assert (
            here.build(f"--engine={requested}", "--rebuild").json["provenance"]["engine"]
            == "podman"
        )


def test_a_socket_that_may_not_be_used_names_the_group(workplace):
    here = workplace("bwrap-user")
    with socket.socket(socket.AF_UNIX) as root_socket:
        root_socket.bind(path := str(here.directory / "root.sock"))
        root_socket.listen()
        here.env["DOCKER_HOST"] = f"unix://{path}"
        (check, *_) = here.mpiaudit("doctor", "--engine=docker", "--json=-").json["checks"]
    assert check["detail"] == f"unix://{path}: Permission denied"
    assert check["mend"].startswith("sudo usermod -aG docker packager")


def test_doctor_gives_the_fix_for_missing_subordinate_ids(workplace, site):
    here = workplace("bwrap-user")
    ranges = site.directory / "subuid"
    granted = ranges.read_text()
    ranges.write_text("other:100000:65536\n")
    try:
        checks = here.mpiaudit("doctor", "--json=-").json["checks"]
        assert here.build().code == 0
    finally:
        ranges.write_text(granted)
    (fix,) = (check["mend"] for check in checks if check["name"] == "mmdebstrap")
    assert fix == "sudo usermod --add-subuids 765536-831071 --add-subgids 765536-831071 packager"


@pytest.mark.parametrize("engine", ["podman"])
def test_a_daemon_that_dies_fails_the_build_with_a_message(here, site, sleeper):
    marker, command = sleeper
    with here.building(marker, before=command) as process:
        site.stop("podman", here.account)
        assert process.wait(120) == 3
        assert f"phase 'make': the engine failed: {here.address}" in process.stderr.read()
    assert here.mpiaudit("cache", "prune").code == 3
    site.address("podman", here.account)
    assert here.mpiaudit("cache", "prune").code == 0
    assert not here.leftovers()


def test_a_remote_daemon_works_when_the_site_sets_a_ca_bundle(workplace, site):
    here = workplace("bwrap-user")
    with engines.remote_docker(site) as settings:
        here.env |= settings | {"REQUESTS_CA_BUNDLE": "/etc/ssl/certs/ca-certificates.crt"}
        outcome = here.build("--engine=docker")
    assert outcome.code == 0, outcome.err
    assert (here.runs / "latest/install/lib/libmpi.so.12").stat().st_uid == site.user.uid


@pytest.mark.parametrize("engine", ["docker-user"])
def test_a_frozen_daemon_does_not_hold_up_an_interrupt(here, site, sleeper):
    marker, command = sleeper
    with here.building(marker, before=command) as process:
        daemon = int((site.directory / "docker/pid").read_text())
        os.kill(daemon, signal.SIGSTOP)
        try:
            process.terminate()
            assert process.wait(100) == 130
        finally:
            os.kill(daemon, signal.SIGCONT)
    assert here.mpiaudit("cache", "prune").code == 0
    assert not here.leftovers()
