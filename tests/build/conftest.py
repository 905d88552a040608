"""Builds here run in the real `cpu` toolchain, with a tiny project in MPICH's place."""

import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from auditor.core import resources
from tests.support.faults import commands


@pytest.fixture
def build(mpiaudit, variant):
    def run(*arguments, before=None):
        if before:
            arguments += ("--set", f"mpich.configure_args=[{json.dumps(f'BEFORE={before}')}]")
        return mpiaudit("build", "--variant", variant, "--out", "out", "--json", "-", *arguments)

    return run


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "out/tiny"


@pytest.fixture
def start(variant, tmp_path, monkeypatch):
    """Start the same command as `build` in a separate process, without waiting for it."""
    monkeypatch.chdir(tmp_path)
    build = ("build", "--variant", variant, "--out=out", "--json=-")
    with commands() as start_command:
        yield lambda *arguments, **options: start_command(*build, *arguments, **options)


@pytest.fixture
def is_logged(runs):
    """Check that a running build has logged a line, and so is supervising the command."""
    return lambda line: any(f"\n{line}\n" in p.read_text() for p in runs.glob(".*/logs/build.log"))


@pytest.fixture
def tarball(source):
    return Path(shutil.make_archive(str(source), "gztar", source.parent, source.name))


@pytest.fixture
def upstream(tarball, write, monkeypatch):
    """A loopback server, and a catalogue that points to it for MPICH 4.1.1."""
    content = tarball.read_bytes()
    site = SimpleNamespace(body=content, length=len(content), status=200, requests=0)
    site.headers, site.may_hang_up = None, threading.Event()
    site.may_hang_up.set()
    site.sha256 = hashlib.sha256(content).hexdigest()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests += 1
            self.send_response(site.status)
            for header in site.headers or [("Content-Length", str(site.length))]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(site.body)
            site.may_hang_up.wait()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        site.url = f"http://127.0.0.1:{server.server_port}/mpich-4.1.1.tar.gz"
        entry = f"mpich: {{4.1.1: [{{url: '{site.url}', sha256: {site.sha256}}}]}}"
        monkeypatch.setattr(resources, "CATALOGUE", write(entry, "catalogue.yaml"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield site
        site.may_hang_up.set()
        server.shutdown()
