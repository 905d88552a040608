"""Turn a directory into each kind of package, with the format's own tool or by writing it here."""

import hashlib
import io
import json
import shutil
import tarfile
import zipfile

import zstandard

from tests.support.binaries import run


def deb(root, name="mpi", depends="libc6", compression="xz"):
    staged = shutil.copytree(root, root.with_name(f"{name}-deb"), symlinks=True)
    (staged / "DEBIAN").mkdir(mode=0o755)
    control = f"Package: {name}\nVersion: 1.0\nArchitecture: all\nMaintainer: none\n"
    (staged / "DEBIAN/control").write_text(f"{control}Depends: {depends}\nDescription: test\n")
    run("dpkg-deb", f"-Z{compression}", "--build", staged, path := root.with_name(f"{name}.deb"))
    return path


def rpm(root, compression="zstdio"):
    top = root.with_name("rpm")
    top.mkdir()
    (top / "mpi.spec").write_text(
        "Name: mpi\nVersion: 1.0\nRelease: 2\nSummary: test\nLicense: none\nAutoReqProv: no\n"
        f"%description\n%install\ncp -a {root}/. %{{buildroot}}\n%files\n/*\n"
    )
    macros = [f"_topdir {top}", f"_binary_payload w3.{compression}"]
    macros += ["__os_install_post %{nil}", "_build_id_links none", f"_dbpath {top}/db"]
    run("rpmbuild", *(f"--define={macro}" for macro in macros), "-bb", top / "mpi.spec")
    return next(top.rglob("*.rpm"))


def tarball(root, suffix=".tar.gz", top="."):
    path = root.with_name(f"mpi{suffix}")
    run(
        "tar",
        "-cf",
        plain := root.with_name("plain.tar"),
        "-C",
        root,
        f"--xform=s,^\\.,{top},S",
        ".",
    )
    if suffix.endswith("zst"):
        path.write_bytes(zstandard.compress(plain.read_bytes()))
    else:
        compressor = {"gz": "gzip", "bz2": "bzip2", "xz": "xz", "tar": "cat"}[suffix.split(".")[-1]]
        run("sh", "-c", f"{compressor} < {plain} > {path}")
    return path


def conda(root, suffix=".conda", depends=(), declared=None):
    """`declared` maps a path to its placeholder."""
    paths = [{"_path": k, "prefix_placeholder": v} for k, v in (declared or {}).items()]
    index = {"name": "mpi", "version": "1.0", "depends": list(depends)}
    info = {"info/index.json": json.dumps(index), "info/paths.json": json.dumps({"paths": paths})}
    path = root.with_name(f"mpi-1.0-0{suffix}")
    if suffix == ".tar.bz2":
        path.write_bytes(tar_bytes(info, root, "w:bz2"))
        return path
    with zipfile.ZipFile(path, "w") as outer:
        outer.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        outer.writestr("pkg-mpi-1.0-0.tar.zst", zstandard.compress(tar_bytes({}, root)))
        outer.writestr("info-mpi-1.0-0.tar.zst", zstandard.compress(tar_bytes(info)))
    return path


def wheel(root, tag="linux_x86_64", name="mpi"):
    path = root.with_name(f"{name}-1.0-py3-none-{tag}.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr(f"{name}-1.0.dist-info/WHEEL", f"Tag: py3-none-{tag}\n")
        for file in root.rglob("*"):
            packed.write(file, file.relative_to(root))
    return path


def tar_bytes(members, root=None, mode="w"):
    """`members` maps a name to its text, or to a pair of tar type and link target."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as tar:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (header.type, header.linkname), content = content, ""
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content.encode()))
        for child in sorted(root.iterdir()) if root else ():
            tar.add(child, child.name)
    return stream.getvalue()


def with_numbered_members(path):
    """Rewrite an uncompressed RPM's payload as RPM 6 does, with numbers in place of names."""
    content = path.read_bytes()
    head, payload = content[: (start := content.index(b"070701"))], content[start:]
    names = run("rpm", "-qp", "--qf", "[.%{FILENAMES}\n]", path).encode().splitlines()
    rewritten, at = b"", 0
    while True:
        size, name_size = (int(payload[at + n : at + n + 8], 16) for n in (54, 94))
        name = payload[at + 110 : at + 109 + name_size]
        if name == b"TRAILER!!!":
            break
        data_at = at + 110 + name_size + -(110 + name_size) % 4
        at = data_at + size + -size % 4
        rewritten += b"07070X%08x\0\0" % names.index(name) + payload[data_at:at]
    rewritten += payload[at:]
    old, new = (hashlib.sha256(data).hexdigest().encode() for data in (payload, rewritten))
    path.write_bytes(head.replace(old, new) + rewritten)
    return path
