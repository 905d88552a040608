"""Saved audits held against each other, and kept night after night."""
