"""What Spack keeps around an install: its spec, its dependencies, its store and environments."""
