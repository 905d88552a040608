"""Spack's specs, environments and lockfiles, to variants and back. Spack itself is not needed."""
