import pytest

from tests.support import formats
from tests.support.binaries import library
from tests.support.waivers import waiver, waiver_file

HOSTILE_NAME = "lib<img src=x>&[a](b) *c* `d`|@e{0}\x1b.so"


@pytest.fixture
def outputs(mpiaudit, write, tmp_path):
    library(tmp_path / "mpi/lib" / HOSTILE_NAME, "-Wl,-rpath,/tmp/build", "-Wl,-z,execstack")
    library(tmp_path / "mpi/lib/libmpi.so.12", "-Wl,-rpath,/cuda/stubs")
    write(waiver_file(waiver("rpath-stubs", "lib/libmpi.so", "/cuda/stubs")), "w.yaml")
    files = ["--sarif=out.sarif", "--junit=out.xml", "--markdown=out.md"]
    assert mpiaudit("audit", "mpi", "--waivers=w.yaml", *files).code == 1
    return tmp_path


def test_sarif(outputs):
    run = formats.sarif(outputs / "out.sarif")
    results = {result["ruleId"]: result for result in run["results"]}
    assert results["exec-stack"]["level"] == "error"
    # GitHub would show a suppressed result as an open alert.
    assert "rpath-stubs" not in results
    assert "Known upstream" in str(run["invocations"][0]["toolExecutionNotifications"])
    fingerprints = [
        result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]
    ]
    assert len(set(fingerprints)) == len(fingerprints) > 1
    location = results["exec-stack"]["locations"][0]["physicalLocation"]
    assert location["artifactLocation"]["uri"].startswith("lib/lib%3Cimg%20src")


def test_junit_fails_what_fails_the_audit(outputs):
    cases = {name: result for (_, name), result in formats.junit(outputs / "out.xml").items()}
    failed = {name for name, result in cases.items() if result == ["failure"]}
    assert failed == {"exec-stack", "rpath-build-dir"}
    assert (cases["rpath-stubs"], cases["abi-break"]) == ([], ["skipped"])


def test_markdown_keeps_text_as_text(outputs):
    page = formats.markdown(outputs / "out.md")
    assert not {"img", "a", "em"} & set(page.tags)
    assert HOSTILE_NAME.replace("\x1b", r"\x1b").replace("@", "@\u200b") in page.text
    assert "Waived by packaging" in page.text


def test_two_formats_cannot_share_a_destination(mpiaudit):
    outcome = mpiaudit("audit", ".", "--sarif=-", "--junit=-")
    assert (outcome.code, "--junit and --sarif" in outcome.err) == (2, True)
