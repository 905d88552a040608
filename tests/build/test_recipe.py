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
