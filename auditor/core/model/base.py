"""Base classes of facts and of saved documents."""

import json
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from auditor.core.errors import UsageError
from auditor.core.units import dotted_key


class Facts(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def model_post_init(self, _context: object, /) -> None:
        # Nothing asks which fields were given, and that set is a file's largest single part.
        self.model_fields_set.clear()


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Document(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True, defer_build=True)

    schema_version: Literal[1] = Field(1, alias="schema")

    def as_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"

    @classmethod
    def from_json(cls, stored: bytes | str, source: object, kind: str) -> Self:
        """Parse a saved document. Errors read "`source` is not `kind`"."""
        try:
            return cls.model_validate(json.loads(stored))
        except ValidationError as error:
            first = error.errors()[0]
            reason = f"{dotted_key(first['loc']) or 'top level'}: {first['msg'].lower()}"
            if first["loc"] == ("schema",):
                reason = f"its schema is {first['input']}, so a newer mpiaudit wrote it"
        except (ValueError, RecursionError) as error:
            reason = f"it cannot be read as JSON: {error}"
        raise UsageError(f"{source} is not {kind} ({reason})")
