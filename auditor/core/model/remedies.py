"""The plan for making a library smaller, as recorded in a saved audit."""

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
    """The equivalent configure arguments, for builds without mpiaudit."""
    spack: str | None = None
    cost: str

    @property
    def as_yaml(self) -> str:
        return ", ".join(f"{key}: {_as_flow_yaml(value)}" for key, value in self.variant.items())


class Remedy(Edit):
    """An edit, with the sizes that remain after it and all earlier steps."""

    library_bytes: int
    install_bytes: int
    at_most: bool = False
    """Whether the sizes are upper bounds, since the library does not show all that is removed."""


class Remedies(Facts):
    path: str
    library_bytes: int
    install_bytes: int
    cause: str
    steps: list[Remedy]
    further: str | None = None
    """Further advice that depends on which GPUs the site has."""
    install_label: str = Field("an install", exclude=True)
    """The noun phrase that messages use for what `install_bytes` measures."""

    def has(self, step_id: str) -> bool:
        return any(step.id == step_id for step in self.steps)

    def leaves(self, step: Remedy, *, for_install: bool = False) -> str:
        is_install = for_install or step not in self.library_steps
        size = step.install_bytes if is_install else step.library_bytes
        if step.at_most and size == (self.install_bytes if is_install else self.library_bytes):
            return "a size that cannot be determined without symbols"
        bound = f"{'under ' if step.at_most else ''}{format_size(size)}"
        return f"{self.install_label} of {bound}" if is_install else bound

    def in_words(self, *, for_install: bool = False) -> str:
        """Describe the steps as the fix for one finding."""
        sentences = [
            f"{step.title} ({step.as_yaml}, or {step.configure}), which leaves "
            f"{self.leaves(step, for_install=for_install)}."
            for step in (self.steps if for_install else self.library_steps)
        ]
        return " ".join(filter(None, [*sentences, None if for_install else self.further]))

    @property
    def library_steps(self) -> list[Remedy]:
        return [step for step in self.steps if step.id != "no-static"]


def _as_flow_yaml(value: object) -> str:
    return f"[{', '.join(value)}]" if isinstance(value, list) else str(value).lower()
