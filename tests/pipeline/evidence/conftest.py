import pytest


@pytest.fixture
def evidence(mpiaudit, write):
    def run(text, *arguments, baseline=None):
        earlier = ["--baseline", write(baseline, "before.txt").name] if baseline else []
        outcome = mpiaudit(
            "evidence", write(text, "run.txt").name, "--json=-", *earlier, *arguments
        )
        if outcome.out:
            outcome.results = outcome.json["results"]
            outcome.findings = [(f["rule"], f["subject"]) for f in outcome.json["findings"]]
            outcome.checks = {check["rule"]: check["status"] for check in outcome.json["checks"]}
        return outcome

    return run
