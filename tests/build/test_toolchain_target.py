import json

LINKS_HWLOC = "LDFLAGS=-Wl,--no-as-needed -lhwloc"


def linking_checks(outcome):
    rules = ("needed-unresolved", "symbol-undefined")
    return {(c["status"], c["reason"]) for c in outcome.json["checks"] if c["rule"] in rules}


def test_a_build_is_checked_against_its_toolchain(build, mpiaudit, runs):
    uses = "echo 'int %s(void); int g(void) { return %s(); }' >> mpi.c"
    settings = f"--set=mpich.configure_args=[{json.dumps(LINKS_HWLOC)}, %s]"

    def build_calling(name):
        return build(settings % json.dumps("BEFORE=" + uses % (name, name)))

    for outcome in (
        build_calling("hwloc_get_api_version"),
        mpiaudit("audit", runs / "latest", "--json=-"),
    ):
        assert (outcome.code, linking_checks(outcome)) == (0, {("passed", None)})
        assert [library["name"] for library in outcome.json["requirements"]["libraries"]] == [
            "libhwloc.so.15"
        ]
    outcome = build_calling("hwloc_no_such_function")
    assert (outcome.code, outcome.json["findings"][0]["subject"]) == (1, "hwloc_no_such_function")


def test_a_bad_target_stops_the_build_before_it_starts(build, runs):
    outcome = build("--set=targets=absent.json")
    assert (outcome.code, runs.exists()) == (2, False)
