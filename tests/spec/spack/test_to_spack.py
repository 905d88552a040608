import pytest
import yaml

from auditor.spec.load import load_variant
from auditor.spec.spack.from_variant import to_spack
from auditor.spec.spack.to_variant import from_spack


def exported(variant, *settings):
    text, notes = to_spack([load_variant(variant, settings)])
    return yaml.safe_load(text)["spack"]["specs"][0], notes


def test_architectures_go_to_yaksa_too(mpiaudit):
    printed = mpiaudit("variants", "to-spack", "cuda11.2")
    assert yaml.safe_load(printed.out)["spack"]["specs"] == [
        "mpich@4.0.2 device=ch4 netmod=ucx +cuda cuda_arch=70,80 %gcc@9.3 "
        "^yaksa@0.4: +cuda cuda_arch=70,80 ^ucx +cuda ^cuda@11.2"
    ]
    assert "Not carried over: gpu.compress: true" in printed.err


@pytest.mark.parametrize(
    ("variant", "settings"),
    [
        ("cuda11.2-bloated", []),
        ("cuda11.8", ["gpu.compress=false", "gpu.archs=[sm_80,sm_89]"]),
        ("rocm5.4.3", []),
        ("cpu-ucx", ["mpich.fortran=false", "mpich.pmi=pmix", "mpich.cflags=-O3 -g"]),
        ("cpu-ucx", ["mpich.device=ch3:sock", "mpich.yaksa_depth=null"]),
        ("cpu-ucx", ["mpich.configure_args=--with-pm=no", "mpich.version=4.1"]),
    ],
)
def test_converted_keys_survive_a_round_trip(variant, settings, write):
    before = load_variant(variant, [*settings, "mpich.static=true"])
    text, notes = to_spack([before])
    (after,) = from_spack(str(write(text, "spack.yaml")))
    assert notes.left_out == []
    assert len(notes.warnings) == (before.gpu.backend == "rocm")
    metadata = {"name", "description"}
    assert after.variant.model_dump(exclude=metadata) == before.model_dump(exclude=metadata)


def test_a_target_survives_a_round_trip():
    (converted,) = from_spack("mpich@4.2.3 target=zen2 cflags=-g")
    assert "cflags=-g target=zen2 %gcc" in to_spack([converted.variant])[0]


@pytest.mark.parametrize(
    ("setting", "fragment"),
    [
        ("mpich.static=false", "mpich.static: false"),
        ("mpich.max_vcis=4", "mpich.max_vcis: 4"),
        ("mpich.yaksa_depth=1", "mpich.yaksa_depth: 1"),
        ("mpich.device=ch4:ucx,ofi", "the ofi netmod"),
        ("mpich.configure_args=--enable-g=all --with-pm=no", "configure_args: [--enable-g=all]"),
        ("mpich.cflags=['-DA=b c']", "mpich.cflags: [-DA=b c]"),
        ("mpich.patches=/fix.patch", "/fix.patch"),
        ("prefix=/sw/mpich", "prefix: /sw/mpich"),
        ("policy.glibc=2.28", "policy.glibc"),
    ],
)
def test_what_cannot_be_converted_is_reported(setting, fragment):
    _, notes = exported("cpu-ucx", "mpich.version=4.2.3", "mpich.static=true", setting)
    assert [fragment in note for note in notes.left_out] == [True]


def test_what_spack_cannot_build_causes_a_warning():
    spec, notes = exported("rocm5.2")
    assert (spec[:10], notes.warnings) == (
        "mpich@4.1 ",
        [
            "Spack refuses +rocm on MPICH 4.0.2, so the spec asks for 4.1",
            "Spack no longer builds ROCm 5.2: make it an external, or use a later one",
        ],
    )
    spec, notes = exported("cuda11.8")
    assert spec.endswith(" ^cuda@12")
    assert notes.warnings == ["Spack refuses sm_90 with CUDA 11.8, so the spec asks for 12"]
    spec, notes = exported("cuda11.8", "mpich.version=5.0.1")
    assert "yaksa" not in spec
    assert "--with-cuda-sm=70,80,90" in notes.warnings[0]


def test_a_variant_for_audits_asks_only_for_what_it_states():
    assert exported(None, "mpich.fortran=false")[0] == "mpich ~fortran"


def test_several_variants_are_concretized_separately(mpiaudit):
    settings = yaml.safe_load(mpiaudit("variants", "to-spack", "cpu-ucx", "cuda11.2").out)["spack"]
    assert (len(settings["specs"]), settings["concretizer"]) == (2, {"unify": False})
