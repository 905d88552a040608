from fnmatch import fnmatch


def test_no_directory_of_tests_is_passed_over(pytestconfig):
    tests = pytestconfig.rootpath / "tests"
    directories = {
        part for path in tests.rglob("test_*.py") for part in path.relative_to(tests).parts
    }
    patterns = pytestconfig.getini("norecursedirs")
    assert [name for name in directories if any(fnmatch(name, each) for each in patterns)] == []
