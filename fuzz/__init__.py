"""Damaged input for every parser: the seeds, the edits, and what must hold whatever comes in."""
