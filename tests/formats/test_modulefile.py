"""Module files are read without running them. Lmod, which runs them, is the oracle."""

import os
import re

import pytest

from auditor.inventory.survey.modules import Modules
from tests.support.binaries import run

LMOD = "/usr/share/lmod/lmod/libexec/lmod"
DEPENDENCIES = {
    "gcc/12.lua": 'prepend_path("LD_LIBRARY_PATH", "/sw/gcc/lib64")\nsetenv("GCC", "/sw/gcc")',
    "ucx/1.9": "#%Module\nprepend-path LD_LIBRARY_PATH /sw/ucx/1.9/lib",
    "ucx/1.14": "#%Module\nmodule load gcc/12\nprepend-path LD_LIBRARY_PATH /sw/ucx/1.14/lib",
    "pmix/3": "#%Module\nappend-path LD_LIBRARY_PATH /sw/pmix/3/lib",
    "pmix/4": "#%Module\nappend-path LD_LIBRARY_PATH /sw/pmix/4/lib",
    "pmix/.version": '#%Module\nset ModulesVersion "3"',
}
MODULES = {
    "easybuild.lua": """help([==[ Use load("other") ]==])
        local root = "/sw/mpi/4"
        if not ( isloaded("ucx/1.14") ) then
            load("ucx/1.14")
        end
        -- prepend_path("LD_LIBRARY_PATH", "/commented/out")
        prepend_path("LD_LIBRARY_PATH", pathJoin(root, "lib"))""",
    "site.lua": """local base = pathJoin('/sw', myModuleName(), myModuleVersion())
        --[[ load("commented")
        ]]
        depends_on("gcc/12", "pmix")
        try_load("absent")
        append_path("LD_LIBRARY_PATH", base .. "/lib:" .. os.getenv("GCC") .. "/extra")
        prepend_path{"LD_LIBRARY_PATH", "/a/lib:/b/lib"}""",
    "easybuild": """#%Module
proc ModulesHelp { } {
    puts stderr {
module load other
    }
}
set root /sw/mpi/4
if { ![ is-loaded ucx/1.14 ] } {
    module load ucx/1.14
}
prepend-path\tLD_LIBRARY_PATH\t\t$root/lib
""",
    "site": """#%Module1.0
set version [file tail [module-info name]]
set home "/sw/mpi/${version}"
# module load commented
if { ![is-loaded ucx] } { module load ucx }
prepend-path LD_LIBRARY_PATH [file join $home lib]
append-path LD_LIBRARY_PATH \\
    ${home}/lib/plugins
prepend-path --delim ":" LD_LIBRARY_PATH "/quoted/lib"
""",
}


@pytest.fixture
def modules(write, tmp_path):
    for name, text in DEPENDENCIES.items():
        write(f"{text}\n", f"modules/{name}")
    return tmp_path / "modules"


@pytest.mark.parametrize("name", MODULES)
def test_the_library_path_is_lmods(name, modules, write, tmp_path):
    file = write(MODULES[name], f"modules/mpi/{name}")
    variables = {"MODULEPATH": str(modules), "HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    script = run(LMOD, "bash", "load", f"mpi/{name.removesuffix('.lua')}", env=variables)
    expected = re.findall(r"(?m)^LD_LIBRARY_PATH=(.*);", script)[0].strip('"').split(":")
    environment = Modules([modules]).load(file)
    assert (environment.library_path, environment.problems) == (expected, {})


@pytest.mark.parametrize("name", MODULES)
def test_a_file_from_windows_gives_the_same(name, modules, write):
    plain = write(MODULES[name], f"modules/mpi/{name}")
    expected = Modules([modules]).load(plain).library_path
    write(b"\xef\xbb\xbf" + MODULES[name].replace("\n", "\r\n").encode(), f"modules/mpi/{name}")
    assert Modules([modules]).load(plain).library_path == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("1.lua", 'prepend_path("LD_LIBRARY_PATH", capture("hostname") .. "/lib")'),
        ("1.lua", 'load(os.getenv("SITE_COMPILER"))'),
        ("1.lua", 'a = "xx"\n' + "a = a .. a\n" * 60 + 'prepend_path("LD_LIBRARY_PATH", a)'),
        ("1.lua", 'prepend_path("LD_LIBRARY_PATH", ' + "pathJoin(" * 5000),
        ("1", "#%Module\nprepend-path LD_LIBRARY_PATH [exec hostname]/lib"),
        ("1", "#%Module\nprepend-path LD_LIBRARY_PATH $env(SITE)/lib"),
    ],
    ids=range(6),
)
def test_what_only_running_would_show_is_reported(name, text, modules, write):
    file = write(text, f"modules/mpi/{name}")
    environment = Modules([modules]).load(file)
    assert (environment.library_path, list(environment.problems)) == ([], ["module mpi/1"])


def test_a_hierarchy_loads_the_compiler_and_takes_its_own_dependencies(write, tmp_path):
    def module(name, text=""):
        path = f'prepend_path("LD_LIBRARY_PATH", "/sw/{name}/lib")'
        return write(f"{text}\n{path}", f"modules/{name}.lua")

    for version in "12", "13":
        use = f'prepend_path("MODULEPATH", "/m/Compiler/%s/{version}")'
        module(f"Core/GCCcore/{version}", use % "GCCcore")
        module(f"Core/GCC/{version}", f'load("GCCcore/{version}")' + use % "GCC")
        module(f"Compiler/GCCcore/{version}/UCX/1")
    file = module("Compiler/GCC/12/MPICH/4", 'load("UCX/1")')
    names = [
        "Compiler/GCC/12/MPICH/4",
        "Compiler/GCCcore/12/UCX/1",
        "Core/GCC/12",
        "Core/GCCcore/12",
    ]
    assert Modules([tmp_path]).load(file).library_path == [f"/sw/{name}/lib" for name in names]
