import pytest

from auditor.formats.easyconfig import EasyconfigError, read_easyconfig

START = "name = 'MPICH'\nversion = '4.3.0'\n"


def test_variables_templates_and_sums_are_worked_out():
    config = read_easyconfig(
        START + "versionsuffix = '-CUDA-%(cudaver)s'\nlocal_ucx = '1.%s.0' % '18'\n"
        "toolchain = {'name': 'GCC', 'version': '14.2.0'}\nsources = [SOURCELOWER_TAR_GZ]\n"
        "dependencies = [('CUDA', '12.8.0', '', SYSTEM), ('cray/1', EXTERNAL_MODULE)]\n"
        "dependencies += [('UCX-CUDA', local_ucx, versionsuffix), ('Doc', '%(version)s')]\n"
        "cuda_compute_capabilities = ['8.0', '9.0a', '10.0+PTX']\n"
    )
    assert config.toolchain == ("GCC", "14.2.0", "")
    assert config.dependencies == [
        ("CUDA", "12.8.0", ""),
        ("UCX-CUDA", "1.18.0", "-CUDA-12.8.0"),
        ("Doc", "4.3.0", ""),
    ]
    assert config.gpus == {"cuda": ["sm_80", "sm_90a", "sm_100"]}


def test_nothing_is_run_and_nothing_grows(tmp_path):
    text = (
        f"open('{tmp_path}/ran', 'w')\nwide = '%999999999999s' % 'x'\na = 'x'\n" + "a += a\n" * 99
    )
    assert read_easyconfig(START + text).name == "MPICH"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    ["", "name = (", START + "cuda_compute_capabilities = gpus()", START + "dependencies = f()"],
)
def test_what_cannot_be_read_is_an_error(text):
    with pytest.raises(EasyconfigError):
        read_easyconfig(text)
