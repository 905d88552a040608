"""Build a variant into an install, inside a container."""
