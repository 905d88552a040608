"""Field types shared by users' YAML files and saved documents."""

import re
from typing import Annotated

from pydantic import AfterValidator


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} is not {expected}")
        return text

    return AfterValidator(check)


Name = Annotated[
    str, matching(r"\w[\w.+-]{0,99}", "a name; use letters, digits and . _ + - (no spaces)")
]
