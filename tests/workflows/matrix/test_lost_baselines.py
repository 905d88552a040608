def test_a_regression_does_not_pass_because_the_only_result_is_damaged(
    night, bloat_b, pages, mpiaudit
):
    def cell(name):
        return night(f"--night={name}", "--only=b").cells["b"]

    assert cell(1)["verdict"] == "pass"
    (pages / "nights/1/b/result.json").write_text("")
    bloat_b()
    second = cell(2)
    assert (second["verdict"], second["regressed"]) == ("incomplete", True)
    assert "Not compared with 1: nights/1/b/result.json cannot be read" in second["reasons"][-1]
    mpiaudit("history", "accept", pages, "b")
    third = cell(3)
    assert (third["verdict"], third["reasons"]) == ("pass", [])


def test_pruning_keeps_the_run_of_a_damaged_result(night, pages, mpiaudit):
    night("--night=1", "--only=b")
    (pages / "nights/1/b/result.json").write_text("")
    assert "Removed 0 runs" in mpiaudit("history", "prune", pages, "--keep=1").out
    assert (pages.parent / "runs/b/latest/install").is_dir()
