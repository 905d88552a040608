"""Software trees, build caches and conda environments that contain real libraries."""

import gzip
import json
import shutil
from hashlib import sha256

import yaml

from tests.support import spack
from tests.support.binaries import CALLER, mpich_record, named_library
from tests.support.targets import tar_of


def mpi_prefix(prefix, *flags, version="4.1.1", source="", **options):
    text = mpich_record(f"--prefix={prefix}", version) + source
    named_library(prefix / "lib/libmpi.so.12", "-O2", *flags, source=text, **options)
    return prefix


def mpi_with_hwloc(software, name="mpich/4.1.1", **options):
    """MPI has no run path, so only a module or an easyconfig leads to its hwloc."""
    hwloc = named_library(software / "hwloc/2.9/lib/libhwloc.so.15")
    return mpi_prefix(software / name, "-Wl,--no-as-needed", hwloc, source=CALLER, **options)


def lua_module(path, prefix, *loads):
    lines = [f'local root = "{prefix}"', *(f'depends_on("{name}")' for name in loads)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([*lines, 'prepend_path("LD_LIBRARY_PATH", pathJoin(root, "lib"))']))
    return path


def push(mirror, store, spec, layout, signed=False):
    """Add an installed spec to a build cache, as `spack buildcache push` does."""
    prefix = store.prefix(spec)
    info = {"buildpath": str(store.root), "relative_prefix": str(prefix.relative_to(store.root))}
    top = str(prefix).lstrip("/")
    members = {top: prefix, f"{top}/.spack/binary_distribution": yaml.safe_dump(info).encode()}
    tarball, record = gzip.compress(tar_of(members)), spack.spec_file(spec)
    name = "{name}-{version}-{hash}".format(**spec)
    if layout == 2:
        name = f"linux-debian12-x86_64-gcc-12.2.0-{name}"
        record["binary_cache_checksum"] = {"hash": sha256(tarball).hexdigest()}
        path = mirror / f"build_cache/linux-debian12-x86_64/gcc-12.2.0/{spec['name']}/{name}.spack"
        record_path = mirror / f"build_cache/{name}.spec.json{'.sig' * signed}"
        _write(path, tarball)
    else:
        path, blob = _blob(mirror, tarball, "install.v2.tar+gzip")
        spec_blob = _blob(mirror, gzip.compress(json.dumps(record).encode()), "spec.v5+json")[1]
        record = {"version": 3, "data": [blob, spec_blob]}
        record_path = mirror / f"v3/manifests/spec/{spec['name']}/{name}.spec.manifest.json"
    text = json.dumps(record)
    if signed:
        text = f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n{text}\n"
        text += "-----BEGIN PGP SIGNATURE-----\n\niQ==\n-----END PGP SIGNATURE-----\n"
    _write(record_path, text.encode())
    return path


def _blob(mirror, content, kind):
    digest = sha256(content).hexdigest()
    path = _write(mirror / "blobs/sha256" / digest[:2] / digest, content)
    return path, {
        "mediaType": f"application/vnd.spack.{kind}",
        "compression": "gzip",
        "checksum": digest,
    }


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def conda_install(environment, name, files, depends=()):
    """Copy the directory `files` into an environment, and record it as a package."""
    shutil.copytree(files, environment, symlinks=True, dirs_exist_ok=True)
    names = [str(path.relative_to(files)) for path in files.rglob("*") if not path.is_dir()]
    record = {"name": name, "version": "1.0", "depends": list(depends), "files": names}
    _write(environment / f"conda-meta/{name}-1.0-0.json", json.dumps(record).encode())
    return environment
