"""Install packages into an image with dnf or zypper, from the image's own repositories."""

from collections.abc import Iterator

from auditor.spec.toolchain import Toolchain

# A name may be a package with a version, or something that a package provides.
_IS_INSTALLED = 'rpm -q "$package" >/dev/null || rpm -q --whatprovides "$package" >/dev/null'


def install_lines(toolchain: Toolchain) -> Iterator[str]:
    """Yield shell lines that install `$packages` with `$manager`, if any of them is missing."""
    yield "missing() { for package in $packages; do"
    yield f'  {_IS_INSTALLED} || printf "%s " "$package";'
    yield "done; };"
    yield 'if [ "$(missing)" ]; then'
    if toolchain.manager == "zypper":
        for name in toolchain.repositories:
            yield f"  zypper --non-interactive modifyrepo --enable {name};"
        # 106 means that a repository was skipped. The last line checks whether that mattered.
        yield "  zypper --non-interactive install --no-recommends $packages || [ $? = 106 ];"
        yield "  zypper clean --all;"
    else:
        enable = "".join(f" --enablerepo={name}" for name in toolchain.repositories)
        yield f"  $manager install -y --setopt=install_weak_deps=0{enable} $packages;"
        yield "  $manager clean all;"
    yield "fi;"
    # yum, and dnf with strict=0, succeed if they find any one of the packages.
    yield 'if [ "$(missing)" ]; then echo "E: $manager did not install $(missing)"; exit 1; fi'
