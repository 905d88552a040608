"""Errors, files, units and names, which every other package uses."""
