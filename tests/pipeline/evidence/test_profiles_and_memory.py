import pytest

from tests.support.results import PROFILE

HEADER = "Function      Count (min) Count (max) Time (min) Time (max) Time (avg) Time %\n"
MEMORY = "nodes,gb_per_node\n10,3.5\n20,5\n40,8\n"


@pytest.mark.parametrize("header", ["", HEADER, "Elapsed 1 2\n" + HEADER])
def test_a_profile_is_put_into_words(evidence, header):
    outcome = evidence(header + PROFILE)
    (table,) = outcome.results
    assert [row["function"] for row in table["rows"][:2]] == [None, "MPI_Barrier"]
    assert "shares of all ranks' summed time" in table["explanation"][0]
    assert "time outside MPI: 50%" in table["explanation"][1]
    assert (outcome.code, outcome.findings) == (0, [("load-imbalance", "MPI_Barrier")])


def test_two_profiles_are_two_tables(evidence):
    assert [len(table["rows"]) for table in evidence(PROFILE * 2).results] == [4, 4]


def test_a_cut_profile_fails(evidence):
    assert ("benchmark-incomplete", "mpi-report") in evidence(PROFILE[:-25]).findings


def test_a_profile_whose_unnamed_row_is_among_the_others(evidence):
    outcome = evidence(
        "MPI_Barrier        5        5  0.020000  900.000000 800.000000 40.000000 \n"
        "MPI_Comm_dup       1        1  0.050000  880.000000 780.000000 39.000000 \n"
        "MPI_Allreduce    700      700 390.000000 410.000000 400.000000 20.000000 \n"
        "              120000  3400000  9.000000 1500.000000  15.500000  0.775000 \n"
        "MPI_Gather         9        9  0.000050  300.000000   4.500000  0.225000 \n"
    )
    (table,) = outcome.results
    assert [row["time_percent"] for row in table["rows"]] == [40, 39, 20, 0.775, 0.225]
    assert (table["rows"][3]["function"], table["rows"][3]["count_max"]) == (None, 3_400_000)
    assert "time outside MPI: 0.775%" in table["explanation"][1]
    assert [subject for _, subject in outcome.findings] == ["MPI_Barrier", "MPI_Comm_dup"]


@pytest.mark.parametrize(
    "text",
    [
        MEMORY,
        "nodes,bytes\n10,3.5E+09\n20,5000000000\n40,8e9\n",
        '\ufeff"Nodes","Memory (GB)"\r\n10,3.5\r\n\r\n20,"5.0"\r\n40,8\r\n,\r\n',
        "Hello world\nnodes;GB per node\n10;3,5\n20;5\n40;8,0\n",
        "memory\tnodes\n8 GB\t40\n3500MB\t10\n5 GB\t20\n",
        "| Nodes | Ranks | GB |\n|--|--|--|\n| 10 | 960 | 3.5 |\n| 20 | 1920 | 5 |\n|40|3840|8|\n",
        "nodes   memory (GB)\n10   3.5\n20   5\n40   8\n",
    ],
)
def test_memory_is_fitted_and_projected(evidence, text):
    (table,) = evidence(text, "--nodes=100").results
    assert table["fit"] == {
        "base_bytes": 2_000_000_000,
        "bytes_per_node": 150_000_000,
        "largest_error": 0,
        "nodes": 100,
        "projected_bytes": 17_000_000_000,
    }


def test_growth_is_checked_at_the_target_scale(evidence):
    slow = "nodes,mb\n10,350\n20,500\n40,800\n"
    assert evidence(slow).checks["memory-growth"] == "passed"
    assert evidence(slow, "--set=scale.nodes=768").findings == [("memory-growth", "mb")]
    assert evidence(MEMORY, "--set=policy.limits={memory-growth: 7 GB}").findings == []


def test_a_curve_is_not_called_a_line(evidence):
    (table,) = evidence("nodes,gb\n1,1\n2,1\n3,1\n4,20\n").results
    assert "do not lie on a line" in table["explanation"][-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes,memory\n1,3\n2,4\n", "run.txt:2: '3' has no unit"),
        ("nodes,gb\n1,3\n", "two node counts"),
        ("nodes,gb\n1,3\n2,4,5\n", "run.txt:3: has 3 cells"),
        ("nodes;mb\n1;1,234\n2;4\n", "thousands or decimals"),
        ("nodes,gb\n1,3\n2,n/a\n3,5\n", "run.txt:3: 'n/a' is not a size"),
        ("nodes;gb\n1;3\n1.024;4\n", "not a node count"),
    ],
)
def test_an_unclear_table_is_refused(evidence, text, message):
    outcome = evidence(text)
    assert (outcome.code, message in outcome.err) == (2, True)


def test_scattered_figures_are_fitted_by_least_squares(evidence):
    # 10 GB and 0.05 GB a node, with errors that cancel: +0.1, -0.1, -0.1, +0.1.
    outcome = evidence("nodes,gb_per_socket\n100,15.10\n200,19.90\n300,24.90\n400,30.10\n")
    (table,) = outcome.results
    fit = table["fit"]
    assert (fit["base_bytes"], fit["bytes_per_node"]) == (10_000_000_000, 50_000_000)
    assert (fit["nodes"], fit["projected_bytes"]) == (800, 50_000_000_000)
    assert table["setting"] == "per socket"
    assert outcome.findings == [("memory-growth", "gb_per_socket")]
