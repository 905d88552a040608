"""The `mpiaudit` fixture also checks each command's `--json=-` output against its schema."""

from pathlib import Path
from typing import get_args

import jsonschema
import pytest

from auditor.cli.schema import Described
from tests.support.binaries import cuda_code, library, mpich_record
from tests.support.schemas import validator


@pytest.mark.parametrize("name", get_args(Described))
def test_every_schema_is_valid(name, mpiaudit):
    jsonschema.Draft202012Validator.check_schema(mpiaudit("schema", name).json)


@pytest.mark.parametrize("name", ["variant", "audit"])
def test_the_shipped_files_are_current(name, mpiaudit):
    shipped = Path(__file__).parents[2] / f"schemas/{name}.schema.json"
    assert shipped.read_text() == mpiaudit("schema", name).out


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda audit: audit.pop("schema"),
        lambda audit: audit.update(verdict="fine"),
        lambda audit: audit["files"][0].update(bytes="1 MB"),
        lambda audit: audit["files"][0]["gpu"][0].pop("arch"),
    ],
)
def test_a_corrupted_audit_fails_validation(corrupt, mpiaudit, tmp_path):
    libmpi = library(tmp_path / "libmpi.so", source=mpich_record(), sections=cuda_code(80))
    audit = mpiaudit("audit", libmpi, "--json=-").json
    assert validator("audit").is_valid(audit)
    corrupt(audit)
    assert not validator("audit").is_valid(audit)
