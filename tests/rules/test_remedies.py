import re

import pytest

from auditor.core.units import format_size
from tests.support.audits import audit
from tests.support.binaries import bundle, library
from tests.support.yaksa import libmpi

TEN = (52, 53, 60, 61, 62, 70, 72, 75, 80, 86)


def steps(path, *settings):
    return {step.id: step for step in audit(path, *settings).remedies.steps}


@pytest.fixture(scope="module")
def bloated(tmp_path_factory):
    root = tmp_path_factory.mktemp("bloated") / "install"
    for name in ("libmpi.so.12", "libmpi.a"):
        libmpi(root / name, sms=TEN, configure="--with-cuda=/usr")
    return root


def test_each_step_leaves_what_a_rebuild_with_all_steps_so_far_does(bloated, tmp_path):
    plan = audit(bloated).remedies
    assert [step.id for step in plan.steps] == ["compress", "depth-2", "fewer-archs", "no-static"]
    choices = [{"codec": "lz4"}, {"depth": 2}, {"sms": (52, 60, 70, 80)}, {}]
    options = {"sms": TEN}
    for step, choice in zip(plan.steps, choices, strict=True):
        options |= choice
        rebuilt = libmpi(tmp_path / step.id / "libmpi.so.12", **options)
        assert step.library_bytes == pytest.approx(rebuilt.stat().st_size, rel=0.15), step.id
    assert plan.steps[-1].install_bytes == plan.steps[-1].library_bytes
    assert plan.steps[-2].install_bytes > 1.5 * plan.steps[-1].install_bytes


def test_the_cause_relates_the_size_to_the_configuration(bloated):
    cause = audit(bloated).remedies.cause
    assert re.search(r"\(9\d%\) is yaksa's GPU kernels: 10 architectures .* not compressed", cause)
    assert cause.endswith("depth 3. Configure had no --with-cuda-sm, so MPICH chose them.")
    assert audit(bloated, "gpu.archs=sm_80").remedies.cause.endswith("asks for sm_80.")


def test_without_a_variant_no_gpu_is_lost(bloated):
    step = steps(bloated)["fewer-archs"]
    assert step.variant == {"gpu.archs": ["sm_52", "sm_60", "sm_70", "sm_80"]}
    assert step.configure == "--with-cuda-sm=52,60,70,80"
    assert "sm_80 alone leaves" in audit(bloated).remedies.further


def test_a_requested_but_missing_architecture_adds_to_the_estimate(bloated):
    one, two = (steps(bloated, f"gpu.archs={archs}") for archs in ("sm_80", "sm_80,sm_90"))
    assert two["fewer-archs"].variant == {"gpu.archs": ["sm_80", "sm_90"]}
    assert "Leaves out sm_52" in two["fewer-archs"].cost
    assert two["no-static"].library_bytes > one["no-static"].library_bytes


def test_swapping_the_only_architecture_leaves_the_same_size(tmp_path):
    plan = audit(
        libmpi(tmp_path / "lib/libmpi.so", sms=(90,), codec="lz4", depth=2), "gpu.archs=sm_80"
    ).remedies
    assert [plan.leaves(step) for step in plan.steps] == [format_size(plan.library_bytes)]


def test_nothing_is_advised_that_cannot_work(bloated):
    result = audit(bloated, "policy.max_file_size=1 kB")
    advice = result.remedies.model_dump_json() + " ".join(f.remedy for f in result.findings)
    assert not re.search("strip|nvprune|dataloop|--with-yaksa", advice)


@pytest.mark.parametrize(
    ("version", "depth", "spack", "depth_1"),
    [
        ("4.0.2", "--pup-max-nesting=2 in modules/yaksa", "mpich@4.0 +cuda", False),
        ("4.2.3", "-yaksa-depth=2", "mpich@4.2 +cuda", True),
        ("5.0.1", "-yaksa-depth=2", None, True),
    ],
)
def test_the_edits_fit_the_release(tmp_path, version, depth, spack, depth_1):
    path = libmpi(tmp_path / "lib/libmpi.so", sms=(80, 86), version=version)
    found = steps(path, "policy.max_file_size=1 kB")
    assert depth in found["depth-2"].configure
    assert "3.3 times as long with 2 blocks" in found["depth-2"].cost
    assert found["fewer-archs"].spack == (spack and f"{spack} cuda_arch=80 ^yaksa cuda_arch=80")
    assert ("NVCC unset" in found["compress"].configure) == (version >= "4.2")
    assert ("depth-1" in found) == depth_1
    assert "depth-1" not in steps(path)


def test_an_external_yaksa_is_configured_by_itself(tmp_path):
    library(tmp_path / "lib/libmpi.so")
    libmpi(tmp_path / "lib/libyaksa.so.0", sms=(80,))
    plan = audit(tmp_path / "lib").remedies
    assert plan.path == "libyaksa.so.0"
    assert all("yaksa's" in step.configure for step in plan.steps)


@pytest.mark.parametrize(("runtime", "is_offered"), [(5, False), (7, True)])
def test_compression_is_advised_only_if_rocm_supports_it(tmp_path, runtime, is_offered):
    hip = library(tmp_path / "hip.so", f"-Wl,-soname,libamdhip64.so.{runtime}")
    blob = (".hip_fatbin", bundle({"gfx90a": 1_100_000}, kernel=bytes(1_100_000)))
    path = libmpi(tmp_path / "lib/libmpi.so", "-Wl,--no-as-needed", hip, depth=2, blob=blob)
    result = audit(path)
    (finding,) = (finding for finding in result.findings if finding.rule == "gpu-code-uncompressed")
    assert result.remedies.has("compress") == is_offered
    assert finding.severity == ("warning" if is_offered else "note")
    assert ("gpu.compress" in finding.remedy) == is_offered


def test_a_slim_library_has_no_steps_and_another_project_no_plan(tmp_path):
    assert steps(libmpi(tmp_path / "lib/libmpi.so", depth=2, sms=(80,), codec="zstd")) == {}
    assert audit(library(tmp_path / "libnccl.so.2")).remedies is None


def test_a_stripped_library_gives_an_upper_bound(tmp_path):
    path = libmpi(tmp_path / "lib/libmpi.so", "-s", "-fvisibility=hidden", sms=(80,), codec="lz4")
    alone = steps(path)["depth-2"]
    libmpi(tmp_path / "lib/libmpi.a", sms=(80,), codec="lz4")
    beside_archive = steps(path.parent)["depth-2"]
    assert (alone.at_most, beside_archive.at_most) == (True, False)
    assert path.stat().st_size > alone.library_bytes > beside_archive.library_bytes


def test_the_answer_is_the_first_thing_on_the_screen_and_the_page(bloated, mpiaudit, tmp_path):
    arguments = ("audit", bloated, "--set", "policy.max_file_size=1 MB", "--html", "page.html")
    lines = mpiaudit(*arguments).out.splitlines()
    assert re.match(r"libmpi.so.12 is [\d.]+ MB. .* is yaksa's GPU kernels", lines[3])
    assert re.search(
        "Fix 1: Compress the kernels: leaves .*\n +gpu.compress: true", "\n".join(lines[:10])
    )
    assert re.search("<h2>(.*)</h2>", (tmp_path / "page.html").read_text())[1].startswith("Why")


def test_a_more_severe_finding_comes_before_the_plan(bloated, mpiaudit):
    screen = mpiaudit("audit", bloated, "--set", "gpu.backend=rocm").out
    assert screen.index("gpu-code-missing") < screen.index("Fix 1")


def test_depth_1_is_not_advised_on_an_upper_bound(tmp_path):
    path = libmpi(tmp_path / "lib/libmpi.so", "-s", sms=(80,), codec="lz4")
    assert list(steps(path, "policy.max_file_size=1 kB")) == ["depth-2"]


def test_the_plan_starts_from_what_the_variant_asks(bloated):
    assert "depth-1" in steps(bloated, "policy.max_component_size.yaksa=1 kB")
    assert "depth-2" not in steps(bloated, "mpich.yaksa_depth=1")
    assert list(steps(bloated, "gpu.backend=none")) == ["depth-2", "no-static"]
    ten = ",".join(f"sm_{sm}" for sm in TEN)
    same, more = (steps(bloated, f"gpu.archs={ten}{added}") for added in ("", ",sm_90"))
    assert more["compress"].library_bytes == pytest.approx(
        same["compress"].library_bytes * 1.05, 0.03
    )


def test_a_rocm_5_archive_is_treated_like_its_shared_library(tmp_path):
    hip = library(tmp_path / "hip.so", "-Wl,-soname,libamdhip64.so.5")
    blob = (".hip_fatbin", bundle({"gfx90a": 1_100_000}))
    libmpi(tmp_path / "lib/libmpi.so", "-Wl,--no-as-needed", hip, depth=1, blob=blob)
    libmpi(tmp_path / "lib/libmpi.a", depth=1, blob=blob)
    found = audit(tmp_path / "lib").findings
    assert [f.severity for f in found if f.rule == "gpu-code-uncompressed"] == ["note", "note"]
