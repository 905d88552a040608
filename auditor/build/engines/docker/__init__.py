"""Docker and Podman, through Docker's API."""
