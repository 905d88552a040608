"""Generate the JSON Schemas of mpiaudit's input and output from their models."""

import json

from auditor.core.model.audit import Audit
from auditor.core.model.base import Document
from auditor.core.model.diff import Diff
from auditor.core.model.evidence import Evidence
from auditor.core.model.forecast import Forecast
from auditor.core.model.history import NightReport
from auditor.core.model.signoff import Signoff
from auditor.core.model.slim import Slimming
from auditor.core.model.target import Target
from auditor.spec import variant

_DOCUMENTS: dict[str, type[Document]] = {
    "audit": Audit,
    "diff": Diff,
    "forecast": Forecast,
    "matrix": NightReport,
    "measure": Evidence,
    "evidence": Evidence,
    "signoff": Signoff,
    "slim": Slimming,
    "target": Target,
}


def schema_text(name: str) -> str:
    if name == "variant":
        schema = variant.json_schema()
    else:
        model = _DOCUMENTS[name]
        schema = model.model_json_schema(mode="serialization")
        # The top level of a recursive model's schema is only a reference.
        root = schema["$defs"][model.__name__] if "$ref" in schema else schema
        root["required"] = ["schema", *root["required"]]
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=1) + "\n"
