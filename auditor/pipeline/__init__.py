"""Audit an install, apply waivers, and compare audits."""
