import pytest


@pytest.fixture
def configure_findings(build, source):
    """The top script knows --with-pm, and one that it runs knows --enable-deep-x."""
    for name, variable in (("ran", "enable_deep_x"), ("idle", "with_idle")):
        (source / name).mkdir()
        (source / name / "configure").write_text(f"echo ${variable} > config.log\n")
    with (source / "configure").open("a") as script:
        script.write(": $with_pm\ncd ran && sh configure\n")

    def run(*options):
        outcome = build("--set", f"mpich.configure_args={' '.join(options)}")
        findings = [f for f in outcome.json["findings"] if f["rule"].startswith("configure")]
        return outcome.code, {finding["subject"]: finding["severity"] for finding in findings}

    return run


def test_options_are_checked_against_the_scripts_that_ran(configure_findings):
    assert configure_findings("--with-pm=hydra", "--disable-deep-x") == (0, {})
    for _ in ("built", "from the cache"):
        assert configure_findings("--with-idle=/x", "--enable-typo") == (
            1,
            {"--with-idle": "error", "--enable-typo": "note"},
        )


def test_the_build_log_is_audited(build):
    outcome = build("--set", "mpich.ldflags=-Wl,--allow-multiple-definition")
    (finding,) = outcome.json["findings"]
    assert (finding["rule"], finding["path"]) == ("suspicious-link-flag", "build.log")
