import pytest

from auditor.core.model.spack import SpackError, version_matches
from auditor.spec.spack.syntax import join_specs, parse_spec, parse_specs


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("mpich@4.1.1+cuda~fortran cuda_arch=80", "mpich@4.1.1 +cuda ~fortran cuda_arch=80"),
        ("  mpich @ 4.1.1\n\t-fortran\N{NO-BREAK SPACE}+ cuda", "mpich@4.1.1 ~fortran +cuda"),
        ("mpich cuda=True fortran=false", "mpich +cuda ~fortran"),
        ("mpich@4: device=ch3:sock", "mpich@4: device=ch3:sock"),
        ("mpich@4.0:4.2, 5", "mpich@4.0:4.2,5"),
        ("mpich%gcc@9+cuda", "mpich +cuda %gcc@9"),
        ("mpich%gcc@9@4.1", "mpich@4.1 %gcc@9"),
        ("mpich %c,cxx=gcc@12 %[virtuals=fortran] gcc", "mpich %gcc@12"),
        ("mpich %yaksa+cuda %gcc", "mpich %gcc ^yaksa +cuda"),
        ("hdf5 ^[virtuals=mpi] mpich%gcc ^ucx@1.14.1", "hdf5 ^mpich %gcc ^ucx@1.14.1"),
        ("hdf5 ^mpi=mpich@4", "hdf5 ^mpich@4"),
        ("mpich cflags=\"-O3 -g\" ldflags='-s'", "mpich cflags='-O3 -g' ldflags=-s"),
        ("mpich cuda_arch=70 cuda_arch=80", "mpich cuda_arch=70,80"),
        ("mpich amdgpu_target=gfx90a:xnack-", "mpich amdgpu_target=gfx90a:xnack-"),
        ("mpich arch=linux-rhel8-zen2", "mpich target=zen2 os=rhel8 platform=linux"),
        ("builtin.mpich@git.main=4.2", "mpich@git.main=4.2"),
    ],
)
def test_a_spec_is_parsed(typed, expected):
    assert str(parse_spec(typed)) == expected


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ("mpich +cuda ~cuda", r"\+cuda and ~cuda contradict"),
        ("mpich netmod=ucx netmod=ofi", "netmod=ucx and netmod=ofi contradict"),
        ("mpich@4.1 @5", "no version is both"),
        ("mpich cuda_arch = 80", "cannot parse the spec at '= 80'"),
        ("mpich cflags='-O3", "cannot parse"),
        ("mpich ^", "cannot parse"),
        ("mpich; rm", "cannot parse the spec at '; rm'"),
        ("mpich cuda", "names mpich and also cuda"),
    ],
)
def test_what_spack_refuses_is_refused(typed, error):
    with pytest.raises(SpackError, match=error):
        parse_spec(typed)


def test_a_second_name_starts_a_second_spec():
    assert list(map(str, parse_specs("mpich@4 ^ucx mpich@5"))) == ["mpich@4 ^ucx", "mpich@5"]


def test_quotes_that_the_shell_removed_from_flags_are_restored():
    assert parse_spec(join_specs(["mpich", "cflags=-O3 -g", "+cuda"])).words("cflags") == (
        "-O3",
        "-g",
    )


@pytest.mark.parametrize(
    ("constraint", "allowed", "rejected"),
    [
        ("4.1", ["4.1", "4.1.2"], ["4.10", "4.0.3"]),
        ("=4.1", ["4.1"], ["4.1.2"]),
        ("4.0:4.2", ["4.0.2", "4.2.3"], ["3.4", "4.3.0"]),
        (":3,5:", ["3.4.3", "5.0.1", "develop"], ["4.1"]),
        ("=12.2.1", ["12.2"], ["12.3"]),
    ],
)
def test_version_constraints(constraint, allowed, rejected):
    assert [v for v in allowed + rejected if version_matches([constraint], v)] == allowed
