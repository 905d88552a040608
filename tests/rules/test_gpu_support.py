from tests.support.audits import audit
from tests.support.binaries import PTX, fatbin, fatbin_entry, library, rocm_code


def test_nvidia_gpus_are_named_by_what_they_can_run(tmp_path, mpiaudit):
    entries = [fatbin_entry(70), fatbin_entry(80), fatbin_entry(100, kind=PTX)]
    path = library(tmp_path / "libmpi.so", sections={".nv_fatbin": fatbin(*entries)})
    gpus = {gpu.name: (gpu.runs, gpu.code) for gpu in audit(path).gpu_support.gpus}
    assert gpus["T4"] == ("yes", ["sm_70"])
    assert gpus["L40S"] == ("yes", ["sm_80"])
    assert gpus["B300"] == ("compiled-at-start", ["compute_100"])
    assert gpus["P100"] == gpus["H100/H200"] == ("no", [])
    screen = " ".join(mpiaudit("audit", path, "--html", "page.html").out.split())
    assert "Runs on V100, T4, A100, A40, L40S." in screen
    assert "Fails on K80, M40, P100, P40, H100/H200." in screen
    assert (tmp_path / "page.html").read_text().count("does not work") == 5


def test_an_amd_gpu_may_need_a_setting(tmp_path):
    code = rocm_code("gfx906:sramecc+:xnack-", "gfx908", "gfx90a:xnack+", "gfx90a:xnack-")
    gpus = audit(library(tmp_path / "libmpi.so", sections=code)).gpu_support.gpus
    assert {gpu.arch: gpu.only_with for gpu in gpus if gpu.runs == "yes"} == {
        "gfx906": "sramecc+:xnack-",
        "gfx908": None,
        "gfx90a": None,
    }
