import pytest


@pytest.fixture
def ignored(build, source):
    """The top script knows --with-pm, and one that it runs knows --enable-deep-x."""
    for name, variable in (("ran", "enable_deep_x"), ("idle", "with_idle")):
        (source / name).mkdir()
        (source / name / "configure").write_text(f"echo ${variable} > config.log\n")
    with (source / "configure").open("a") as script:
        script.write(": $with_pm\ncd ran && sh configure\n")

    def run(*options):
        outcome = build("--set", f"mpich.configure_args={' '.join(options)}")
        found = [each for each in outcome.json["findings"] if each["rule"].startswith("configure")]
        return outcome.code, {each["subject"]: each["severity"] for each in found}

    return run


def test_options_are_held_against_the_scripts_that_ran(ignored):
    assert ignored("--with-pm=hydra", "--disable-deep-x") == (0, {})
    for _ in ("built", "from the cache"):
        assert ignored("--with-idle=/x", "--enable-typo") == (
            1,
            {"--with-idle": "error", "--enable-typo": "note"},
        )


def test_a_builds_own_log_is_read(build):
    outcome = build("--set", "mpich.ldflags=-Wl,--allow-multiple-definition")
    (found,) = outcome.json["findings"]
    assert (found["rule"], found["path"]) == ("suspicious-link-flag", "build.log")
