import json
from functools import cache

import jsonschema

from auditor.spec.schemas import schema_text

_SCHEMA_OF_COMMAND = {"build": "audit", "history": "matrix"}


@cache
def validator(name):
    return jsonschema.Draft202012Validator(json.loads(schema_text(name)))


def check_output_of(command, document):
    validator(_SCHEMA_OF_COMMAND.get(command, command)).validate(document)
