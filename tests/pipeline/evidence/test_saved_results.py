import json
from itertools import permutations

import pytest

from tests.support.results import imb


def test_one_files_tolerance_does_not_hide_anothers_regression(evidence, mpiaudit, write):
    strict = evidence(imb(factor=1.3), "--tolerance=5%", baseline=imb())
    lenient = evidence(imb("Bcast"), "--tolerance=60%", baseline=imb("Bcast"))
    assert (strict.code, lenient.code) == (1, 0)
    for files in permutations([write(strict.out, "a.json"), write(lenient.out, "b.json")]):
        both = mpiaudit("evidence", *files, "--json=-")
        assert (both.code, both.json["tolerance"]) == (1, 5)
    assert mpiaudit("evidence", "b.json", "--json=-").json["tolerance"] == 60


def test_a_baseline_with_no_results_is_refused(evidence):
    nothing_ran = json.dumps(evidence(imb()).json | {"results": []})
    outcome = evidence(imb(factor=2), baseline=nothing_ran)
    assert (outcome.code, "before.txt cannot be a baseline" in outcome.err) == (2, True)


@pytest.mark.parametrize("target", ["--prefix=mpi", "--variant=tiny.yaml"])
def test_a_bad_baseline_is_refused_before_anything_runs(target, mpiaudit, variant, write, tmp_path):
    write("#!/bin/sh\n", "mpi/bin/mpicc").chmod(0o755)
    outcome = mpiaudit("measure", target, "--out=out", "--baseline", write(imb(end=""), "cut.txt"))
    assert (outcome.code, "that run failed" in outcome.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_each_saved_result_keeps_its_own_baseline(evidence, mpiaudit, write):
    write(evidence(imb()).out, "alone.json")
    write(evidence(imb(factor=1.5), baseline=imb()).out, "regressed.json")
    write(evidence(imb(factor=2), baseline=imb(factor=2)).out, "slow.json")
    together = mpiaudit("evidence", "alone.json", "regressed.json", "slow.json", "--json=-")
    assert together.code == 1
    assert {finding["path"].partition(":")[0] for finding in together.json["findings"]} == {
        "regressed.json"
    }
