"""Docker and Podman behaviour that can be tested without a daemon."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from auditor.build.engines.docker import images
from auditor.build.engines.docker.client import docker_daemon
from auditor.build.host import HostError
from auditor.build.log import BuildLog, Progress


def test_the_docker_package_is_not_imported_when_another_engine_builds(variant, tmp_path):
    argv = [sys.executable, "-X", "importtime", "-m", "auditor", "build", "--variant", variant]
    # Hide any real Apptainer too.
    (tmp_path / "apptainer").symlink_to("/bin/false")
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = subprocess.run(
        [*argv, "--engine=auto"], cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "auditor.build.engines.bwrap" in imported
    assert not imported & {"docker", "requests"}


@pytest.fixture
def context(write, tmp_path, monkeypatch):
    write('{"currentContext": "far"}', "docker/config.json")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    path = f"docker/contexts/meta/{hashlib.sha256(b'far').hexdigest()}/meta.json"
    return lambda text: write(text, path)


def test_the_current_context_is_followed(context):
    context('{"Name": "far", "Metadata": {}, "Endpoints": {"docker": {"Host": "unix:///far"}}}')
    assert docker_daemon().address == "unix:///far"


def test_a_context_that_is_absent_or_damaged_does_not_lead_to_the_default_daemon(context):
    with pytest.raises(HostError, match="there is no context 'far'"):
        docker_daemon()
    context("{")
    with pytest.raises(HostError, match="corrupted meta file"):
        docker_daemon()


@pytest.mark.parametrize("event", [{"errorDetail": {"message": "denied"}}, {"error": "denied"}])
def test_a_refused_pull_is_read_in_each_api_version(event):
    client = SimpleNamespace(pull=lambda *_, **__: [{"status": "Pulling"}, event])
    daemon = SimpleNamespace(call=lambda work, _: work(client))
    with BuildLog(Path(os.devnull), Progress(), None) as log:
        assert images.pull(daemon, "image", log) == "denied"
