"""Images like a vendor's, with repositories of their own, so that installs need no network."""

import hashlib
import io
import os
import subprocess
import tarfile
from pathlib import Path

import docker

from tests.support.binaries import run

SLOW_INSTALL = f"599.{os.getpid()}"
_POSTINST = {"slow": f"sleep {SLOW_INSTALL}", "broken": "echo 'E: broken as asked'; exit 1"}
_EXCLUDED = [
    "./etc/apt/sources.list",
    "*/doc/*",
    "*/locale/*",
    "*/man/*",
    "*/lto1",
    "*lto-dump*",
    "*san.*",
    "*/gconv",
]
_RPM_SPEC = """\
Name: {name}
Version: 1.0
Release: 1
Summary: test
License: MIT
BuildArch: noarch
AutoReqProv: no
{requires}
%description
%install
printf '#!/bin/sh\\necho {name} ran\\n' | install -D /dev/stdin %{{buildroot}}/usr/bin/{name}
%files
/usr/bin/{name}
"""
_SETTINGS = [
    "ENV PATH=/opt/vendor/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "ENV VENDOR_SETTING=kept",
    "USER nobody",
    'ENTRYPOINT ["false"]',
]


def push_vendors_image(root, address, reference, scratch):
    files = {
        "opt/vendor/bin/vendor-tool": b"#!/bin/sh\necho vendor-tool ran\n",
        "opt/mpich/stale": b"not part of any build\n",
        "etc/apt/sources.list": b"deb file:///srv/own bookworm main\n",
        "etc/apt/apt.conf.d/unsigned": b'Acquire::AllowInsecureRepositories "true";\n'
        b'APT::Get::AllowUnauthenticated "true";\n',
        **_apt_archive("srv/own", ["own", "slow", "broken"], scratch),
        **_apt_archive("srv/mirror", ["mirrored"], scratch),
    }
    _push(root, files, address, reference, scratch)


def rpm_repositories(directory):
    """Build the packages of two repositories, which still need createrepo_c."""
    for repository, name, requires in [
        ("own", "base", ""),
        ("own", "own", "Requires: base-tool"),
        ("extra", "extra", ""),
    ]:
        spec = directory / f"{name}.spec"
        spec.write_text(_RPM_SPEC.format(name=f"{name}-tool", requires=requires))
        places = (f"--define=_topdir {directory}/top", f"--define=_rpmdir {directory / repository}")
        run("rpmbuild", "-bb", *places, spec)


def push_rpm_image(root, repositories, address, reference, scratch):
    files = {
        "etc/rpm/macros": b"%_dbpath /var/lib/rpm\n",
        "etc/dnf/vars/releasever": b"9\n",
        # With this, dnf succeeds although it does not find a package.
        "etc/dnf/dnf.conf": b"[main]\nstrict=0\n",
    }
    for name, is_enabled in (("own", 1), ("extra", 0)):
        text = f"[{name}]\nname={name}\nbaseurl=file:///srv/{name}\nenabled={is_enabled}\n"
        for directory in ("yum.repos.d", "zypp/repos.d"):
            files[f"etc/{directory}/{name}.repo"] = f"{text}gpgcheck=0\n".encode()
        for path in filter(Path.is_file, (repositories / name).rglob("*")):
            files[f"srv/{path.relative_to(repositories)}"] = path.read_bytes()
    _push(root, files, address, reference, scratch)


def _push(root, files, address, reference, scratch):
    tarball = scratch / "image.tar"
    excluded = (f"--exclude={name}" for name in (*_EXCLUDED, *(f"./{name}" for name in files)))
    run("tar", "-cf", tarball, "-C", root, *excluded, ".")
    with tarfile.open(tarball, "a") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    client = docker.APIClient(address)
    client.import_image(str(tarball), *reference.rsplit(":", 1), changes=_SETTINGS)
    assert "Digest" in client.push(reference)
    client.remove_image(reference)


def _apt_archive(directory, names, scratch):
    files, index = {}, ""
    for name in names:
        control = f"Package: {name}-tool\nVersion: 1.0\nArchitecture: all\nDescription: test\n"
        content = files[f"{directory}/{name}.deb"] = _build_deb(name, control, scratch / name)
        digest = hashlib.sha256(content).hexdigest()
        index += f"{control}Filename: {name}.deb\nSize: {len(content)}\nSHA256: {digest}\n\n"
    arch = run("dpkg", "--print-architecture").strip()
    return {**files, f"{directory}/dists/bookworm/main/binary-{arch}/Packages": index.encode()}


def _build_deb(name, control, directory):
    scripts = {f"usr/bin/{name}-tool": f"echo {name}-tool ran"}
    scripts["DEBIAN/postinst"] = _POSTINST.get(name, "true")
    for path, script in scripts.items():
        (directory / path).parent.mkdir(parents=True)
        (directory / path).write_text(f"#!/bin/sh\n{script}\n")
        (directory / path).chmod(0o755)
    (directory / "DEBIAN/control").write_text(control)
    subprocess.run(["dpkg-deb", "--build", directory], check=True, capture_output=True)
    return directory.with_suffix(".deb").read_bytes()
