"""A saved audit to something to read. Knows no rule."""
