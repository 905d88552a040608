from fnmatch import fnmatch


def test_no_folder_of_tests_is_passed_over(pytestconfig):
    tests = pytestconfig.rootpath / "tests"
    folders = {part for path in tests.rglob("test_*.py") for part in path.relative_to(tests).parts}
    patterns = pytestconfig.getini("norecursedirs")
    assert [name for name in folders if any(fnmatch(name, each) for each in patterns)] == []
