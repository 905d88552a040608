"""Small target roots, made of this machine's glibc and whatever a test adds."""

import io
import json
import platform
import shutil
import tarfile
from hashlib import sha256
from pathlib import Path

from tests.support.binaries import run

SYSTEM = f"usr/lib/{platform.machine()}-linux-gnu"


def system_root(root):
    (root / SYSTEM).mkdir(parents=True)
    (root / "lib").symlink_to("usr/lib")
    (root / "etc/ld.so.conf.d").mkdir(parents=True)
    (root / "etc/ld.so.conf").write_text("include ld.so.conf.d/*.conf\n")
    shutil.copy(Path(run("gcc", "-print-file-name=libc.so.6").strip()), root / SYSTEM)
    return root


def tar_of(members):
    """`members` maps a name to its bytes, or to a path that is added with all below it."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for name, content in members.items():
            if isinstance(content, Path):
                tar.add(content, name)
            else:
                header = tarfile.TarInfo(name)
                header.size = len(content)
                tar.addfile(header, io.BytesIO(content))
    return stream.getvalue()


def image_archive(path, *layers, style="oci", environment=()):
    files = {}

    def add(content):
        digest = sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"digest": f"sha256:{digest}"}

    config = add(json.dumps({"config": {"Env": list(environment)}}).encode())
    manifest = {"config": config, "layers": [add(tar_of(layer)) for layer in layers]}
    if style == "oci":
        index = {"manifests": [add(json.dumps(manifest).encode())]}
        files |= {"index.json": json.dumps(index).encode(), "oci-layout": b"{}"}
    else:
        names = [f"blobs/{d['digest'].replace(':', '/')}" for d in (config, *manifest["layers"])]
        files["manifest.json"] = json.dumps([{"Config": names[0], "Layers": names[1:]}]).encode()
    path.write_bytes(tar_of(files))
    return path


def with_facts(saved, **facts):
    """Edit a file from `mpiaudit target`, as if another node had written it."""
    document = json.loads(saved.read_text())
    document["system"] |= facts
    saved.write_text(json.dumps(document))
    return saved
