"""A plan, as the saved audit holds it."""

from typing import Any

from pydantic import Field

from auditor.core.model.base import Facts
from auditor.core.units import format_size


class Edit(Facts):
    id: str
    title: str
    variant: dict[str, Any]
    """Dotted keys, as `--set` takes them."""
    configure: str
    """The same without mpiaudit."""
    spack: str | None = None
    cost: str

    @property
    def as_yaml(self) -> str:
        return ", ".join(f"{key}: {_flow(value)}" for key, value in self.variant.items())


class Remedy(Edit):
    """Its sizes are what is left after it and all that come before it."""

    library_bytes: int
    install_bytes: int
    at_most: bool = False
    """The library does not show all that goes, so it will be smaller than this."""


class Remedies(Facts):
    path: str
    library_bytes: int
    install_bytes: int
    cause: str
    steps: list[Remedy]
    further: str | None = None
    """What only someone who knows the site's GPUs can decide."""
    whole: str = Field("an install", exclude=True)
    """What `install_bytes` is the size of."""

    def has(self, step_id: str) -> bool:
        return any(step.id == step_id for step in self.steps)

    def leaves(self, step: Remedy, *, for_install: bool = False) -> str:
        is_install = for_install or step not in self.library_steps
        size = step.install_bytes if is_install else step.library_bytes
        if step.at_most and size == (self.install_bytes if is_install else self.library_bytes):
            return "a size that only its symbols can tell"
        bound = f"{'under ' if step.at_most else ''}{format_size(size)}"
        return f"{self.whole} of {bound}" if is_install else bound

    def in_words(self, *, for_install: bool = False) -> str:
        """As one finding's remedy."""
        sentences = [
            f"{step.title} ({step.as_yaml}, or {step.configure}), which leaves "
            f"{self.leaves(step, for_install=for_install)}."
            for step in (self.steps if for_install else self.library_steps)
        ]
        return " ".join(filter(None, [*sentences, None if for_install else self.further]))

    @property
    def library_steps(self) -> list[Remedy]:
        return [step for step in self.steps if step.id != "no-static"]


def _flow(value: object) -> str:
    return f"[{', '.join(value)}]" if isinstance(value, list) else str(value).lower()
