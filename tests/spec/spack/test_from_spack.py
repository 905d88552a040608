import json
from pathlib import Path

import pytest
import yaml

from auditor.spec.load import load_variant
from auditor.spec.problems import SpecError
from auditor.spec.spack.to_variant import from_spack
from tests.support.spack import lockfile, mpich, node, spec_file

A100 = "mpich@4.1.1 +cuda cuda_arch=80 netmod=ucx ~fortran %gcc@9 ^ucx@1.14.1"
LOST_ARCHS = "does not reach the kernels"


def convert_one(source, *settings):
    (converted,) = from_spack(str(source), settings)
    return converted


def test_a_spec_becomes_a_variant_that_builds(mpiaudit, write):
    printed = mpiaudit("variants", "from-spack", A100)
    variant = load_variant(write(printed.out), for_build=True)
    assert (variant.toolchain, variant.ucx.version) == ("cuda11.2", "1.14.1")
    assert (variant.gpu.backend, variant.gpu.archs) == ("cuda", ["sm_80"])
    section = variant.mpich
    assert (section.version, section.device, section.fortran, section.romio) == (
        "4.1.1",
        "ch4:ucx",
        False,
        True,
    )
    assert "Add ^yaksa cuda_arch=80" in printed.out
    assert printed.err == ""
    assert "# Warning: cuda_arch=80 on mpich" in printed.out


def test_a_spec_may_come_as_several_words(mpiaudit):
    printed = mpiaudit("variants", "from-spack", "mpich@4.2", "-romio", "cflags=-O3 -g")
    section = yaml.safe_load(printed.out)["mpich"]
    assert (section["version"], section["romio"], section["cflags"]) == (
        "4.2.3",
        False,
        ["-O3", "-g"],
    )


@pytest.mark.parametrize(
    ("spec", "key", "value"),
    [
        ("", "device", "ch4:ofi"),
        ("", "static", True),
        ("@4.1", "version", "4.1.2"),
        ("@=4.1", "version", "4.1"),
        ("@:4.0", "version", "4.0.3"),
        ("device=ch3 netmod=tcp", "device", "ch3:nemesis:tcp"),
        ("device=ch3:sock", "device", "ch3:sock"),
        ("datatype-engine=dataloop", "datatype_engine", "dataloop"),
        ("+slurm", "slurm", True),
        ("~hwloc", "hwloc", False),
        ("pmi=pmix ~hydra", "configure_args", []),
        ("~hydra +vci", "configure_args", ["--with-pm=no", "--enable-thread-cs=per-vci"]),
        ("@4.2 ^yaksa@0.3", "yaksa_depth", 3),
        ("@4.2 ^yaksa@0.4:", "yaksa_depth", 2),
        ("@4.2 ^yaksa", "yaksa_depth", None),
        ("device=ch3 netmod=mxm", "device", "ch3:nemesis:tcp"),
        ("@4.2 ^yaksa@0.3:", "yaksa_depth", None),
        ("target=zen2 cflags=-g", "cflags", ["-march=znver2", "-mtune=znver2", "-g"]),
    ],
)
def test_what_is_carried_over(spec, key, value):
    converted = convert_one(f"mpich {spec}")
    assert getattr(converted.variant.mpich, key) == value
    assert converted.variant.toolchain


@pytest.mark.parametrize(
    "part",
    [
        *("+argobots", "+verbs", "+xpmem", "~pci", "+no_such", "pmi=cray", "ldlibs=-lm", "%clang"),
        *("os=rhel8", "target=no_such", "^hwloc@2.9", "^zlib +pic", "^ucx +gdrcopy", "/abc123"),
        *("%gcc@7", "@develop", "^yaksa +level_zero", "^ucx %clang", "@git.abc=4.2.0"),
        *("^ucx /abc123", "pmi=off"),
    ],
)
def test_what_cannot_be_converted_is_reported(part):
    assert convert_one("mpich netmod=ucx").notes.left_out == []
    converted = convert_one(f"mpich netmod=ucx {part}")
    assert part in " ".join(converted.notes.left_out)
    assert part in converted.as_yaml().split("\nname:")[0]


@pytest.mark.parametrize(
    ("spec", "toolchain"),
    [
        ("%gcc@12", "cpu"),
        ("%gcc@13", "cpu-glibc2.17"),
        ("%gcc@9", "cuda11.2"),
        ("+cuda cuda_arch=90", "cuda11.8"),
        ("+cuda cuda_arch=80 ^cuda@12.6", "cuda12.9"),
        ("+cuda cuda_arch=80 target=sapphirerapids", "cuda11.8"),
        ("+rocm amdgpu_target=gfx90a", "rocm5.2"),
        ("+rocm amdgpu_target=gfx90a ^hip@5.4", "rocm5.4.3"),
        ("+cuda cuda_arch=100", "cuda12.9"),
        ("+cuda cuda_arch=100 ^cuda@13", "cuda13"),
        ("+cuda cuda_arch=70 ^glibc@2.17", "cuda11.2-glibc2.17"),
        ("+rocm amdgpu_target=gfx942", "rocm5.7"),
        ("+rocm amdgpu_target=gfx942 ^hip@6.3", "rocm6"),
        ("@4.1.2 +rocm amdgpu_target=gfx942 ^hip@6.3", "rocm5.7"),
        ("^glibc@2.28", "cpu-glibc2.17"),
        ("^glibc@2.12", None),
        ("+cuda", None),
        ("@3.4.3", None),
    ],
)
def test_the_nearest_toolchain_is_chosen(spec, toolchain, write):
    converted = convert_one(f"mpich {spec}")
    assert load_variant(write(converted.as_yaml()), for_build=True).toolchain == toolchain
    assert ("for `audit` only" in converted.as_yaml()) == (toolchain is None)


def test_embedding_hwloc_for_an_old_glibc_is_reported():
    converted = convert_one("mpich@4.1.1 netmod=ucx +cuda cuda_arch=70 %gcc@9.3 ^glibc@2.17")
    assert (converted.variant.toolchain, converted.variant.mpich.hwloc) == (
        "cuda11.2-glibc2.17",
        False,
    )
    assert [note.split(":")[0] for note in converted.notes.left_out] == ["+hwloc"]


@pytest.mark.parametrize("part", ["^cuda +dev", "^ucx cuda_arch=70", "^libxml2@2.9"])
def test_unconverted_dependencies_of_a_dependent_are_reported(part):
    left_out = convert_one(f"hdf5 ^mpich@4.1.1 netmod=ucx +cuda cuda_arch=80 {part}").notes.left_out
    assert [part in note for note in left_out] == [True]


def test_set_comes_before_the_choice_of_a_toolchain():
    assert convert_one("mpich +cuda", "gpu.archs=[sm_90]").variant.toolchain == "cuda11.8"
    assert convert_one("mpich %gcc@9", "toolchain=cpu").notes.left_out == [
        "%gcc@9: the toolchain has gcc 12.2"
    ]


@pytest.mark.parametrize(
    ("spec", "warning"),
    [
        ("@4.1.1 +cuda cuda_arch=80", LOST_ARCHS),
        ("@4.1.1 +cuda cuda_arch=80 ^yaksa cuda_arch=70", "which has cuda_arch=70"),
        ("@4.1.1 +rocm amdgpu_target=gfx90a", "Add ^yaksa amdgpu_target=gfx90a"),
        ("@5.0.1 +cuda cuda_arch=80", "add --with-cuda-sm=80 to the recipe"),
        ("@4.1.1 +cuda cuda_arch=80 ^yaksa cuda_arch=80", None),
        ("@4.1.1 +cuda ^yaksa cuda_arch=80", None),
        ("@4.1.1 +cuda cuda_arch==80", None),
    ],
)
def test_architectures_that_spack_ignores_cause_a_warning(spec, warning):
    warnings = convert_one(f"mpich {spec}").notes.warnings
    assert [warning in note for note in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("openmpi +cuda", "names no mpich"),
        ("", "names no mpich"),
        ("mpich +cuda +rocm", "contradict"),
        ("mpich +cuda cuda_arch=80 device=ch3", "ch3 has no GPU support"),
        ("mpich netmod=tcp", "device=ch4 has no netmod=tcp"),
        ("mpich netmod=mxm", "device=ch4 has no netmod=mxm"),
        ("mpich netmod=verbs", "is not one of tcp, ofi, ucx"),
        ("mpich +hydra pmi=pmix", "contradict"),
        ("./absent/env", "absent/env: cannot be read"),
        ("absent/spack.yaml", "absent/spack.yaml: cannot be read"),
    ],
)
def test_mistakes_are_reported(source, error, mpiaudit):
    refused = mpiaudit("variants", "from-spack", source)
    assert (refused.code, refused.out) == (2, "")
    assert error in refused.err


def gpu_mpich():
    yaksa = node("yaksa", "0.3", cuda=True, cuda_arch=["80"])
    return mpich(yaksa, node("ucx", "1.14.1"), cuda=True, cuda_arch=["80"], romio=False)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("spec.json", json.dumps(spec_file(gpu_mpich(), form))) for form in range(1, 6)),
        ("spec.yaml", yaml.safe_dump(spec_file(gpu_mpich(), 1))),
        ("SPEC.YAML", yaml.safe_dump(spec_file(gpu_mpich(), 2))),
        ("spec.json", json.dumps(spec_file(node("hdf5", "1.14", gpu_mpich())))),
        ("spec.json", json.dumps(spec_file(gpu_mpich())).encode("utf-16")),
        *(("spack.lock", json.dumps(lockfile(gpu_mpich(), version=v))) for v in range(1, 8)),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_every_format_gives_the_same_variant(name, text, write):
    converted = convert_one(write(text, name))
    variant = converted.variant
    assert (variant.mpich.yaksa_depth, variant.mpich.romio) == (3, False)
    assert (variant.gpu.archs, variant.ucx.version) == (["sm_80"], "1.14.1")
    assert converted.notes.warnings == []
    assert "%gcc@12.2.0" in converted.as_yaml()
    assert "gmake" not in converted.as_yaml()


def test_a_lockfiles_included_environments_count(write):
    content = lockfile(mpich()) | {"include_concrete": {"/env": lockfile(mpich(netmod="ofi"))}}
    converted = from_spack(str(write(json.dumps(content), "env/spack.lock").parent))
    assert [result.variant.mpich.device for result in converted] == ["ch4:ucx", "ch4:ofi"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (json.dumps(lockfile(mpich()))[:300], "is not valid JSON"),
        ("[]", "neither a spec nor a lockfile"),
        ('{"spec": {"nodes": []}}', "contains no spec"),
        ('{"spec": {}}', "lacks 'nodes'"),
        ('{"concrete_specs": [1]}', "wrong type"),
        ('{"name": "x"}', "neither a spack.yaml"),
    ],
    ids=range(6),
)
def test_a_damaged_file_is_refused(text, error, write):
    with pytest.raises(SpecError, match=error):
        from_spack(str(write(text, "spack.lock")))


def test_a_lockfile_in_which_mpich_serves_an_application(write):
    needs = (node("yaksa", "0.2", cuda=False, rocm=False), node("libfabric", "1.17.1"))
    mpi = mpich(*needs, netmod="ofi", fortran=True, romio=True, datatype__engine="auto")
    content = lockfile(node("solver", "1.0", mpi), mpi, node("cmake", "3.26.3"), version=4)
    content["roots"][1]["spec"] = "mpi"
    converted = convert_one(write(json.dumps(content), "spack.lock"))
    section = converted.variant.mpich
    assert (section.version, section.device, section.fortran, section.romio) == (
        "4.1.1",
        "ch4:ofi",
        True,
        True,
    )
    assert converted.variant.gpu.backend == "none"
    assert "^yaksa@0.2" in converted.as_yaml()


def test_each_variant_gets_a_file_and_edited_files_are_not_overwritten(mpiaudit, tmp_path):
    arguments = ("variants", "from-spack", "mpich@4.1.1 mpich@4.1.1~fortran")
    assert len(list(yaml.safe_load_all(mpiaudit(*arguments).out))) == 2
    first, second = map(Path, mpiaudit(*arguments, "--out", "made").out.split())
    assert [load_variant(path).mpich.fortran for path in (first, second)] == [True, False]
    assert mpiaudit(*arguments, "--out", "made").code == 0
    second.write_text("# mine")
    assert mpiaudit(*arguments, "--out", "made").code == 2
    assert second.read_text() == "# mine"


def test_build_takes_a_spec(mpiaudit):
    plan = mpiaudit("build", "--spec", f"{A100} +gdrcopy", "--dry-run")
    assert "--with-cuda-sm=80" in plan.out
    assert "--disable-fortran" in plan.out
    assert "Not carried over: ^ucx +gdrcopy" in plan.err


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ([], "either --variant"),
        (["--spec", "mpich", "--variant", "cpu-ucx"], "either --variant"),
        (["--spec", "mpich +cuda"], "no architectures are listed"),
        (["--spec", "mpich@4.1 mpich@4.2"], "names 2 builds"),
    ],
)
def test_build_needs_one_spec_that_can_be_built(arguments, error, mpiaudit):
    refused = mpiaudit("build", "--dry-run", *arguments)
    assert (refused.code, error in refused.err) == (2, True)


@pytest.mark.parametrize("source", ["mpich\udcff", "mpich cflags='-D\udcff'", "\udcff/spack.yaml"])
def test_an_argument_that_is_not_utf_8_is_refused(source, mpiaudit):
    outcome = mpiaudit("variants", "from-spack", source)
    assert (outcome.code, outcome.out) == (2, "")


@pytest.mark.parametrize(("part", "glibc"), [("@2.28", "2.28"), ("@2.17:2.34", "2.17"), ("", None)])
def test_the_oldest_glibc_of_the_spec_is_promised(part, glibc):
    assert convert_one(f"mpich ^glibc{part}").variant.policy.glibc == glibc
