"""Build MPICH variants in containers, and audit what came out."""

__version__ = "0.1.0"
