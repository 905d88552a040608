"""Fuzzing for every parser: valid seeds, edits that damage them, and invariants to check."""
