"""Notes about a conversion, which are printed and also written into the YAML as comments."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    warnings: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        kinds = {
            "Warning": self.warnings,
            "Chosen": self.choices,
            "Not carried over": self.left_out,
        }
        return [
            "".join(filter(str.isprintable, f"{kind}: {text}"))
            for kind, texts in kinds.items()
            for text in dict.fromkeys(texts)
        ]

    def as_comments(self) -> str:
        return "".join(f"# {line}\n" for line in self.lines)
