import pytest

pytestmark = pytest.mark.engines


def use_image(here, image, manager, more):
    here.write("small.yaml", f"image: {image}\nmanager: {manager}\ncompilers: {{gcc: 12}}\n{more}")


@pytest.mark.parametrize(
    ("engine", "manager"),
    [("docker-user", "dnf"), ("podman-user", "zypper"), ("apptainer-user", "dnf")],
)
def test_packages_come_with_their_dependencies_from_enabled_repositories(here, manager, rpm_image):
    use_image(here, rpm_image, manager, "packages: [own-tool, extra-tool]\nrepositories: [extra]")
    outcome = here.build(before="own-tool; base-tool; extra-tool")
    assert outcome.code == 0, outcome.err
    assert "\nown-tool ran\nbase-tool ran\nextra-tool ran\n" in here.log
    assert outcome.json["provenance"]["toolchain"]["packages"]["base-tool"] == "1.0-1"
    assert not here.leftovers()


@pytest.mark.parametrize("engine", ["docker-user"])
@pytest.mark.parametrize("manager", ["dnf", "zypper"])
def test_a_package_that_cannot_be_installed_is_named(here, manager, rpm_image):
    use_image(here, rpm_image, manager, "packages: [own-tool, extra-tool]")
    outcome = here.build()
    assert outcome.code == 3
    assert "phase 'toolchain'" in outcome.err
    assert "extra-tool" in outcome.err
    assert not here.leftovers()


@pytest.mark.parametrize("engine", ["docker-user"])
def test_an_image_without_the_manager_is_refused(here, vendors_image):
    use_image(here, vendors_image, "zypper", "packages: [own-tool]")
    outcome = here.build()
    assert (outcome.code, "the image has no zypper" in outcome.err) == (3, True)
