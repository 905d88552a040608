"""Parsers that turn file contents into records. They apply no policy."""
