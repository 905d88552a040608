import re

import pytest
from docker.errors import APIError

from tests.support.workplace import sleeping

pytestmark = [
    pytest.mark.engines,
    pytest.mark.parametrize("engine", ["docker-user", "podman-user"]),
]


def labelled_images(here):
    return {image["Id"] for image in here.client.images(filters={"label": "org.mpiaudit"})}


def image_entry(here):
    entries = here.mpiaudit("cache", "list", "toolchains", "--json=-").json["entries"]
    (entry,) = (
        entry
        for entry in entries
        if "bookworm-" in entry["description"] and here.address in entry["description"]
    )
    return entry


def test_a_killed_runs_leftovers_are_labelled_and_removed_by_the_next_run(here, sleeper):
    marker, command = sleeper
    with here.building(marker, before=command) as process:
        for leftover in here.leftovers():
            assert leftover["Labels"]["org.mpiaudit"] == "true"
        # With no directory of the host mounted, the daemon may be on another machine.
        mounts = [m for c in here.client.containers(all=True) for m in c["Mounts"]]
        assert {mount["Type"] for mount in mounts} == {"volume"}
        assert "a run is using it" in here.mpiaudit("cache", "prune", "containers").err
        process.kill()
    assert sleeping(marker)
    assert here.build().code == 0
    assert not sleeping(marker)
    assert not here.leftovers()
    assert not list((here.cache / "containers").iterdir())


def test_prune_removes_what_a_killed_run_left(here, sleeper):
    marker, command = sleeper
    with here.building(marker, before=command) as process:
        process.kill()
    removed = here.mpiaudit("cache", "prune", "--json=-").json["removed"]
    assert {entry["kind"] for entry in removed} == {"builds", "containers"}
    assert not sleeping(marker)
    assert not here.leftovers()


def test_an_image_is_pruned_after_the_containers_that_hold_it_and_made_again(here, sleeper):
    marker, command = sleeper
    with here.building(marker, before=command) as process:
        process.kill()
    before, entry = labelled_images(here), image_entry(here)
    assert entry["bytes"] > 100_000_000
    assert here.mpiaudit("cache", "prune", entry["key"], "containers").code == 0
    assert len(before - labelled_images(here)) == 1
    assert "importing small" in here.build().err


def test_other_users_of_the_daemon_cannot_remove_an_image_in_use(here, sleeper):
    """The run is paused while it unpacks its sources, before any command uses the image."""
    marker, _ = sleeper
    here.build()
    here.write("source.tar", "")
    here.write("tar", f"#!/bin/sh\nexec sleep {marker}\n")
    (here.directory / "tar").chmod(0o755)
    here.env["PATH"] = f"{here.directory}:{here.account.env['PATH']}"
    tag = re.search(r"localhost/mpiaudit:\S+", image_entry(here)["description"])[0]
    with here.building(marker, "--set=mpich.source=source.tar"), pytest.raises(APIError):
        here.client.remove_image(tag)


def test_a_refresh_replaces_the_image_and_a_lost_one_is_made_again(here, vendors_image):
    here.write("small.yaml", f"image: {vendors_image}\npackages: [make]\ncompilers: {{gcc: 12}}")
    others = labelled_images(here)
    here.build()
    (first,) = labelled_images(here) - others
    assert here.build("--refresh-toolchain").json["provenance"]["cached"]
    (second,) = labelled_images(here) - others
    assert second != first
    here.client.remove_image(second)
    assert "making small" in here.build().err
