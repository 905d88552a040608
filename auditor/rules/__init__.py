"""Facts to findings, with no I/O. Importing a module here registers its rules."""

from auditor.rules import code, gpu, readable, search_paths, size, spec

__all__ = ["code", "gpu", "readable", "search_paths", "size", "spec"]
