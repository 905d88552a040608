import pytest

from tests.support.results import PROFILE, sample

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


def test_a_real_profile(mpiaudit):
    told = mpiaudit("evidence", sample("caliper/mpi-report-no-header.txt"), "--json=-").json
    (table,) = told["results"]
    assert (len(table["rows"]), "0.636%" in table["explanation"][1]) == (17, True)
    assert [f["subject"] for f in told["findings"]] == ["MPI_Barrier", "MPI_Comm_dup"]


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


def test_growth_is_judged_at_the_scale(evidence):
    slow = "nodes,mb\n10,350\n20,500\n40,800\n"
    assert evidence(slow).checks["memory-growth"] == "passed"
    assert evidence(slow, "--set=scale.nodes=768").findings == [("memory-growth", "mb")]
    assert evidence(MEMORY, "--set=policy.limits={memory-growth: 7 GB}").findings == []


def test_a_curve_is_not_called_a_line(evidence):
    (table,) = evidence("nodes,gb\n1,1\n2,1\n3,1\n4,20\n").results
    assert "do not lie on a line" in table["explanation"][-1]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("nodes,memory\n1,3\n2,4\n", "run.txt:2: '3' has no unit"),
        ("nodes,gb\n1,3\n", "two counts of nodes"),
        ("nodes,gb\n1,3\n2,4,5\n", "run.txt:3: has 3 cells"),
        ("nodes;mb\n1;1,234\n2;4\n", "thousands or decimals"),
        ("nodes,gb\n1,3\n2,n/a\n3,5\n", "run.txt:3: 'n/a' is not a size"),
        ("nodes;gb\n1;3\n1.024;4\n", "not a count of nodes"),
    ],
)
def test_an_unclear_table_is_refused(evidence, text, why):
    outcome = evidence(text)
    assert (outcome.code, why in outcome.err) == (2, True)


def test_the_reported_growth(mpiaudit):
    told = mpiaudit("evidence", sample("memory/hello-world-96ppn.csv"), "--json=-").json
    fit = told["results"][0]["fit"]
    assert (fit["base_bytes"], fit["bytes_per_node"]) == pytest.approx((20.25e9, 0.061e9), 0.005)
    assert [f["rule"] for f in told["findings"]] == ["memory-growth"]
