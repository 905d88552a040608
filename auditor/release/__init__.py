"""Saved audits held against each other."""
