"""Parse the output of benchmarks and profilers into tables."""
