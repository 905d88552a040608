import os
import socket

import pytest


def checks(outcome):
    return {check["name"]: check for check in outcome.json["checks"]}


def test_doctor_shows_the_engine_for_each_toolchain(mpiaudit):
    outcome = mpiaudit("doctor", "--json", "-")
    assert (outcome.code, outcome.json["engine"]) == (0, "bwrap")
    assert checks(outcome)["cpu"]["detail"].startswith("with bwrap, ")
    assert "exists only as the image" in checks(outcome)["rocm5.4.3"]["detail"]
    assert mpiaudit("doctor", "--variant", "rocm5.4.3").code == 3


def test_each_missing_program_has_an_install_command(mpiaudit, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = mpiaudit("doctor", "--engine", "auto")
    assert outcome.code == 3
    for command in ("install podman", "conda-forge apptainer", "install bubblewrap mmdebstrap"):
        assert f"{command}\n" in outcome.out
    assert f"{os.environ['DOCKER_HOST']}: No such file or directory" in outcome.out


def test_a_cache_that_cannot_be_written_stops_builds(mpiaudit, monkeypatch, write):
    monkeypatch.setenv("MPIAUDIT_CACHE", f"{write('', 'file')}/cache")
    outcome = mpiaudit("doctor", "--json", "-")
    assert outcome.code == 3
    assert checks(outcome)["cache"]["mend"].startswith("export MPIAUDIT_CACHE=")


def test_mirrors_are_checked_for_each_suite(mpiaudit, write, tmp_path):
    write("", "debian/dists/bookworm/Release")
    mirrors = ("--debian-mirror", "debian", "--source-mirror", tmp_path)
    by_name = checks(mpiaudit("doctor", *mirrors, "--json", "-"))
    works = [by_name[f"{name} mirror"]["works"] for name in ("bookworm", "bullseye", "source")]
    assert works == [True, False, True]


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("nonsense://x", "Invalid bind address"),
        ("tcp://localhost:PORT", "PORT"),
        (None, "no answer in"),
    ],
)
def test_an_unusable_docker_address_is_reported(address, words, mpiaudit, monkeypatch):
    monkeypatch.setattr("auditor.build.engines.docker.client._QUERY_TIMEOUT", 0.2)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("DOCKER_HOST", address or f"tcp://127.0.0.1:{silent.getsockname()[1]}")
        outcome = mpiaudit("doctor", "--engine", "docker", "--json", "-")
    assert outcome.code == 3
    assert words in checks(outcome)["docker"]["detail"]


def test_a_broken_docker_configuration_does_not_stop_other_engines(mpiaudit, monkeypatch, write):
    settings = write('{"auths": {"example.org": {"auth": "YWJj"}}}', "docker/config.json")
    monkeypatch.setenv("DOCKER_CONFIG", str(settings.parent))
    outcome = mpiaudit("doctor", "--engine", "auto", "--json", "-")
    assert outcome.code == 0
    assert "config.json is wrong" in checks(outcome)["docker"]["detail"]
