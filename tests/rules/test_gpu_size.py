import random

import pytest

from tests.support.audits import audit, status, subjects
from tests.support.binaries import bundle, compressed_bundle, fatbin, fatbin_entry, fatbin_image
from tests.support.yaksa import device_code, libmpi


def audit_section(tmp_path, section, content):
    return audit(libmpi(tmp_path / "lib/libmpi.so", depth=1, blob=(section, content)))


@pytest.mark.parametrize(
    ("size", "codec", "expected"),
    [(1_000_008, None, "failed"), (1_000_000, None, "passed"), (2_000_000, "lz4", "passed")],
)
def test_over_a_megabyte_of_uncompressed_code_is_reported(tmp_path, size, codec, expected):
    image = fatbin_image(80, random.Random(0).randbytes(size), codec)
    assert (
        status(audit_section(tmp_path, ".nv_fatbin", fatbin(image)), "gpu-code-uncompressed")
        == expected
    )


def test_the_ratio_is_measured_on_the_files_own_images(tmp_path):
    noise = random.Random(0).randbytes(40_000)
    images = [fatbin_image(70, noise), fatbin_image(80, noise[:10_000] + bytes(30_000))]
    (file,) = audit_section(tmp_path, ".nv_fatbin", fatbin(*images) * 30).files
    assert [code.sample.packed_share for code in file.gpu] == pytest.approx([1, 0.25], abs=0.01)


@pytest.mark.parametrize(("flags", "expected"), [(0x13, ["-G"]), (0x11, [])])
def test_nvcc_marks_debug_images(tmp_path, flags, expected):
    result = audit_section(tmp_path, ".nv_fatbin", fatbin(fatbin_entry(80, flags=flags)))
    assert subjects(result, "gpu-debug-code") == expected


@pytest.mark.parametrize(
    ("kernel", "flag", "expected"),
    [("mine", "-g", ["warning"]), ("mine", "-g0", []), ("yaksuri_hipi_kernel", "-g", ["note"])],
)
def test_dwarf_in_amd_code_is_a_warning_where_it_is_avoidable(tmp_path, kernel, flag, expected):
    code = device_code(tmp_path, [kernel], 100, flag)
    result = audit_section(tmp_path, ".hip_fatbin", bundle({"gfx90a": len(code)}, kernel=code))
    assert [f.severity for f in result.findings if f.rule == "gpu-debug-code"] == expected


def overwritten(codec):
    image = fatbin_image(80, b"code" * 500, codec)
    return fatbin(image[:64].ljust(len(image), b"\xff"))


@pytest.mark.parametrize(
    ("section", "content"),
    [
        (".hip_fatbin", compressed_bundle(bundle({"gfx90a": 400_000}), 2, "zlib")[:-9] + bytes(9)),
        (".nv_fatbin", overwritten("lz4")),
        (".nv_fatbin", overwritten("zstd")),
    ],
    ids=["bundle", "lz4", "zstd"],
)
def test_gpu_code_that_does_not_decode_never_passes(tmp_path, section, content):
    result = audit_section(tmp_path, section, content)
    assert result.verdict == "incomplete"
    (finding,) = (finding for finding in result.findings if finding.rule == "unreadable-file")
    assert finding.message.endswith("could not be decoded.")
    assert {gpu.runs for gpu in result.gpu_support.gpus} == {"no"}
