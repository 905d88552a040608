"""Convert between variants and Spack's specs, environments and lockfiles, without Spack."""
