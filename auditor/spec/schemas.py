"""JSON Schemas of what mpiaudit reads and writes, from the models that do it."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from auditor.core.model.audit import Audit
from auditor.core.model.base import Document
from auditor.core.model.diff import Diff
from auditor.core.model.evidence import Evidence
from auditor.core.model.forecast import Forecast
from auditor.core.model.history import NightReport
from auditor.core.model.signoff import Signoff
from auditor.spec import variant


def _of_document(model: type[Document]) -> dict[str, Any]:
    schema = model.model_json_schema(mode="serialization")
    # One that holds others of its kind is only a reference at the top.
    own = schema["$defs"][model.__name__] if "$ref" in schema else schema
    own["required"] = ["schema", *own["required"]]
    return schema


_SCHEMAS: dict[str, Callable[[], dict[str, Any]]] = {
    "variant": variant.json_schema,
    "audit": partial(_of_document, Audit),
    "diff": partial(_of_document, Diff),
    "forecast": partial(_of_document, Forecast),
    "matrix": partial(_of_document, NightReport),
    "measure": partial(_of_document, Evidence),
    "evidence": partial(_of_document, Evidence),
    "signoff": partial(_of_document, Signoff),
}


def schema_text(name: str) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **_SCHEMAS[name]()}
    return json.dumps(schema, indent=1) + "\n"
