from textwrap import dedent, indent

import pytest

from auditor.spec.problems import SpecError
from auditor.spec.spack.selection import select


@pytest.fixture
def selected(write):
    return lambda text: select(str(write(f"spack:\n{indent(dedent(text), '  ')}", "spack.yaml")))


@pytest.fixture
def specs(selected):
    return lambda text: list(map(str, selected(text).specs))


def test_definitions_and_matrices_expand(specs):
    assert specs("""
        definitions:
        - compilers: [gcc@9, gcc@12]
        - mpis: [mpich@4.1.1]
        - mpis: [mpich@4.2.3, openmpi]
        - netmods: [netmod=ucx]
        specs:
        - zlib
        - matrix:
          - [$mpis]
          - [$%compilers]
          - [$netmods, netmod=ofi]
          exclude: ["@4.2: %gcc@:9", mpich@4.1 netmod=ofi]
    """) == [
        "mpich@4.1.1 netmod=ucx %gcc@9",
        "mpich@4.1.1 netmod=ucx %gcc@12",
        "mpich@4.2.3 netmod=ucx %gcc@12",
        "mpich@4.2.3 netmod=ofi %gcc@12",
    ]


def test_mpich_is_found_as_a_dependency(specs):
    assert specs("""
        definitions:
        - mpis:
          - matrix: [[mpich], [+cuda, +rocm]]
        specs:
        - matrix: [[hdf5, fftw], [$^mpis], ["%gcc@12", "%gcc@12 ^yaksa@0.3"]]
          exclude: ["^yaksa"]
        concretizer: {unify: false}
    """) == ["mpich +cuda %gcc@12", "mpich +rocm %gcc@12"]


def test_a_unified_environment_has_one_mpich(specs):
    listed = "specs: [mpich+cuda, hdf5 ^mpich@4.1, yaksa cuda_arch=80]\n"
    assert specs(listed) == ["mpich@4.1 +cuda ^yaksa cuda_arch=80"]
    assert specs(f"{listed}concretizer: {{unify: false}}") == ["mpich +cuda", "mpich@4.1"]


def test_package_settings_fill_in_what_a_spec_leaves_open(specs):
    assert specs("""
        specs: [mpich netmod=ucx]
        packages::
          mpich:
            variants: netmod=ofi ~romio
            version: [4.1.2, 4.0.2]
            require:
            - one_of: [+slurm, ~slurm]
            - {spec: ~fortran, when: netmod=ucx}
            - {spec: ~hwloc, when: netmod=ofi}
          ucx: {require: "@1.15"}
          libfabric: {require: "@1.18"}
          all: {compiler: [gcc@12], variants: +mpi}
    """) == ["mpich@4.1.2 netmod=ucx +slurm ~fortran ~romio %gcc@12 ^ucx@1.15"]


@pytest.mark.parametrize(
    ("spec", "for_all", "meant"),
    [
        ("mpich", "cuda_arch=80", "mpich"),
        ("mpich~cuda", "+cuda cuda_arch=80", "mpich ~cuda"),
        ("mpich+rocm", "+cuda cuda_arch=80", "mpich +rocm"),
        ("mpich+cuda", "cuda_arch=80", "mpich +cuda cuda_arch=80 ^yaksa cuda_arch=80"),
        ("mpich", "+cuda cuda_arch=80", "mpich +cuda cuda_arch=80 ^yaksa +cuda cuda_arch=80"),
    ],
)
def test_architectures_for_all_packages_reach_only_gpu_builds(spec, for_all, meant, specs):
    assert specs(f"specs: [{spec}]\npackages: {{all: {{variants: {for_all}}}}}") == [meant]


@pytest.mark.parametrize(
    "packages", ["mpi: {require: mpich@4}", "all: {providers: {mpi: [mpich@4]}}"]
)
def test_mpich_may_be_only_the_provider(packages, specs):
    assert specs(f"specs: [hdf5+mpi]\npackages: {{{packages}}}") == ["mpich@4"]


def test_a_group_has_its_own_settings(specs):
    assert specs("""
        specs:
        - group: plain
          specs: [mpich@4.1]
        - group: ucx
          specs: [mpich@4.2]
          override: {packages: {mpich: {require: netmod=ucx}}}
    """) == ["mpich@4.1", "mpich@4.2 netmod=ucx"]


def test_included_files_are_read_or_named(selected, write):
    write("packages: {mpich: {variants: +slurm}}", "site/packages.yaml")
    write("definitions: [{mpis: [mpich]}]", "lists.yaml")
    selection = selected("include: [site, lists.yaml, gone.yaml]\nspecs: [$mpis, $others]")
    assert list(map(str, selection.specs)) == ["mpich +slurm"]
    assert selection.unread == ["include: gone.yaml", "$others, which may be defined there"]


def test_a_condition_is_named_and_never_run(selected, tmp_path):
    condition = f"open('{tmp_path}/ran', 'w')"
    selection = selected(f"definitions:\n- when: {condition}\n  mpis: [mpich]\nspecs: [$mpis]")
    assert condition in selection.unread[0]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("definitions: [{mpis: [mpich]}]\nspecs: [$mpi]", "Did you mean mpis?"),
        ("specs: [mpich]\nspecs: [zlib]", "is repeated"),
        ("specs: [{mpich: 4}]", "wrong kind"),
        ("specs: [mpich]\npackages: [mpich]", "wrong kind"),
        ("specs: [{matrix: [[mpich], [ucx]]}]", "two packages"),
        ("specs: [zlib]", "It names zlib"),
        (f"specs: [{{matrix: {[['+a', '+b', '+c']] * 12}}}]", "more than 100,000 specs"),
    ],
)
def test_mistakes_are_named(text, why, selected):
    with pytest.raises(SpecError, match=why):
        selected(text)
