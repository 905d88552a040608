from textwrap import dedent, indent

import pytest

from auditor.spec.problems import SpecError
from auditor.spec.spack.selection import select
from auditor.spec.spack.to_variant import from_spack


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
    ("spec", "for_all", "expected"),
    [
        ("mpich", "cuda_arch=80", "mpich"),
        ("mpich~cuda", "+cuda cuda_arch=80", "mpich ~cuda"),
        ("mpich+rocm", "+cuda cuda_arch=80", "mpich +rocm"),
        ("mpich+cuda", "cuda_arch=80", "mpich +cuda cuda_arch=80 ^yaksa cuda_arch=80"),
        ("mpich", "+cuda cuda_arch=80", "mpich +cuda cuda_arch=80 ^yaksa +cuda cuda_arch=80"),
    ],
)
def test_architectures_for_all_packages_reach_only_gpu_builds(spec, for_all, expected, specs):
    assert specs(f"specs: [{spec}]\npackages: {{all: {{variants: {for_all}}}}}") == [expected]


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


def test_included_files_are_read_or_reported(selected, write):
    write("packages: {mpich: {variants: +slurm}}", "site/packages.yaml")
    write("definitions: [{mpis: [mpich]}]", "lists.yaml")
    selection = selected("include: [site, lists.yaml, gone.yaml]\nspecs: [$mpis, $others]")
    assert list(map(str, selection.specs)) == ["mpich +slurm"]
    assert selection.ignored == [
        "include: gone.yaml",
        "$others, which an ignored include may define",
    ]


def test_a_condition_is_reported_and_never_evaluated(selected, tmp_path):
    condition = f"open('{tmp_path}/ran', 'w')"
    selection = selected(f"definitions:\n- when: {condition}\n  mpis: [mpich]\nspecs: [$mpis]")
    assert condition in selection.ignored[0]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("definitions: [{mpis: [mpich]}]\nspecs: [$mpi]", "Did you mean mpis?"),
        ("specs: [mpich]\nspecs: [zlib]", "is repeated"),
        ("specs: [{mpich: 4}]", "wrong type"),
        ("specs: [mpich]\npackages: [mpich]", "wrong type"),
        ("specs: [{matrix: [[mpich], [ucx]]}]", "different packages"),
        ("specs: [zlib]", "The input names zlib"),
        (f"specs: [{{matrix: {[['+a', '+b', '+c']] * 12}}}]", "more than 100,000 specs"),
    ],
)
def test_mistakes_are_reported(text, error, selected):
    with pytest.raises(SpecError, match=error):
        selected(text)


@pytest.mark.parametrize(
    ("spec", "packages", "expected"),
    [
        ("mpich@4:", 'mpich: {require: ["@4.0:", "@:4.1"]}', "mpich@4:@4.0:@:4.1"),
        ("mpich~romio", "mpich: {require: [{one_of: [+romio, +slurm]}]}", "mpich ~romio +slurm"),
        ("mpich", "mpich: {require: [{spec: ~hwloc, when: +romio}]}", "mpich ~hwloc"),
        ("mpich", "mpich: {conflict: [+fortran]}", "mpich ~fortran"),
        ("mpich", "all: {require: [cflags=-O1]}", "mpich cflags=-O1"),
        ("mpich", "c: {require: [llvm]}, fortran: {prefer: [gcc@9]}", "mpich %llvm %gcc@9"),
        ("mpich@4.1", "mpich: {externals: [{spec: mpich@3.4 device=ch3}]}", "mpich@4.1"),
    ],
)
def test_requirements_constrain(spec, packages, expected, specs):
    assert specs(f"specs: ['{spec}']\npackages: {{{packages}}}") == [expected]


def test_a_toolchain_expands_to_its_compilers_and_flags(specs):
    assert specs("specs: [mpich %site]\ntoolchains: {site: cflags=-O3 %c=llvm}") == [
        "mpich cflags=-O3 %llvm"
    ]


def test_includes_nest_and_their_requirements_add_up(specs, write):
    write("include: [two.yaml, one.yaml]\npackages: {mpich: {require: [+slurm]}}", "one.yaml")
    write("packages: {mpich: {require: [~romio]}}", "two.yaml")
    assert specs("include: [one.yaml]\nspecs: [mpich]") == ["mpich +slurm ~romio"]


@pytest.mark.parametrize(
    ("setting", "fragment"),
    [
        ("develop: {mpich: {path: /src}}", "develop: mpich"),
        ("repos: [site]", "repos"),
        ("compilers: [{compiler: {spec: gcc@12, flags: {cflags: -g}}}]", "%gcc@12"),
        ("packages: {mpich: {package_attributes: {url: x}}}", "package_attributes"),
        ("packages: {mpich: {require: [{spec: +vci, when: '%gcc'}]}}", "+vci, when %gcc"),
        ("packages: {mpich: {require: netmod=ofi}}", "netmod=ofi, which contradicts"),
        ("packages: {mpich: {conflict: ['@5:']}}", "conflict: @5:"),
        ("packages: {ucx: {externals: [{spec: ucx@1.14.1}]}}", "^ucx@1.14.1: libraries come from"),
    ],
)
def test_settings_that_cannot_be_applied_are_reported(setting, fragment, write):
    path = write(f"spack:\n  specs: [mpich netmod=ucx]\n  {setting}", "spack.yaml")
    (converted,) = from_spack(str(path))
    assert [fragment in note for note in converted.notes.left_out] == [True]
