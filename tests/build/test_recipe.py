import pytest

from auditor.build.plan import plan_for
from auditor.spec.load import load_variant


def steps(name, *overrides):
    return plan_for(load_variant(name, overrides)).recipe.steps


def configure(name, *overrides, phase="configure"):
    return [step for step in steps(name, *overrides) if step.phase == phase][-1].command.argv


def test_architectures_are_always_explicit():
    assert {"--with-cuda-sm=70,80", "--without-hip"} <= set(configure("cuda11.2"))
    assert {"--with-hip-sm=gfx90a", "--without-cuda"} <= set(configure("rocm5.2"))
    assert "--with-cuda-sm=52,53,60,61,62,70,72,75,80,86" in configure("cuda11.2-bloated")
    assert {"--without-cuda", "--without-hip", "--without-ze"} <= set(configure("cpu-ucx"))


def test_compression_is_given_to_nvcc_at_configure_time():
    def nvcc_flags(name):
        return next(word for word in configure(name) if word.startswith("NVCC_FLAGS="))

    assert "-Xfatbin -compress-all" in nvcc_flags("cuda11.2")
    assert "compress" not in nvcc_flags("cuda11.2-bloated")


@pytest.mark.parametrize(
    ("version", "setting", "present", "absent"),
    [
        ("4.0.2", "max_vcis=1", None, "--with-ch4-max-vcis=1"),
        ("4.0.2", "max_vcis=8", "--enable-thread-cs=per-vci", None),
        ("4.1.1", "max_vcis=1", "--with-ch4-max-vcis=1", "--enable-thread-cs=per-vci"),
        ("4.1.2", "pmi=pmi", "--with-pmi=simple", None),
        ("4.2.1", "pmi=pmi", "--with-pmi=pmi1", None),
        ("4.1.2", "pmi=pmi2", "--with-pmi=pmi2/simple", None),
        ("5.0.1", "pmi=pmi2", "--with-pmi=pmi2", None),
        ("4.1.2", "pmi=pmix", "--with-pm=no", "--with-pmi=pmix"),
        ("4.2.3", "pmi=pmix", "--with-pmi=pmix", "--with-pm=hydra"),
        ("4.2.3", "ldflags=-s", "LDFLAGS=-s", None),
        ("4.3.0", "ldflags=-s", "MPICHLIB_LDFLAGS=-s", "LDFLAGS=-s"),
        ("4.0.2", "cflags=-O3 -g", "MPICHLIB_CFLAGS=-O3 -g", "CFLAGS=-O3 -g"),
        ("4.0.2", "fortran=true", "MPICHLIB_FFLAGS=-fallow-argument-mismatch", None),
        ("4.1.1", "fortran=true", "FC=gfortran", "MPICHLIB_FFLAGS=-fallow-argument-mismatch"),
        ("4.0.2", "fortran=false", "--disable-fortran", "FC=gfortran"),
        ("4.0.2", "netmod=ofi", "--with-libfabric=yes", "--with-ucx=yes"),
        ("4.0.2", "hwloc=false", "--with-hwloc=embedded", None),
        ("4.0.2", "cflags=-O1 -g -O3", "--enable-fast=O3", "--enable-fast=O1"),
        ("4.0.2", "cflags=-Ofast", None, "--enable-fast=Ofast"),
        ("4.0.2", "slurm=true", "--with-slurm=yes", None),
        ("4.0.2", "device=ch3", "--with-datatype-engine=dataloop", "--with-yaksa=embedded"),
    ],
)
def test_each_release_gets_the_flags_that_it_takes(version, setting, present, absent):
    arguments = configure("cpu-ucx", f"mpich.version={version}", f"mpich.{setting}")
    assert present is None or present in arguments
    assert absent not in arguments


@pytest.mark.parametrize(
    ("version", "directory"),
    [
        ("4.3.2", "/build/mpich/modules/yaksa"),
        ("5.0.1", "/build/mpich/src/mpi/datatype/typerep/yaksa"),
    ],
)
def test_kernels_are_generated_where_that_release_keeps_yaksa(version, directory):
    generating = [
        s.command for s in steps("cuda11.2", f"mpich.version={version}") if s.phase == "generate"
    ]
    assert {command.directory for command in generating} == {directory}
    assert ("python3", "src/backend/cuda/genpup.py", "--pup-max-nesting=2") in [
        c.argv for c in generating
    ]


def test_a_gpu_variant_builds_a_ucx_for_its_gpu_and_links_it():
    assert {"--with-rocm=/usr", "--with-verbs=/usr"} <= set(
        configure("rocm5.2", phase="ucx configure")
    )
    assert "--with-rocm=/opt/rocm" in configure("rocm5.4.3", phase="ucx configure")
    assert "--with-ucx=/opt/mpich" in configure("rocm5.2")
    assert not [step for step in steps("cpu-ucx") if step.phase.startswith("ucx")]


def test_the_users_arguments_come_last_and_stay_one_word():
    plan = steps("cpu-ucx", "mpich.configure_args=['--x=a b; $(reboot)']")
    command = next(step.command for step in plan if step.phase == "configure")
    assert command.argv[-1] == "--x=a b; $(reboot)"
    assert str(command).endswith(" '--x=a b; $(reboot)'")


def test_a_language_standard_does_not_cut_off_nvccs_flags():
    assert configure("cuda11.2", "gpu.flags=-std=c++14 -O2")[-1].endswith(" --std=c++14 -O2")


def test_libfabrics_private_libraries_are_not_linked():
    def environment(*overrides):
        return next(s.command.env for s in steps("cpu-ucx", *overrides) if s.phase == "configure")

    assert "PKG_CONFIG_LIBDIR" in environment("mpich.netmod=ofi")
    assert not environment()


@pytest.mark.parametrize(
    ("variant", "settings", "present", "absent"),
    [
        ("rocm5.2", "mpich.version=4.2.3", "MPICHLIB_CPPFLAGS=-D__HIP_PLATFORM_AMD__", None),
        ("rocm5.2", "mpich.version=4.3.2", "MPICHLIB_CPPFLAGS=-D__HIP_PLATFORM_AMD__", None),
        (
            "rocm5.2",
            "mpich.version=5.0.1",
            "--with-hip=/usr",
            "MPICHLIB_CPPFLAGS=-D__HIP_PLATFORM_AMD__",
        ),
        ("rocm5.4.3", "mpich.netmod=ofi", "--with-libfabric=embedded", None),
        ("cuda11.8", "mpich.version=5.0.1", "--with-cuda=yes", None),
        ("cuda12.9", "mpich.hwloc=false", "--with-ucx=yes", None),
        ("cuda12.9", "mpich.version=4.2.1", "--without-xpmem", "--without-nccl"),
        ("cuda13", "mpich.configure_args=--with-nccl-lib=/sw", "--without-rccl", "--without-nccl"),
        ("cpu-ucx", "mpich.device=ch3", "--without-hcoll", "--without-xpmem"),
    ],
)
def test_a_toolchain_gives_only_what_was_asked_for(variant, settings, present, absent):
    arguments = configure(variant, settings)
    assert present in arguments
    assert absent not in arguments


def test_ucx_compiles_its_kernel_for_the_variants_gpus():
    option = "--with-nvcc-gencode=-gencode=arch=compute_90a,code=sm_90a"
    for version, has_kernel in (("1.19.1", False), ("1.20.0", True)):
        settings = (f"ucx.version={version}", "gpu.archs=sm_90a")
        assert (option in configure("cuda12.9", *settings, phase="ucx configure")) == has_kernel


@pytest.mark.parametrize(
    ("compilers", "flags"),
    [
        ("{cc: clang, cxx: clang++}", {"-Wno-error", "-fallow-argument-mismatch"}),
        ("{family: oneapi, fc: ifx}", {"-Wno-error"}),
        ("{family: nvhpc, fc: nvfortran}", set()),
    ],
)
def test_each_family_gets_only_flags_that_it_takes(compilers, flags, write):
    toolchain = write(f"extends: cpu\ncompilers: {compilers}", "site.yaml")
    plan = plan_for(load_variant("cpu-ucx", [f"toolchain={toolchain}", "ucx.provider=embedded"]))
    commands = "\n".join(plan.commands)
    assert {f for f in ("-Wno-error", "-fallow-argument-mismatch") if f in commands} == flags


@pytest.mark.parametrize(
    ("libraries", "arguments", "warns"),
    [("{}", "[]", False), ("{verbs: null}", "[]", True), ("{}", "--without-verbs", True)],
)
def test_a_ucx_without_verbs_says_so(libraries, arguments, warns, mpiaudit, write):
    write(f"extends: cuda11.2\nlibraries: {libraries}", "site.yaml")
    settings = ("--set=toolchain=site.yaml", f"--set=ucx.configure_args={arguments}")
    outcome = mpiaudit("build", "--variant=cuda11.2", "--dry-run", *settings)
    assert ("UCX is built without verbs" in outcome.err) == warns
    assert ("libuct_ib.so" in outcome.out) != warns


@pytest.mark.parametrize("setting", ["policy.cpu=power9", "mpich.cflags=-mcpu=power9"])
@pytest.mark.parametrize("mode", ["--dry-run", "--rebuild"])
def test_a_processor_of_another_family_is_refused(setting, mode, mpiaudit):
    outcome = mpiaudit("build", "--variant=cpu-ucx", f"--set={setting}", mode)
    assert outcome.code == 2
    assert "cannot build for power9le" in outcome.err
