import json
import os
import shutil

import pytest

import auditor
from tests.support import packages
from tests.support.audits import findings, severe_rules, status, subjects
from tests.support.binaries import (
    CALLER,
    cuda_code,
    library,
    mpich_record,
    named_library,
    program,
    run,
)
from tests.support.targets import SYSTEM, image_archive, system_root, tar_of, with_facts

PREFIX = "/opt/mpich"
MPI = mpich_record(f"--prefix={PREFIX}")
NEEDED = "needed-unresolved"


@pytest.fixture
def node(tmp_path):
    return system_root(tmp_path / "node")


@pytest.fixture
def libmpi(tmp_path):
    def make(*flags, source=CALLER, **options):
        path = tmp_path / "install/lib/libmpi.so.12"
        return named_library(path, *flags, source=MPI + source, **options).parents[1]

    return make


@pytest.fixture
def save(mpiaudit, tmp_path):
    def save(root, *options, name="nodes", **facts):
        path = tmp_path / f"{name}.json"
        assert mpiaudit("target", root, *options, "--json", path).code == 0
        return with_facts(path, **facts)

    return save


@pytest.fixture(params=["root", "saved", "tarball", "oci", "docker"])
def as_target(request, save, tmp_path):
    def convert(root):
        if request.param in ("root", "saved"):
            return root if request.param == "root" else save(root)
        if request.param == "tarball":
            (tmp_path / "root.tar").write_bytes(tar_of({".": root}))
            return tmp_path / "root.tar"
        return image_archive(tmp_path / "image.tar", {".": root}, style=request.param)

    return convert


def errors(result):
    return [(f.rule, f.subject) for f in result.findings if f.severity == "error"]


def test_a_library_a_version_and_a_symbol_must_be_on_the_target(node, libmpi, as_target, write):
    def libf(versions, *flags, **options):
        script = f"-Wl,--version-script,{write(versions, 'map')}"
        return named_library(node / SYSTEM / "libf.so.1", script, *flags, **options)

    def check():
        return auditor.audit(install, targets=as_target(node))

    install = libmpi(libf("V2 { f; };"))
    assert status(auditor.audit(install), NEEDED) == "passed"
    result = check()
    assert (result.verdict, status(result, "symbol-undefined")) == ("pass", "passed")
    libf("V1 { f; };")
    assert errors(check()) == [("symbol-undefined", "f@V2")]
    libf("V2 { h; };", source="int h;")
    assert errors(check()) == [("symbol-undefined", "f@V2")]
    deeper = named_library(node / SYSTEM / "libdeep.so.1")
    libf("V2 { f; };", "-Wl,--no-as-needed", deeper)
    deeper.unlink()
    (found,) = findings(check(), NEEDED)
    assert (found.path, found.subject) == ("lib/libmpi.so.12", "libdeep.so.1")
    assert found.evidence == f"through /{SYSTEM}/libf.so.1"
    (node / SYSTEM / "libf.so.1").unlink()
    assert errors(check()) == [(NEEDED, "libf.so.1")]


def test_links_are_followed_inside_the_target(node, libmpi, as_target, tmp_path):
    install = libmpi(on_host := named_library(tmp_path / "host/libf.so.1"))
    (link := node / SYSTEM / "libf.so.1").symlink_to(on_host)
    assert auditor.audit(install, targets=as_target(node)).verdict != "pass"
    link.unlink()
    named_library(node / "srv/f/libf.so.1")
    link.symlink_to("/../../srv/f/libf.so.1")
    assert auditor.audit(install, targets=as_target(node)).verdict == "pass"


def test_ld_so_conf_counts_until_there_is_a_cache(node, libmpi, write, save):
    install = libmpi(needed := named_library(node / "sw/lib/libf.so.1"))
    assert subjects(auditor.audit(install, targets=node), NEEDED) == ["libf.so.1"]
    write(
        "# A site's\n/sw/lib/  # libraries\ninclude /etc/ld.so.conf\n",
        "node/etc/ld.so.conf.d/a.conf",
    )
    assert auditor.audit(install, targets=node).verdict == "pass"
    write("/sw/lib\n", "node/etc/ld.so.conf.d/a.conf")
    ldconfig = ("unshare", "-r", "/sbin/ldconfig", "-r", node)
    needed.rename(aside := node / "aside")
    run(*ldconfig)
    aside.rename(needed)
    (found,) = findings(auditor.audit(install, targets=node), NEEDED)
    assert "Run ldconfig" in found.remedy
    run(*ldconfig)
    assert auditor.audit(install, targets=[node, save(node)]).verdict == "pass"


def test_an_older_install_on_the_target_does_not_fill_a_gap(node, libmpi):
    install = libmpi(named_library(node / "opt/mpich/lib/libf.so.1"), f"-Wl,-rpath,{PREFIX}/lib")
    assert auditor.audit(install, targets=node).verdict == "incomplete"


def test_the_targets_copy_does_not_hide_an_unreachable_library(node, libmpi):
    install = libmpi(on_node := named_library(node / SYSTEM / "libf.so.1"))
    shutil.copy(on_node, install / "lib")
    (found,) = findings(auditor.audit(install, targets=node), NEEDED)
    assert f"silently uses /{SYSTEM}/libf.so.1" in found.message


def test_a_directory_that_was_not_saved_is_unknown(node, libmpi, save):
    install = libmpi(named_library(node / "sw/f/lib/libf.so.1"), "-Wl,-rpath,/sw/f/lib")
    assert auditor.audit(install, targets=node).verdict == "pass"
    result = auditor.audit(install, targets=save(node))
    assert (result.verdict, errors(result)) == ("incomplete", [])
    assert auditor.audit(install, targets=save(node, "--directory=/sw/f/lib")).verdict == "pass"
    shutil.rmtree(node / "sw")
    assert auditor.audit(install, targets=save(node)).verdict == "fail"


def test_a_conda_package_gets_libraries_from_its_dependencies(node, libmpi, tmp_path):
    install = libmpi(named_library(tmp_path / "libf.so.1"), "-Wl,-rpath,$ORIGIN")
    verdicts = [
        auditor.audit(packages.conda(install, depends=d), targets=node).verdict
        for d in (["f >=1"], ["__glibc"])
    ]
    assert verdicts == ["incomplete", "fail"]


def test_layers_hide_and_replace_files(node, libmpi, tmp_path):
    install = libmpi(needed := named_library(tmp_path / "libf.so.1"))
    base, added = {".": node}, {"sw/lib/libf.so.1": needed}

    def verdict(*layers, environment=("LD_LIBRARY_PATH=/sw/lib",)):
        image = image_archive(tmp_path / "image.tar", base, *layers, environment=environment)
        return auditor.audit(install, targets=image).verdict

    assert verdict(added) == verdict(added, {"sw/.wh..wh..opq": b"", **added}) == "pass"
    assert verdict(added, environment=()) == "fail"
    for name in ("sw/lib/.wh.libf.so.1", ".wh.sw", "sw/.wh..wh..opq", "sw/lib"):
        assert verdict(added, {name: b""}) == "fail", name


def test_an_old_glibc_and_libstdcxx_are_named_once(tmp_path, libmpi, write):
    def runtime(directory, name, version):
        script = write(f"{version} {{ *; }};", "map")
        source = f"int {name[3:].partition('+')[0].partition('.')[0]}_f(void) {{ return 0; }}"
        return named_library(
            directory / name, "-nostdlib", f"-Wl,--version-script,{script}", source=source
        )

    def runtimes(directory, glibc, cxx):
        return [runtime(directory, "libc.so.6", glibc), runtime(directory, "libstdc++.so.6", cxx)]

    source = "int c_f(void), stdc_f(void); int g(void) { return c_f() + stdc_f(); }"
    install = libmpi(
        "-nostdlib",
        *runtimes(tmp_path / "new/lib64", "GLIBC_2.34", "GLIBCXX_3.4.29"),
        source=source,
    )
    runtimes(tmp_path / "old/lib64", "GLIBC_2.28", "GLIBCXX_3.4.25")
    assert errors(auditor.audit(install, targets=tmp_path / "new")) == []
    result = auditor.audit(install, targets=[tmp_path / "new", tmp_path / "old"])
    assert errors(result) == [
        ("glibc-too-new", "GLIBC_2.34"),
        ("runtime-too-new", "GLIBCXX_3.4.29"),
    ]
    first = result.findings[0]
    assert (first.message, first.targets) == ("Needs glibc 2.34, but old has 2.28.", ["old"])


def test_a_fleet_fails_on_each_target_that_lacks_something(node, libmpi, save, tmp_path):
    without = [save(node, name=name) for name in ("a", "b")]
    install = libmpi(named_library(node / SYSTEM / "libf.so.1"))
    (found,) = findings(auditor.audit(install, targets=[node, *without]), NEEDED)
    assert found.targets == ["a", "b"]


def test_a_variant_names_targets_from_its_own_directory(node, libmpi, write, mpiaudit, tmp_path):
    install = libmpi(named_library(tmp_path / "libf.so.1"))
    outcome = mpiaudit(
        "audit", install, "--variant", write("targets: ../node\n", "site/v.yaml"), "--json=-"
    )
    assert (outcome.code, [target["name"] for target in outcome.json["targets"]]) == (1, ["node"])


def test_the_targets_hardware_is_asked_for(node, libmpi, save):
    def rules(*flags, settings=(), **facts):
        install = libmpi(*flags, source="", sections=cuda_code(80))
        variant = auditor.load_variant(None, settings) if settings else None
        return [
            rule for rule, _ in errors(auditor.audit(install, variant, targets=save(node, **facts)))
        ]

    assert rules(gpus=[{"name": "A100", "arch": "sm_80"}]) == []
    assert rules(gpus=[{"name": "H100", "arch": "sm_90"}]) == ["gpu-arch-missing"]
    assert rules(gpus=[{"name": "MI300", "arch": "gfx942"}]) == ["gpu-code-missing"]
    tuned = ("-g", "-O2", "-march=haswell", "-xc", "/dev/null")
    assert rules(*tuned, "-mneeded", "-Wl,-z,x86-64-v3", cpu="zen2") == []
    assert rules(*tuned, "-mneeded", "-Wl,-z,x86-64-v3", cpu="ivybridge") == ["host-specific-isa"]
    assert rules(page_size=65536) == ["alignment-too-small"]
    assert rules("-Wl,-z,max-page-size=65536", page_size=65536) == []
    assert rules(machine="aarch64") == ["wrong-machine"]


@pytest.mark.parametrize(("driver", "expected"), [("470.57", ["libcudart.so.12"]), ("535.1", [])])
def test_the_driver_must_be_new_enough(driver, expected, node, libmpi, save):
    install = libmpi(named_library(node / SYSTEM / "libcudart.so.12"))
    result = auditor.audit(install, targets=save(node, nvidia_driver=driver))
    assert subjects(result, "gpu-driver-too-old") == expected


def test_a_gpus_plugin_matters_only_with_that_gpu(node, save, tmp_path):
    driver = named_library(tmp_path / "libcuda.so.1")
    named_library(tmp_path / "ucx/lib/libuct.so.0", source="int uct_init;")
    named_library(tmp_path / "ucx/lib/ucx/libuct_cuda.so.0", driver, source=CALLER)
    gpus = ([], [{"name": "A100", "arch": "sm_80"}])
    results = (
        auditor.audit(tmp_path / "ucx", targets=save(node, cpu="x86_64", gpus=g)) for g in gpus
    )
    assert [findings(r, "plugin-unloadable")[0].severity for r in results] == ["note", "error"]


def test_wrappers_need_their_compiler_and_libraries(node, libmpi, write, as_target):
    install = libmpi(source="")
    (install / "lib/libmpi.so").symlink_to("libmpi.so.12")
    write(f'#!/bin/sh\nexec gcc-9 "$@" -L{PREFIX}/lib -lmpi -lf -lm\n', "install/bin/mpicc")
    assert severe_rules(auditor.audit(install)) == set()
    missing = [("compiler-missing", "gcc-9"), ("wrapper-library-missing", "-lf")]
    assert errors(auditor.audit(install, targets=as_target(node))) == missing
    write("", "node/usr/bin/gcc-9")
    library(node / SYSTEM / "libf.so")
    assert errors(auditor.audit(install, targets=as_target(node))) == []


def test_a_programs_own_loader_must_exist(node, tmp_path):
    app = program(tmp_path / "i/bin/app", "-Wl,-I/sw/glibc/ld.so", calls="getpid")
    assert subjects(auditor.audit(app.parents[1], targets=node), NEEDED) == ["/sw/glibc/ld.so"]
    library(node / "sw/glibc/ld.so")
    assert subjects(auditor.audit(app.parents[1], targets=node), NEEDED) == []


def test_this_host_is_described_with_its_gpus_and_modules(mpiaudit, write, monkeypatch, tmp_path):
    write("#!/bin/sh\necho 'NVIDIA H100 80GB HBM3, 9.0, 550.54.15'\n", "bin/nvidia-smi").chmod(
        0o755
    )
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "module"))
    needed = named_library(tmp_path / "module/libf.so.1")
    outcome = mpiaudit(
        "audit",
        named_library(tmp_path / "i/lib/libg.so", needed, source=CALLER),
        "--target=/",
        "--json=-",
    )
    (facts,) = outcome.json["targets"]
    assert (outcome.code, facts["nvidia_driver"]) == (0, "550.54.15")
    assert facts["gpus"] == [{"name": "NVIDIA H100 80GB HBM3", "arch": "sm_90"}]
    assert f"glibc {facts['glibc']}" == os.confstr("CS_GNU_LIBC_VERSION")
    assert facts["page_size"] == os.sysconf("SC_PAGE_SIZE")


def test_every_report_lists_what_nodes_must_provide(libmpi, tmp_path, mpiaudit):
    install = libmpi(named_library(tmp_path / "libsite.so.3"))
    library(
        install / "lib/ucx/libuct_ib.so", named_library(tmp_path / "libverbs.so.1"), source=CALLER
    )
    result = auditor.audit(install)
    needs = [(each.name, each.is_optional) for each in result.requirements.libraries]
    assert needs == [("libsite.so.3", False), ("libverbs.so.1", True)]
    for kind in ("html", "markdown", "junit", "sarif"):
        assert "libsite.so.3" in auditor.render(result, kind), kind
    assert "libsite.so.3" in mpiaudit("audit", install).out


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "has no C library"),
        (b"{}", "is not a root directory, an image archive"),
        (b"\x1f\x8bcut", "cannot read the target"),
    ],
)
def test_a_bad_target_is_refused(content, reason, libmpi, mpiaudit, tmp_path):
    path = tmp_path / "target"
    path.mkdir() if content is None else path.write_bytes(content)
    outcome = mpiaudit("audit", libmpi(source=""), "--target", path)
    assert (outcome.code, reason in outcome.err) == (2, True)


def test_damaged_symbols_are_refused(node, libmpi, save, mpiaudit):
    install, saved = libmpi(named_library(node / SYSTEM / "libf.so.1")), save(node)
    document = json.loads(saved.read_text())
    for each in document["libraries"]:
        each["symbols"] = each["symbols"][:8]
    saved.write_text(json.dumps(document))
    outcome = mpiaudit("audit", install, "--target", saved)
    assert (outcome.code, "are damaged" in outcome.err) == (2, True)


def test_a_report_does_not_replace_the_target(node, libmpi, save, mpiaudit):
    saved = save(node)
    assert mpiaudit("audit", libmpi(source=""), "--target", saved, "--json", saved).code == 2


@pytest.mark.parametrize("command", ["/opt/site/bin/gcc", "cc -L/opt/site/lib -lf"])
def test_a_saved_target_passes_no_wrapper_that_its_root_fails(command, node, libmpi, save, write):
    install = libmpi(source="")
    write(f'#!/bin/sh\nexec {command} "$@" -lstdc++fs\n', "install/bin/mpicc")
    for path in ("usr/bin/cc", "opt/site/README"):
        write("", f"node/{path}")
    assert len(errors(auditor.audit(install, targets=node))) == 1
    assert auditor.audit(install, targets=save(node)).verdict == "incomplete"
