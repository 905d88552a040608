"""A private source works, and its credentials are in nothing that is saved or printed."""

import hashlib
import http.server
import json
import shutil
import threading
from base64 import b64encode
from types import SimpleNamespace

import pytest

from auditor import load_audit, render
from auditor.core.credentials import mask_credentials

TOKEN = "Xk29fQ7pLm41zzT0"
BASIC = "Basic " + b64encode(f"me:{TOKEN}".encode()).decode()
URLS = {
    "login": f"http://me:{TOKEN}@%s/mpich-4.1.1.tar.gz",
    "query": f"http://%s/mpich-4.1.1.tar.gz?ref=main&private_token={TOKEN}",
    "path": f"http://%s/{TOKEN}/raw/mpich-4.1.1.tar.gz",
}


@pytest.fixture
def server(tarball, monkeypatch, tmp_path):
    """A loopback server that serves the tarball only to requests with the token."""
    content = tarball.read_bytes()
    site = SimpleNamespace(sha256=hashlib.sha256(content).hexdigest(), logins=[], moved_to=None)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            site.logins.append(login := self.headers["Authorization"])
            is_allowed = (TOKEN in self.path or login == BASIC) and "absent" not in self.path
            if site.moved_to and "moved" not in self.path:
                self.send_response(302)
                self.send_header("Location", site.moved_to)
            else:
                self.send_response(200 if is_allowed else 403, f"for {self.path}")
            self.end_headers()
            self.wfile.write(content if is_allowed else b"")

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("NETRC", str(tmp_path.parent / f"{tmp_path.name}.netrc"))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as serving:
        site.host = f"127.0.0.1:{serving.server_port}"
        threading.Thread(target=serving.serve_forever, args=[0.05]).start()
        yield site
        serving.shutdown()


@pytest.fixture
def use_private_source(server, cache, write):
    def use(url):
        source = json.dumps({"url": url % server.host, "sha256": server.sha256})
        write(f"toolchain: cpu\nmpich: {{version: 4.1.1, source: {source}}}", "v.yaml")
        write("matrix: {include: [{variant: v.yaml, name: a}]}", "m.yaml")

    return use


def leaks(directory, *outcomes):
    files = (p for p in directory.rglob("*") if p.is_file() and p.parent != directory)
    paths = [str(path) for path in files if TOKEN.encode() in path.read_bytes()]
    return paths + [
        text for outcome in outcomes for text in (outcome.out, outcome.err) if TOKEN in text
    ]


@pytest.mark.parametrize("place", URLS)
def test_a_private_source_builds_and_rebuilds(
    place, use_private_source, mpiaudit, cache, tmp_path, monkeypatch
):
    use_private_source(URLS[place])
    night = mpiaudit("matrix", "m.yaml", "--out=out")
    shown = [
        mpiaudit("variants", "show", "v.yaml"),
        mpiaudit("build", "--variant=v.yaml", "--dry-run"),
    ]
    assert (night.code, leaks(tmp_path, night, *shown)) == (0, [])

    def rebuild():
        shutil.rmtree(cache / "sources", ignore_errors=True)
        saved = "--variant=out/m/runs/a/latest/variant.yaml"
        return mpiaudit("build", saved, "--rebuild", "--out=again")

    assert (refused := rebuild()).code == 3
    name = {"login": "LOGIN", "query": "PRIVATE_TOKEN", "path": "TOKEN"}[place]
    assert place == "login" or f"Set MPIAUDIT_MPICH_{name}" in refused.err
    with monkeypatch.context() as patch:
        patch.setenv(f"MPIAUDIT_MPICH_{name}", f"me:{TOKEN}" if place == "login" else TOKEN)
        from_environment = rebuild()
    netrc = tmp_path.parent / f"{tmp_path.name}.netrc"
    netrc.write_text(f"machine 127.0.0.1 login me password {TOKEN}\n")
    from_netrc = rebuild()
    assert (from_environment.code, from_netrc.code) == (0, 0)
    assert leaks(tmp_path, from_environment, from_netrc) == []


@pytest.mark.parametrize("place", URLS)
def test_a_failed_download_leaks_nothing(place, use_private_source, server, mpiaudit, tmp_path):
    use_private_source(URLS[place].replace("mpich-4.1.1", "absent"))
    mirror = f"--source-mirror=http://{server.host}/absent/{TOKEN}"
    night = mpiaudit("matrix", "m.yaml", "--out=out", mirror, "--html=out/page.html")
    assert (night.code, "403" in night.out, leaks(tmp_path, night)) == (3, True, [])


def test_a_private_mirror_reaches_a_matrixs_workers_and_no_file(
    use_private_source, server, mpiaudit, tmp_path
):
    use_private_source("http://%s/mpich-4.1.1.tar.gz")
    mirror = f"--source-mirror=http://{server.host}/{TOKEN}"
    # Keep the spool's files, so that they are searched too.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("auditor.workflows.matrix.spool.Spool.clear", lambda _: None)
        night = mpiaudit("matrix", "m.yaml", "--out=out", mirror)
    assert list(tmp_path.glob("out/m/work/*/a.request"))
    assert (night.code, leaks(tmp_path, night, mpiaudit("doctor", mirror))) == (0, [])


def test_a_login_does_not_follow_a_redirect_to_another_server(use_private_source, server, mpiaudit):
    use_private_source(URLS["login"])
    server.moved_to = f"http://{server.host.replace('127.0.0.1', 'localhost')}/moved"
    assert mpiaudit("build", "--variant=v.yaml", "--out=out").code == 3
    assert server.logins == [BASIC, None]


@pytest.mark.parametrize(
    "arguments",
    [
        [f"--set=mpich.source=https://me:{TOKEN}@example.org/m.tgz"],
        [f"--set=mpich.source.url=https://example.org/a b?token={TOKEN}"],
        [f"--set=mpich.sorce.url=https://example.org/t/{TOKEN}/m.tgz"],
        [f"--source-mirror=https://example.org/src?token={TOKEN}"],
        [f"--source-mirror=example.org/t/{TOKEN}"],
        [f"--set=mpich.source.path=https://me:{TOKEN}@example.org/m.tgz"],
        [f"--set=mpich.patches=https://example.org/fix.patch?token={TOKEN}"],
        [f"--set=mpich.source.url=https://me:a/{TOKEN}@example.org/m.tgz"],
        [f"https://me:{TOKEN}@example.org/m.tgz"],
        [f"--engine=https://me:{TOKEN}@example.org/m.tgz"],
        [f"--waivers=https://me:{TOKEN}@example.org/w.yaml"],
        [f"--debian-mirror=http://example.org/{TOKEN}/debian"],
        [f"--debian-mirror=http://example.org/{TOKEN}/debian", "--engine=docker"],
        [
            f"--debian-mirror=http://example.org/{TOKEN}",
            "--engine=podman",
            "--toolchain-from=image",
        ],
    ],
)
def test_errors_and_dry_runs_leak_nothing(arguments, mpiaudit):
    outcome = mpiaudit("build", "--variant=cpu-ucx", "--dry-run", *arguments)
    assert TOKEN not in outcome.out + outcome.err != ""


def test_a_url_on_a_matrixs_axis_names_no_cell_after_its_token(mpiaudit, write):
    urls = [URLS["query"] % host for host in ("one.example.org", "two.example.org")]
    axes = {"variant": "cpu-ucx", "mpich.source.url": urls, "mpich.source.sha256": "a" * 64}
    write(json.dumps({"matrix": axes}), "m.yaml")
    outcome = mpiaudit("matrix", "m.yaml", "--dry-run", "--json=-")
    assert (len(outcome.json["cells"]), TOKEN in outcome.out + outcome.err) == (2, False)


def test_a_variant_can_read_no_other_variable(mpiaudit):
    source = "{url: 'https://example.org/m.tgz?x=${CI_JOB_TOKEN}', sha256: %s}" % ("a" * 64)
    outcome = mpiaudit("build", "--variant=cpu-ucx", "--dry-run", f"--set=mpich.source={source}")
    assert (outcome.code, "only variables named MPIAUDIT_" in outcome.err) == (2, True)


def test_a_stored_audits_token_is_masked_in_reports(build, mpiaudit, write):
    saved, url = build().json, URLS["query"] % "example.org"
    saved["provenance"]["sources"][0]["origin"] = url
    saved["variant"]["mpich"]["source"] = {"url": url, "sha256": "a" * 64}
    audit = load_audit(write(json.dumps(saved), "old.json"))
    assert TOKEN not in render(audit, "json") + render(audit)


@pytest.mark.parametrize(
    "url",
    [
        "https://www.mpich.org/static/downloads/4.1rc2/mpich-4.1rc2.tar.gz",
        "https://example.org/NVIDIA/OpenUCX/releases/download/v1.14.1/x86_64/ucx-1.14.1.tar.gz",
        f"https://example.org/pmodels/mpich/archive/{'3fa9' * 10}/mpich.tar.gz?inline=false",
        "https://example.org/api/v4/projects/1234/packages/generic/mpich/4.2.1/mpich.tgz",
        "http://example.org/archive/debian/20250520T000000Z",
        "https://example.org/pmodels/mpich/archive/3fa91bc/mpich-4.2.1-g3fa91bc.tar.gz",
    ],
)
def test_a_public_url_is_left_as_it_is(url):
    assert mask_credentials(f"took {url}.") == f"took {url}."


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://h/t/plain/channel", "https://h/t/***/channel"),
        ("https://h/8f14e45f-ceea-467f-a0e6-1b2c3d4e5f60/m.tgz", "https://h/***/m.tgz"),
        ("https://h/s3cr3t/m.tgz#key", "https://h/***/m.tgz"),
        ("https://h/get/dGhpcyBpcyBpdA", "https://h/get/***"),
        ("https://h/m.tgz;jsessionid=1A2b3C", "https://h/***"),
        ("https://h/m.tgz?X-Amz-Signature=ab&dGhpcw==", "https://h/m.tgz?X-Amz-Signature=***&***"),
        ("https://word@h/m.tgz", "https://h/m.tgz"),
        (f"https://h/{TOKEN}.tar.gz", "https://h/***.tar.gz"),
        (f"https://h/m.tgz?download={TOKEN}", "https://h/m.tgz?download=***"),
        (f"https://h/m.tgz?{TOKEN}=1", "https://h/m.tgz?***"),
        ("https://h/qzkxvbtrwpml/m.tgz", "https://h/***/m.tgz"),
    ],
)
def test_url_parts_that_may_be_secret_are_masked(url, shown):
    assert mask_credentials(url) == shown


def test_the_path_of_a_daemons_socket_is_shown():
    message = "the engine failed: unix:///tmp/site-nh3stnuc/podman.sock: No such file or directory"
    assert mask_credentials(message) == message
