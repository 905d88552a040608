import io
import signal

import pytest

from tests.support.images import SLOW_INSTALL
from tests.support.workplace import sleeping

pytestmark = pytest.mark.engines
PULLERS = ["docker-user", "podman-user", "apptainer-user"]
with_every_engine = pytest.mark.parametrize("engine", PULLERS)


def use_image(here, image, packages, more=""):
    text = f"image: {image}\npackages: [make, {packages}]\ncompilers: {{gcc: 12.2}}\n{more}"
    here.write("small.yaml", text)


@pytest.mark.parametrize("engine", PULLERS)
def test_a_vendors_image_gains_its_packages_and_keeps_its_environment(here, vendors_image):
    use_image(here, vendors_image, "own-tool")
    here.env["ftp_proxy"] = "http://me:secret@localhost:1"
    outcome = here.build(before="vendor-tool; own-tool; echo $VENDOR_SETTING")
    assert outcome.code == 0, outcome.err
    assert "\nvendor-tool ran\nown-tool ran\nkept\n" in here.log
    toolchain = outcome.json["provenance"]["toolchain"]
    assert toolchain["origin"].startswith(f"{vendors_image} (")
    assert toolchain["packages"]["own-tool"] == "1.0"
    assert not (here.runs / "latest/install/stale").exists()
    again = here.build(before="vendor-tool; own-tool; echo $VENDOR_SETTING")
    assert again.json["provenance"]["cached"]
    assert "making small" not in again.err
    for image in here.client.images() if here.address else []:
        assert "secret" not in str(here.client.inspect_image(image["Id"])["Config"])
    assert not here.leftovers()


@pytest.mark.parametrize("engine", ["docker-user"])
def test_debians_own_image_takes_packages_from_the_mirror(here, vendors_image):
    use_image(here, vendors_image, "mirrored-tool", "bootstrap: {suite: bookworm}")
    here.env["MPIAUDIT_TOOLCHAIN_FROM"] = "image"
    assert "Unable to locate package mirrored-tool" in here.build().err
    outcome = here.build("--debian-mirror=bookworm=file:///srv/mirror")
    assert outcome.json["provenance"]["toolchain"]["packages"]["mirrored-tool"] == "1.0"


@pytest.mark.parametrize("engine", ["docker"])
def test_the_containerfile_that_is_shown_builds(here, vendors_image):
    use_image(here, vendors_image, "own-tool")
    shown = here.mpiaudit("build", "--variant=tiny.yaml", "--dry-run").out
    text = shown[shown.index("\nFROM ") : shown.index("\n# Sources")]
    events = here.client.build(
        fileobj=io.BytesIO(text.encode()), tag="shown", network_mode="none", rm=True, decode=True
    )
    output = "".join(event.get("stream", "") for event in events)
    assert "Setting up own-tool" in output
    here.client.remove_image("shown")


@with_every_engine
def test_a_failed_install_is_quoted_and_leaves_nothing(here, vendors_image):
    use_image(here, vendors_image, "broken-tool")
    outcome = here.build()
    assert outcome.code == 3
    assert "phase 'toolchain': the first error is\n    E: broken as asked" in outcome.err
    assert not here.leftovers()
    assert not list((here.directory / "tmp").iterdir())


@with_every_engine
def test_an_interrupted_install_leaves_nothing(here, vendors_image):
    use_image(here, vendors_image, "slow-tool")
    with here.building(SLOW_INSTALL) as process:
        process.send_signal(signal.SIGTERM)
        assert process.wait(50) == 130
    assert not sleeping(SLOW_INSTALL)
    assert not here.leftovers()
    assert not list((here.directory / "tmp").iterdir())


@with_every_engine
def test_an_image_that_cannot_be_pulled_is_named(here, site):
    here.write("site.yaml", f"extends: small.yaml\nimage: {site.registry}/misspelt:1\n")
    outcome = here.build("--set=toolchain=site.yaml")
    assert outcome.code == 3
    assert f"cannot pull {site.registry}/misspelt:1" in outcome.err
    assert "bootstrap" not in outcome.err


@with_every_engine
def test_without_a_registry_the_root_is_bootstrapped(here, site):
    here.write("site.yaml", "extends: small.yaml\npackages: [file]\n")
    outcome = here.build("--set=toolchain=site.yaml", f"--debian-mirror=http://{site.registry}")
    assert f"cannot pull {site.registry}/absent:1" in outcome.err
    assert "bootstrapping site" in outcome.err
    assert f"http://{site.registry} bookworm" in outcome.err


def test_a_sif_file_is_used_in_place_or_extended(workplace, vendors_image):
    here = workplace("apptainer-user")
    quickly = "--mksquashfs-args=-Xcompression-level 1"
    result = here.run("apptainer", "build", quickly, "our image.sif", f"docker://{vendors_image}")
    assert result.code == 0, result.err
    use_image(here, "our image.sif", "gcc")
    outcome = here.build(before="vendor-tool")
    assert outcome.json["provenance"]["toolchain"]["origin"].startswith("our image.sif (sha256:")
    assert "making small" not in outcome.err
    use_image(here, "our image.sif", "own-tool")
    assert here.build(before="vendor-tool && own-tool").code == 0
    use_image(here, "absent.sif", "gcc")
    assert f"there is no file {here.directory}/absent.sif" in here.build().err
