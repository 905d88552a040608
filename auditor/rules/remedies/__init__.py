"""Explain an MPI library's size, and plan the build changes that would shrink it."""
