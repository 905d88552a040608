"""Spack's files, in each of their formats, and stores that contain real libraries."""

import base64
import hashlib
import json

from tests.support.binaries import CALLER, mpich_record, named_library


def node(name, version, *dependencies, **parameters):
    digest = hashlib.sha1(repr((name, version, dependencies, parameters)).encode()).digest()
    return {
        "name": name,
        "version": version,
        "hash": base64.b32encode(digest).decode().lower(),
        "parameters": {key.replace("__", "-"): value for key, value in parameters.items()},
        "needs": dependencies,
    }


def mpich(*dependencies, version="4.1.1", **parameters):
    defaults = {"device": "ch4", "netmod": "ucx", "cuda": False, "rocm": False, "cflags": []}
    return node("mpich", version, *dependencies, **defaults | parameters)


def _closure(*roots):
    nodes = list(roots)
    for spec in nodes:
        nodes += [other for other in spec["needs"] if other not in nodes]
    return nodes


_GCC = node("gcc", "12.2.0")
_MAKE = node("gmake", "4.3")


def _key(spec, form):
    """Spec format 2 refers to nodes by a separate build hash."""
    return spec["hash"][::-1] if form == 2 else spec["hash"]


def _entry(spec, form):
    edges = [(other, ["build", "link"], []) for other in spec["needs"]]
    if spec["name"] == "mpich":
        edges.append((_MAKE, ["build"], []))
        if form >= 5:
            edges.append((_GCC, ["build"], ["c", "cxx"]))
    entry = {key: spec[key] for key in ("version", "hash", "parameters", "external") if key in spec}
    target = "x86_64" if form == 1 else {"name": "x86_64", "vendor": "generic"}
    entry["arch"] = {"platform": "linux", "platform_os": "debian12", "target": target}
    if form < 5:
        entry["compiler"] = {"name": "gcc", "version": "12.2.0"}
    if form == 1:
        deps = {other["name"]: {"hash": other["hash"], "type": types} for other, types, _ in edges}
        return {spec["name"]: entry | {"dependencies": deps}}
    hash_name = "build_hash" if form == 2 else "hash"
    entry |= {"name": spec["name"], hash_name: _key(spec, form)}
    entry["dependencies"] = [
        {"name": other["name"], hash_name: _key(other, form)}
        | ({"type": types} if form < 4 else {"parameters": {"deptypes": types, "virtuals": names}})
        for other, types, names in edges
    ]
    return entry


def spec_file(root, form=4):
    entries = [_entry(spec, form) for spec in _closure(root, _MAKE, _GCC)]
    return {"spec": entries if form == 1 else {"_meta": {"version": form}, "nodes": entries}}


def lockfile(*roots, version=5):
    form = {1: 1, 2: 1, 3: 2, 4: 3, 5: 4}.get(version, 5)
    return {
        "_meta": {"file-type": "spack-lockfile", "lockfile-version": version},
        "roots": [{"hash": _key(spec, form), "spec": spec["name"]} for spec in roots],
        "concrete_specs": {_key(n, form): _entry(n, form) for n in _closure(*roots, _MAKE, _GCC)},
    }


class Store:
    def __init__(self, root):
        self.root = root
        (root / ".spack-db").mkdir(parents=True)

    def prefix(self, spec):
        directory = self.root / "linux-x86_64/{name}-{version}-{hash}".format(**spec)
        (directory / ".spack").mkdir(parents=True, exist_ok=True)
        (directory / ".spack/spec.json").write_text(json.dumps(spec_file(spec)))
        return directory

    def library(self, spec, name, *flags, **options):
        """Link a library as Spack does, with an RPATH to its own prefix and to every dependency."""
        directories = ":".join(str(self.prefix(item) / "lib") for item in _closure(spec))
        path = self.prefix(spec) / "lib" / name
        named_library(path, f"-Wl,--disable-new-dtags,-rpath,{directories}", *flags, **options)
        path.symlink_to(path.rename(path.with_name(f"{name}.0.0")).name)
        return path

    def mpich(self, spec, *libraries, **record):
        text = mpich_record(f"--prefix={self.prefix(spec)}", **record)
        if libraries:
            text += CALLER
        self.library(spec, "libmpi.so.12", "-Wl,--no-as-needed", *libraries, source=text)
        return self.prefix(spec)
