"""The outcome of one part of our probe."""

from typing import Literal

from pydantic import BaseModel


class Probe(BaseModel):
    name: str
    status: Literal["passed", "failed", "not-applicable", "unknown"]
    reason: str | None = None
