import pytest

from auditor.spec.problems import SpecError
from auditor.workflows.matrix.cells import load_matrix


@pytest.fixture
def cells(write):
    def load(text, *overrides):
        return {c.name: c for c in load_matrix(str(write(text, "m.yaml")), overrides).cells}

    return load


def test_axes_multiply_and_may_be_dotted_or_nested(cells):
    dotted = cells("matrix: {variant: [cpu-ucx, cuda11.2], mpich.version: [4.0.2, 4.1]}")
    nested = cells("matrix: {mpich: {version: [4.0.2, 4.1]}, variant: [cpu-ucx, cuda11.2]}")
    assert list(dotted) == ["cpu-ucx-4.0.2", "cpu-ucx-4.1", "cuda11.2-4.0.2", "cuda11.2-4.1"]
    assert {n: c.digest for n, c in dotted.items()} == {n: c.digest for n, c in nested.items()}
    variant = dotted["cuda11.2-4.1"].plan.variant
    assert (variant.name, variant.mpich.version, variant.gpu.backend) == (
        "cuda11.2-4.1",
        "4.1",
        "cuda",
    )


def test_include_extends_what_it_would_not_overwrite_and_adds_the_rest(cells):
    by_name = cells("""
        matrix:
          variant: [cpu-ucx, rocm5.2]
          mpich.version: [4.0.2, 4.1]
          include:
            - {scale.nodes: 1}
            - {scale.nodes: 2, mpich.version: 4.0.2}
            - {variant: cpu-ucx, scale.ranks_per_node: 8}
            - {variant: cuda11.2}
            - {variant: cuda11.2, mpich.version: 4.1}
    """)
    assert {name: cell.plan.variant.scale.model_dump() for name, cell in by_name.items()} == {
        "cpu-ucx-4.0.2": {"nodes": 2, "ranks_per_node": 8},
        "cpu-ucx-4.1": {"nodes": 1, "ranks_per_node": 8},
        "rocm5.2-4.0.2": {"nodes": 2, "ranks_per_node": None},
        "rocm5.2-4.1": {"nodes": 1, "ranks_per_node": None},
        "cuda11.2": {"nodes": None, "ranks_per_node": None},
        "cuda11.2-4.1": {"nodes": None, "ranks_per_node": None},
    }


def test_exclude_matches_in_part_and_include_comes_after_it(cells):
    by_name = cells("""
        matrix:
          include: [{variant: cuda11.2, gpu.archs: sm_70, mpich.static: true}]
          variant: cuda11.2
          gpu.archs: [sm_70, [sm_80], [sm_70, sm_80]]
          mpich.static: [true, false]
          exclude: [{gpu: {archs: [sm_70]}}, {gpu.archs: sm_80, mpich.static: true}]
    """)
    assert list(by_name) == [
        "cuda11.2-sm_80-static-false",
        "cuda11.2-sm_70+sm_80-static-true",
        "cuda11.2-sm_70+sm_80-static-false",
        "cuda11.2-sm_70-static-true",
    ]


def test_a_value_may_be_a_section_and_a_cell_may_have_its_own_resources(cells):
    by_name = cells(
        """
        timeout: 2h
        resources: {cores: 4, memory: 8 GB}
        set: {variant: cuda11.2, gpu.compress: false}
        matrix:
          gpu: [{archs: sm_70}, {archs: sm_80, compress: true}]
          include: [{gpu.archs: sm_80, name: a100, resources.cores: 16}]
    """,
        "scale.nodes=3",
    )
    settings = {
        name: (c.plan.variant.gpu.compress, c.job.resources.cores, c.job.resources.memory)
        for name, c in by_name.items()
    }
    assert settings == {"sm_70": (False, 4, 8 * 10**9), "a100": (True, 16, 8 * 10**9)}
    assert {(c.job.timeout, c.plan.variant.scale.nodes) for c in by_name.values()} == {(7200, 3)}


def test_impossible_cells_are_skipped_with_the_reason(cells):
    by_name = cells("matrix: {variant: [cpu-ucx, cuda11.2], mpich.device: [ch3]}")
    assert by_name["cpu-ucx-ch3"].plan
    skipped = by_name["cuda11.2-ch3"]
    assert (skipped.verdict, skipped.reasons) == ("skipped", ["ch3 has no GPU support"])


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        ("mpich: {device: ch3}", "own.yaml:2: mpich.device: ch3 has no GPU support"),
        ("mpich: {verison: 4.1}", "is not a known key"),
        ("mpich: {patches: gone.patch}", "gone.patch does not exist"),
        ("mpich: [", "is not valid YAML"),
    ],
)
def test_a_broken_variant_is_an_error_of_its_cell_alone(cells, write, broken, message):
    write(f"extends: cuda11.2\n{broken}", "own.yaml")
    by_name = cells("matrix: {variant: [own.yaml, cpu-ucx]}")
    assert by_name["own"].verdict == "error"
    assert message in by_name["own"].reasons[0]
    assert by_name["cpu-ucx"].plan


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("matrix:\n  variant: [cpu-ucx, cuda112]", "m.yaml:2: 'cuda112' is neither"),
        ("matrix:\n  variant: cpu-ucx\n  mpich.verison: [4.1]", "m.yaml:3: mpich.verison: is not"),
        (
            "matrix:\n  variant: cpu-ucx\n  mpich.pmi:\n  - pmi\n  - x",
            "m.yaml:5: mpich.pmi: cannot",
        ),
        ("matrix:\n  variant: cpu-ucx\n  exclude: [{varient: a}]", "Did you mean variant?"),
        ("matrix: {variant: cuda11.2, gpu.archs: [sm_70, sm80]}", "Did you mean sm_80?"),
        ("matrix: {include: [{variant: gone.yaml, name: my cell}]}", "is not a name"),
        ("matrix:\n  variant: []", "matrix.variant: has no values"),
        ("matrix:\n  variant: cpu-ucx\n  include: {a: b}", "is not a list"),
        ("matrix:\n  variant: cpu-ucx\n  include: [cuda11.2]", "sets no key"),
        ("matrix:\n  variant: cpu-ucx\n  exclude: [{variant: cpu-ucx}]", "produces no cells"),
        ("matrix:", "produces no cells"),
        ("matrix: [cpu-ucx]", "Write a section"),
        ("matrix: {mpich.version: 4.1}", "has no toolchain"),
        ("matrix: {variant: [cpu-ucx, rocm5.2], include: [{name: a}]}", "2 cells are named a"),
        ("matrix: {include: [{variant: cpu-ucx, name: ../a}]}", "is not a name"),
        ("matrix: {variant: cpu-ucx}\ntimeout: 90", "m.yaml:2: timeout: '90' is not a duration"),
        ("matrix: {variant: cpu-ucx}\nscheduler: {queue: a;b}", "is not plain"),
        ("matrix: {variant: cpu-ucx}\nresources: {memory: 16}", "write it like 16 GB"),
        ("extends: cpu-ucx", "has no `matrix`"),
        ("matrix: {" + ", ".join(f"a{n}: [1, 2]" for n in range(40)) + "}", "the limit is 1,000"),
    ],
)
def test_a_mistake_in_the_matrix_stops_it_with_the_line(cells, text, message):
    with pytest.raises(SpecError) as refusal:
        cells(text)
    assert message.lower() in str(refusal.value).lower()


def test_a_missing_variant_file_breaks_only_its_cell(cells):
    by_name = cells("matrix: {variant: [gone.yaml, cpu-ucx]}")
    assert [cell.verdict for cell in by_name.values()] == ["error", None]


def test_an_empty_section_is_a_value(cells):
    assert len(cells("set: {variant: cpu-ucx}\nmatrix: {mpich: [{}, {romio: false}]}")) == 2


def test_duplicate_names_get_digests_that_do_not_depend_on_order(cells):
    one = cells("matrix: {variant: cpu-ucx, prefix: [/a/mpich, /b/mpich, /b/mpich]}")
    other = cells("matrix: {variant: cpu-ucx, prefix: [/b/mpich, /a/mpich]}")
    assert len(one) == 2
    assert list(one) == list(reversed(other))


def test_dry_run_lists_the_chosen_cells_and_writes_nothing(mpiaudit, write, tmp_path):
    text = "matrix:\n  variant: [cpu-ucx, cuda11.2]\n  mpich.device: [ch3, 'ch4:ucx,ofi']\n"
    write(text + "  exclude: [{variant: rocm5.2}]", "m.yaml")

    def chosen(*patterns):
        only = [f"--only={pattern}" for pattern in patterns]
        outcome = mpiaudit("matrix", "m.yaml", "--dry-run", "--json=-", *only)
        assert "m.yaml:4: matrix.exclude[0]: matches no cell" in outcome.err
        return {cell["cell"]: cell["action"] for cell in outcome.json["cells"]}

    assert chosen("*ch3") == {"cpu-ucx-ch3": "build", "cuda11.2-ch3": "skip"}
    assert chosen("mpich.device=ch4:ucx,ofi").keys() == chosen("*ofi").keys()
    assert len(chosen("variant=cpu-ucx", "cuda11.2-ch3")) == len(chosen("cpu*,cuda11.2-ch3")) == 3
    assert mpiaudit("matrix", "m.yaml", "--dry-run", "--only=mpich*").code == 2
    refused = mpiaudit("matrix", "m.yaml", "--only", "cpu-ucx-ch")
    assert (refused.code, "Did you mean cpu-ucx-ch3?" in refused.err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["m.yaml"]


def test_a_matrix_with_nothing_possible_does_not_pass(mpiaudit, write):
    outcome = mpiaudit("matrix", write("matrix: {variant: cuda11.2, mpich.device: ch3}"))
    assert (outcome.code, "ch3 has no GPU support" in outcome.err) == (2, True)


def test_the_shipped_matrix_is_not_mistaken_for_a_variant(mpiaudit, write):
    assert all(cell.plan for cell in load_matrix("nightly").cells)
    assert "nightly" not in mpiaudit("variants", "list").out
    refused = mpiaudit("build", "--variant", write("matrix: {variant: cpu-ucx}"))
    assert "is a matrix, not a variant" in refused.err
