"""The commands that build each project."""
