import re
import shlex

import pytest

from auditor.report.html import render_html
from auditor.report.parts import parts
from auditor.report.summary import format_set_options, whole_variant
from auditor.spec.load import load_variant
from tests.report import documents
from tests.report.renderers import RENDERERS
from tests.support.audits import audit
from tests.support.binaries import constants, cuda_code, library, mpich_record
from tests.support.pages import Page

HOSTILE = "<img src=x>[bold]\x1b[2J"


@pytest.fixture
def root(tmp_path):
    ten_archs = cuda_code(52, 53, 60, 61, 62, 70, 72, 75, 80, 86)
    library(tmp_path / "install/lib/libmpi.so.12", sections=ten_archs)
    for index in range(21):
        library(tmp_path / f"install/lib/plugin{index}.so", f"-Wl,-rpath,/build/x,-soname,{index}")
    return tmp_path / "install"


def test_the_page_stands_alone_with_the_verdict_first(root):
    html = render_html(audit(root, "gpu.archs=sm_80"))
    page = Page(html.partition("<body>")[2])
    assert page.text.split()[0] == "FAIL"
    assert re.findall("<h2>(.*)</h2>", html) == [
        "Findings",
        "Why it is large, and the fix",
        "What nodes must provide",
        "Where the bytes are",
        "GPUs",
        "Checks",
        "Provenance",
    ]
    assert page.tags.count("article") == 2
    assert "18 more findings" in page.text
    assert "Rebuild with --with-cuda-sm=80" in page.text
    assert all(link.startswith(("#", "data:")) for link in Page(html).links)
    assert not re.search(r"url\(|@import", html)


def test_the_terminal_gets_one_screen(root, mpiaudit):
    lines = mpiaudit("audit", root, "--set", "gpu.archs=sm_80").out.splitlines()
    assert lines[0].split(maxsplit=1) == ["FAIL", "install: 1 error in 21 files, 1 warning"]
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert "and 20 other files" in "".join(lines)


def test_text_from_audited_files_stays_text(tmp_path, mpiaudit):
    root = tmp_path / HOSTILE
    library(root / f"{HOSTILE}.so", f"-Wl,-rpath,{HOSTILE}")
    outcome = mpiaudit("audit", root, "--html", "report.html")
    page = Page((tmp_path / "report.html").read_text())
    assert "img" not in page.tags
    assert HOSTILE.replace("\x1b", r"\x1b") in page.text
    assert "\x1b" not in outcome.out
    assert r"[bold]\x1b[2J" in outcome.out


def test_identity_and_components_name_their_sources(tmp_path, mpiaudit):
    source = mpich_record("--prefix=/<img>") + constants("yaksuri_seqi_op_contig_contig_char")
    library(tmp_path / "libmpi.so", "-s", source=source)
    screen = mpiaudit("audit", "libmpi.so", "--html", "report.html").out
    page = Page((tmp_path / "report.html").read_text())
    assert "MPICH 4.1.1, ch4:ucx, yaksa depth 2" in screen
    assert re.search(r"components: unattributed .* kB, mpich \d+ B\n  Stripped", screen)
    assert "Stripped: only exports are named" in page.text
    assert "64Inferred from libmpi.so: the default of MPICH 4.1" in page.text
    assert "--prefix=/<img>Read from libmpi.so: symbol MPII_Version_configure" in page.text


def test_a_files_parts_add_up(root):
    assert all(sum(part.bytes for part in parts(file)) == file.bytes for file in audit(root).files)


def test_the_options_and_the_lines_of_a_plan_make_the_same_variant(write):
    steps = documents.audit().remedies.steps
    lines = write(whole_variant(load_variant("cuda11.2-bloated").as_data(), steps))
    options = shlex.split(format_set_options(steps))
    gpu = load_variant(str(lines)).gpu
    assert (gpu.compress, gpu.archs) == (True, ["sm_80"])
    assert set(options[::2]) == {"--set"}
    assert load_variant("cuda11.2-bloated", options[1::2]).gpu == gpu


def test_findings_that_differ_only_in_their_subjects_show_them():
    lost = [
        documents.finding("exec-stack", "error", "libmpi.so", name, message="Lost two.", remedy="-")
        for name in ("MPI_Send", "MPI_Recv")
    ]
    result = documents.audit().model_copy(update={"findings": lost})
    for format_name in ("html", "markdown", "junit"):
        assert "(MPI_Recv)" in RENDERERS["audit"][format_name](result)


def test_a_pass_names_the_links_that_it_did_not_follow(tmp_path, mpiaudit):
    library(tmp_path / "view/libx.so")
    (tmp_path / "view/lib").symlink_to("../elsewhere")
    (tmp_path / "view/libx.so.1").symlink_to("libx.so")
    notice = "Not audited: 1 link leading out of the install (lib)"
    assert notice in mpiaudit("audit", "view", "--html", "report.html").out
    assert notice in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("format_name", "prefix"), [("html", "Partly checked: "), ("terminal", "partly checked: ")]
)
def test_a_check_that_failed_on_part_of_its_input_is_shown_as_partly_checked(format_name, prefix):
    result = documents.evidence()
    result.checks[0].reason = "the baseline has more"
    assert f"{prefix}the baseline has more" in RENDERERS["evidence"][format_name](result)


def test_the_fix_at_the_top_is_for_the_file_that_is_named(root):
    findings = [
        documents.finding("oversized-file", "error", path, path, bytes=size)
        for path, size in (("lib/libmpi.so.12", 1000), ("lib/libmpi.a", 2000))
    ]
    page = render_html(audit(root).model_copy(update={"findings": findings, "verdict": "fail"}))
    (blocker,) = re.findall(r'(?s)<ul class="blockers">.*?</ul>', page)
    assert re.findall(r"lib/libmpi\.\w+", blocker) == ["lib/libmpi.so"] * 3


def test_verbose_and_rule_print_every_place_and_change_no_verdict(root, mpiaudit):
    def output(*options):
        outcome = mpiaudit("audit", root, "--set=gpu.archs=sm_80", *options)
        assert outcome.code == 1
        return outcome.out

    assert "plugin19.so" not in output()
    everything, one_rule = output("--verbose"), output("--rule=gpu-arch-surplus")
    assert all(f"lib/plugin{number}.so: Searches" in everything for number in range(20))
    assert ("plugin" in one_rule, one_rule.count("which was not")) == (False, 9)
    outcome = mpiaudit("audit", root, "--rule=rpath-build")
    assert (outcome.code, "rpath-build-dir" in outcome.err) == (2, True)


def test_a_pass_is_not_above_failed_checks(tmp_path, mpiaudit):
    library(tmp_path / "i/lib/libf.so.1", "-Wl,-z,norelro")
    out = mpiaudit("audit", "i", "--html=page.html").out
    assert ("PASS" in out, "1 with notes" in out, " failed" in out) == (True, True, False)
    assert "1 failed" not in Page((tmp_path / "page.html").read_text().partition("<body>")[2]).text
    assert "1 failed" in mpiaudit("audit", "i", "--fail-on=note").out


def test_a_long_line_keeps_its_file(tmp_path, mpiaudit):
    path = f"lib/{'deep/' * 14}libf.so.1"
    library(tmp_path / "i" / path, "-Wl,-z,norelro")
    library(tmp_path / "i/lib/libg.so.1", "-Wl,-z,execstack")
    assert path in "".join(mpiaudit("audit", "i").out.split())


def test_the_verdict_gives_the_numbers_and_fixes_have_no_backticks(tmp_path):
    source = "int arc4random(void); int f(void) { return arc4random(); } char big[99999] = {1};"
    result = audit(
        library(tmp_path / "libf.so.1", source=source),
        "policy.glibc='2.17'",
        "policy.max_file_size=50 kB",
    )
    assert result.findings[1].remedy.startswith(
        "Make it smaller, or create it at run time: the symbol big takes 100.0 kB."
    )
    result.findings[0].remedy = "Run `a <b>` now."
    header = render_html(result).partition("<header")[2].partition("</header>")[0]
    assert "Needs glibc 2.36, but the policy requires support for 2.17." in header
    assert "Run <code>a &lt;b&gt;</code> now." in header
