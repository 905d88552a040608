import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.core.model.install import File
from auditor.report.treemap import build_tree, build_views
from tests.report import documents

PATHS = st.lists(st.sampled_from(["", "..", "a", "b", "c"]), min_size=1, max_size=6).map("/".join)


@settings(deadline=None)
@given(st.dictionaries(PATHS, st.integers(0, 10**12), max_size=80))
def test_every_view_is_to_scale_and_counts_each_byte_once(sizes):
    root = build_tree(documents.binary(path, size) for path, size in sizes.items())
    assert root.bytes == sum(sizes.values())
    views = build_views(root, 200)
    for node, view in views.items():
        assert sum(tile.node.bytes for tile in view.tiles) == node.bytes
        assert set(view.trail) <= views.keys()
        for tile in view.tiles:
            share = tile.width * tile.height / 100**2
            assert share == pytest.approx(tile.node.bytes / node.bytes, abs=1e-4)


def test_a_chain_of_directories_is_one_node_and_a_hard_link_takes_no_space():
    files = [
        File(path="usr/lib/x86/a.so", bytes=5),
        File(path="usr/lib/x86/b.so", bytes=5, hard_link_to="usr/lib/x86/a.so"),
        File(path="usr/lib/c.so", bytes=3),
    ]
    (directory,) = build_tree(files).children
    assert (directory.label, directory.bytes) == ("usr/lib/", 8)
    assert [child.label for child in directory.children] == ["x86/", "c.so"]


def test_the_remainder_opens_only_if_something_in_it_could_be_seen():
    def remainder(small):
        files = [File(path=str(n), bytes=1 if n else 10**6) for n in range(small + 1)]
        return build_tree(files).children[-1]

    assert (remainder(30).label, len(remainder(30).children)) == ("[30 smaller items]", 30)
    assert (remainder(3000).bytes, remainder(3000).children) == (3000, [])
