"""Read Spack installs: their specs, dependencies, stores and environments."""
