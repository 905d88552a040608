"""Run a probe program against a built MPI."""
