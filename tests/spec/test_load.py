import pytest

from auditor.core import resources
from auditor.core.units import dotted_key
from auditor.spec import shipped
from auditor.spec.load import load_variant
from auditor.spec.problems import SpecError
from auditor.spec.toolchain import load_toolchain

CONTRACT_EXAMPLE = """\
extends: cuda11.2          # optional
name: cuda-a100
mpich: {version: "4.0.2", device: "ch4:ucx", max_vcis: 1, yaksa_depth: 2, static: false}
gpu: {backend: cuda, archs: [sm_80], compress: true}
scale: {nodes: 768, ranks_per_node: 96}
policy: {max_file_size: 200 MB, glibc: "2.28"}
"""


def problems(reference, *overrides):
    with pytest.raises(SpecError) as raised:
        load_variant(reference, overrides, for_build=True)
    return raised.value.problems


def test_a_child_replaces_lists_and_keeps_the_rest(write):
    variant = load_variant(write(CONTRACT_EXAMPLE))
    assert (variant.name, variant.toolchain, variant.description) == ("cuda-a100", "cuda11.2", "")
    assert variant.gpu.archs == ["sm_80"]
    assert variant.policy.max_file_size == 200_000_000


@pytest.mark.parametrize("name", shipped.names(resources.VARIANTS))
def test_a_shown_variant_loads_as_itself(name, write):
    variant = load_variant(name)
    assert load_variant(write(variant.as_yaml())).model_dump() == variant.model_dump()


def test_scalars_stay_as_typed(write):
    variant = load_variant(write("name: no\nmpich: {version: 4.10}\npolicy: {glibc: 2.30}"))
    assert (variant.name, variant.mpich.version, variant.policy.glibc) == ("no", "4.10", "2.30")
    assert load_variant(None, ["mpich.version=4.10"]).mpich.version == "4.10"
    assert "version: '4.10'" in variant.as_yaml()


def test_every_mistake_is_reported_at_once(write):
    path = write(
        "extends: cuda11.2\n"
        "mpich:\n"
        "  yaksa_dept: 2\n"
        "  static: perhaps\n"
        "  device: ch4:uxc\n"
        "  romio: true\n"
        "  romio: false\n"
        "gpu:\n"
        "  archs: [sm_90]\n"
        "max_vcis: 4\n"
        "policy: {max_file_size: huge}\n"
    )
    reported = problems(path)
    assert {problem.place.source for problem in reported} == {str(path)}
    assert [(problem.place.line, dotted_key(problem.key)) for problem in reported] == [
        (3, "mpich.yaksa_dept"),
        (4, "mpich.static"),
        (5, "mpich.device"),
        (7, "mpich.romio"),
        (9, "gpu.archs"),
        (10, "max_vcis"),
        (11, "policy.max_file_size"),
    ]
    advice = [
        "yaksa_depth",
        "true or false",
        "mean ch4:ucx?",
        "Keep one",
        "11.8",
        "mpich.max_vcis",
        "200 MB",
    ]
    for problem, fragment in zip(reported, advice, strict=True):
        assert fragment in problem.suggestion


def test_a_misspelled_key_is_reported_only_once(write):
    (problem,) = problems(write("extends: cpu-ucx\ngpu: {backnd: cuda, archs: [sm_80]}"))
    assert problem.suggestion == "Did you mean gpu.backend?"


def test_a_mistake_is_reported_in_the_file_that_contains_it(write):
    parent = write("extends: cpu-ucx\nmpich:\n  max_vcis: 65\n", "site/base.yaml")
    (problem,) = problems(write("extends: base.yaml\n", "site/child.yaml"))
    assert str(problem.place) == f"{parent}:3"


@pytest.mark.parametrize(
    ("assignment", "fragment"),
    [
        ("mpich.verison=4.1.1", "Did you mean mpich.version?"),
        ("mpich.version", "is not KEY=VALUE"),
        ("mpich.version=", "is not a version"),
        ("gpu.archs=[sm_80", "not valid YAML"),
        ("mpich=4.1.1", "a section"),
        ("name=../up", "is not a name"),
        ("prefix=/opt/my mpich", "absolute path"),
        ("prefix=/opt/../etc", "absolute path"),
        ("extends=cuda11.2", "only be set in a file"),
        ("toolchain=cuda11", "Did you mean cuda11."),
        ("mpich.source=https://example.org/m.tgz", "needs a checksum"),
        ("mpich.patches=[absent.patch]", "does not exist"),
        ("mpich.patches=/usr", "is not a file"),
        ("mpich.ldflags=[-Wl,-z,now]", "Quote the whole flag"),
        ("mpich.yaksa_dept=null", "Did you mean mpich.yaksa_depth?"),
        ("toolchain=~nobody-at-all", "neither a shipped name nor a file"),
        (f"mpich.source={{url: 'http://h/é.tgz', sha256: {'a' * 64}}}", "Percent-encode"),
        ("mpich.cflags=-DX='a", "No closing quotation"),
    ],
)
def test_a_bad_override_is_named(assignment, fragment):
    (problem,) = problems("cpu-ucx", assignment)
    assert str(problem).startswith(f"--set {assignment}: ")
    assert fragment in str(problem)


def test_overrides_apply_in_order_and_null_restores_the_default():
    overrides = ["gpu.archs=sm_70", "gpu={archs: [sm_86]}", "mpich.yaksa_depth=null"]
    variant = load_variant("cuda11.2", overrides)
    assert (variant.gpu.archs, variant.gpu.compress) == (["sm_86"], True)
    assert variant.mpich.yaksa_depth is None


def test_changing_the_backend_drops_the_inherited_architectures():
    assert load_variant("cuda11.2", ["gpu.backend=none"]).gpu.archs == []


@pytest.mark.parametrize(
    ("overrides", "device"),
    [
        (["mpich.netmod=ofi"], "ch4:ofi"),
        (["mpich.netmod=ofi", "mpich.device=ch4:ucx"], "ch4:ucx"),
        (["mpich.device=ch3"], "ch3:nemesis:tcp"),
        (["mpich={device: ch3, netmod: sock}"], "ch3:sock"),
    ],
)
def test_the_later_of_device_and_netmod_wins(overrides, device):
    assert load_variant("cpu-ucx", overrides).mpich.full_device == device


def test_paths_start_from_the_file_that_names_them(write, tmp_path):
    write("extends: cpu-ucx\nmpich: {source: src, patches: [fix.patch]}", "site/base.yaml")
    mpich = load_variant(write("extends: site/base.yaml")).mpich
    assert mpich.source.path == str(tmp_path / "site/src")
    assert mpich.patches == [str(tmp_path / "site/fix.patch")]


def test_a_variant_without_a_toolchain_requires_only_the_keys_it_sets(write):
    policy_only = load_variant(write("policy: {max_file_size: 1 MB}"))
    assert policy_only.asked_backend is None
    assert "gpu" not in policy_only.as_data()
    assert load_variant(write("gpu: {archs: [gfx90a]}")).asked_backend == "rocm"
    assert load_variant("cpu-ucx").asked_backend == "none"


@pytest.mark.parametrize(
    "saved",
    [
        CONTRACT_EXAMPLE.encode("utf-8-sig"),
        CONTRACT_EXAMPLE.encode("utf-16"),
        CONTRACT_EXAMPLE.replace("\n", "\r\n"),
        f"---\n{CONTRACT_EXAMPLE}ucx:\n#  version: 1.14.1\n",
        CONTRACT_EXAMPLE.replace("[sm_80]", "sm_80").replace("true", "Yes"),
        CONTRACT_EXAMPLE.replace("{nodes: 768,", "{<<: {nodes: 768, ranks_per_node: 1},"),
    ],
)
def test_encodings_and_yaml_styles_load_the_same(saved, write):
    assert load_variant(write(saved)) == load_variant(write(CONTRACT_EXAMPLE))


@pytest.mark.parametrize(
    ("content", "fragment"),
    [
        ("", "is empty"),
        ("- a\n", "key: value"),
        ("mpich:\n\tstatic: true\n", "not tabs"),
        ("name:\N{NO-BREAK SPACE}a\nprefix: /a\n", "no-break space"),
        ("```yaml\nname: a\n```\n", "Markdown fence"),
        (b"description: caf\xe9\n", "Save it as UTF-8"),
        ("description: é\x1b\n", "'\\x1b', which YAML does not allow\n    Remove character 15."),
        ("extends: variant.yaml\n", "forms a cycle"),
        ("extends: cpu-uxc\n", "Did you mean cpu-ucx?"),
        ("mpich: &a {source: *a}\n", "aliases"),
        ("mpich: &a {<<: *a}\n", "aliases"),
        ("mpich: {device: 'ch4:ucx', netmod: ofi}\n", "contradicts"),
    ],
)
def test_a_bad_file_names_the_cause(content, fragment, write):
    assert fragment in str(problems(write(content))[0])


def test_a_toolchain_adds_to_the_packages_that_it_extends(write):
    toolchain = load_toolchain(str(write("extends: cpu\npackages: [gdb]\n", "site.yaml")))
    assert toolchain.name == "site"
    assert toolchain.packages == [*load_toolchain("cpu").packages, "gdb"]


@pytest.mark.parametrize("order", [list, reversed])
def test_one_override_does_not_drop_another(order, write):
    overrides = ["toolchain=rocm5.2", "gpu.archs=gfx908", "gpu.backend=rocm"]
    gpu = load_variant("cuda11.2", order(overrides)).gpu
    assert (gpu.archs, gpu.compress) == (["gfx908"], False)


def test_a_checksum_keeps_the_source_and_a_new_source_drops_the_checksum(write):
    pinned = write(f"mpich: {{source: {{path: /a.tgz, sha256: {'a' * 64}}}}}")
    assert load_variant(pinned, [f"mpich.source.sha256={'b' * 64}"]).mpich.source.path == "/a.tgz"
    assert load_variant(pinned, ["mpich.source=/b.tgz"]).mpich.source.sha256 is None
