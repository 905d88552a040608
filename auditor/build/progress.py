"""How a build tells its caller what it is doing."""


class Progress:
    """Says nothing; the command line subclasses it."""

    def phase(self, name: str) -> None:
        """A new phase has begun."""

    def compiled(self, files: int) -> None:
        """The number of files compiled so far in this phase."""

    def note(self, message: str) -> None:
        """Something worth a line of its own."""
