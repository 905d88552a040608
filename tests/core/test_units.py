import pytest

from auditor.core import units


@pytest.mark.parametrize(
    ("text", "size"),
    [("200 MB", 200_000_000), ("200mb", 200_000_000), ("1.5 GiB", 3 << 29), ("4096", 4096)],
)
def test_sizes(text, size):
    assert units.parse_size(text) == size


@pytest.mark.parametrize("text", ["", "big", "-1 MB", "1,5 GB", "200 iB"])
def test_an_invalid_size_is_rejected(text):
    with pytest.raises(ValueError, match="not a size"):
        units.parse_size(text)


@pytest.mark.parametrize(
    ("size", "text"), [(999, "999 B"), (1_700_000_000, "1.7 GB"), (999_990, "1.0 MB")]
)
def test_sizes_are_shown_in_decimal_units(size, text):
    assert units.format_size(size) == text


def test_durations():
    assert units.parse_duration("1h30m") == units.parse_duration("90 min") == 5400
    assert units.format_duration(5400) == "1 h 30 min"
    with pytest.raises(ValueError, match="not a duration"):
        units.parse_duration("90")


def test_releases_compare_as_numbers():
    assert (
        units.release_series("4.10") > units.release_series("4.9.3rc1") > units.release_series("4")
    )
