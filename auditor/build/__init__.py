"""A variant to an install, in a container."""
