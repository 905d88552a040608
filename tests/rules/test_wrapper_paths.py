import subprocess

import pytest

from tests.support import packages
from tests.support.audits import audit, severe_rules, subjects
from tests.support.binaries import named_library

PC = """\
prefix=PREFIX
Name: m
Cflags: -I${prefix}/include
Libs: -L${prefix}/lib -lmpi
"""
SCRIPT = '#!/bin/sh\nprefix=PREFIX\nexec gcc "$@" -I$prefix/include -L$prefix/lib -lmpi -lm\n'
OPEN_MPI = "compiler=gcc\nlinker_flags=-L${libdir}\nlibs=-lmpi\n"
CMAKE = """\
# set(root "/build/in/a/comment")
get_filename_component(here "${CMAKE_CURRENT_LIST_FILE}" PATH)
get_filename_component(root "${here}/../../.." ABSOLUTE)
add_library(m::mpi SHARED IMPORTED)
set_target_properties(m::mpi PROPERTIES
  IMPORTED_LOCATION "${root}/lib/libmpi.so"
  INTERFACE_INCLUDE_DIRECTORIES "${root}/include;$<$<CONFIG:Debug>:/gone>")
"""
FILES = {
    "lib/pkgconfig/m.pc": PC,
    "lib/cmake/m/m-config.cmake": CMAKE,
    "bin/mpicc": SCRIPT,
    "share/openmpi/mpicc-wrapper-data.txt": OPEN_MPI,
}


@pytest.fixture
def root(tmp_path, write):
    named_library(tmp_path / "root/lib/libmpi.so.12")
    (tmp_path / "root/lib/libmpi.so").symlink_to("libmpi.so.12")
    write("", "root/include/mpi.h")
    return tmp_path / "root"


@pytest.fixture
def check(root, write):
    def check(path, old="", new=""):
        write(FILES[path].replace(old, new).replace("PREFIX", str(root)), f"root/{path}")
        return audit(root, prefix=str(root))

    return check


@pytest.mark.parametrize("path", FILES)
def test_the_library_must_be_there_under_its_linkers_name(path, check, root):
    assert severe_rules(check(path)) == set()
    assert severe_rules(
        check(
            path,
            "mpi.so" if "cmake" in path else "-lmpi",
            "mpifort.so" if "cmake" in path else "-lmpifort",
        )
    ) == {"wrapper-library-missing"}
    (root / "lib/libmpi.so").unlink()
    assert severe_rules(check(path)) == {"wrapper-library-missing"}


@pytest.mark.parametrize("path", list(FILES)[:3])
def test_a_directory_must_be_there_even_if_empty(path, check, root):
    assert subjects(check(path, "/include", "/include/mpi"), "wrapper-directory-missing") == [
        f"{root}/include/mpi"
    ]
    (root / "include/mpi").mkdir()
    assert severe_rules(check(path, "/include", "/include/mpi")) == set()
    assert severe_rules(audit(packages.tarball(root), prefix=str(root))) == set()


@pytest.mark.parametrize(
    ("path", "old", "variable"),
    [
        ("lib/pkgconfig/m.pc", "-L${prefix}", "${exec_prefix}"),
        ("lib/cmake/m/m-config.cmake", "${root}", "${prefix}"),
        ("share/openmpi/mpicc-wrapper-data.txt", "-L${libdir}", "${libs}"),
    ],
)
def test_a_variable_must_be_set(path, old, variable, check):
    result = check(path, old, old[:2] * old.startswith("-L") + variable)
    assert len(subjects(result, "wrapper-placeholder")) == 1


def test_an_included_cmake_file_may_set_a_variable(check):
    text = 'include(targets.cmake)\nset(M_INCLUDE_DIRS "${prefix}/include")\nadd_library'
    assert severe_rules(check("lib/cmake/m/m-config.cmake", "add_library", text)) == set()


def test_a_cmake_file_names_no_build_path(check):
    result = check("lib/cmake/m/m-config.cmake", "${here}/../../..", "/build/m")
    assert severe_rules(result) == {"wrapper-build-path"}


def test_a_moved_install_looks_for_its_library_elsewhere(check):
    assert severe_rules(check("lib/pkgconfig/m.pc", "PREFIX", "/opt/old")) == {
        "wrapper-library-missing"
    }


def test_a_wrapper_for_a_language_that_was_not_built_says_so(check):
    path = "share/openmpi/mpicc-wrapper-data.txt"
    assert (
        severe_rules(check(path, "libs=-lmpi", "libs=-lmpi_mpifh\nrequired_file=not supported"))
        == set()
    )


def test_a_distribution_has_the_link_in_another_package(check, root):
    check("bin/mpicc", "PREFIX", "/usr")
    (root / "lib/libmpi.so").unlink()
    assert subjects(audit(packages.deb(root)), "wrapper-library-missing") == []


@pytest.mark.parametrize(
    "flag", ["-fno-stack-protector", "-Wl,-z,norelro", "-U_FORTIFY_SOURCE", "-no-pie"]
)
def test_a_wrapper_turns_no_protection_off(flag, check):
    assert subjects(check("bin/mpicc", "-lm\n", f"{flag}\n"), "wrapper-flag-leak") == [flag]


def test_the_linker_agrees_about_a_missing_link(check, root, write):
    def links():
        command = [
            "sh",
            root / "bin/mpicc",
            write("int main() {}", "a.c"),
            "-o",
            root.with_name("a"),
        ]
        return subprocess.run(command, capture_output=True).returncode == 0

    named_library(root / "lib/libmpisite.so.1")
    assert (check("bin/mpicc", "-lmpi", "-lmpisite").verdict, links()) == ("fail", False)
    (root / "lib/libmpisite.so").symlink_to("libmpisite.so.1")
    assert (check("bin/mpicc", "-lmpi", "-lmpisite").verdict, links()) == ("pass", True)


@pytest.mark.parametrize(
    ("text", "is_faulty"),
    [
        ("if(WIN32)\n%s\nendif()", False),
        ("if(NOT TARGET m::a)\n%s\nendif()", True),
        ("if(NOT TARGET m::a)\nelse()\n%s\nendif()", False),
        ('include("${here}/gone.cmake") # %s', True),
        ('include("${here}/gone.cmake" OPTIONAL) # %s', False),
    ],
)
def test_only_cmake_commands_that_always_run_count(text, is_faulty, check):
    command = 'set_property(TARGET m::a PROPERTY IMPORTED_LOCATION "${root}/lib/libmpi.a")'
    result = check("lib/cmake/m/m-config.cmake", "add_library", f"{text % command}\nadd_library")
    assert result.verdict == ("fail" if is_faulty else "pass")
