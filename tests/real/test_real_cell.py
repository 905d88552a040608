"""Real MPICH, compiled as a job of the Slurm that `make test-engines` installs."""

import os

import pytest

from auditor.build.cache import cache_directory
from tests.support.binaries import run
from tests.support.slurm import slurm
from tests.support.workplace import MPIAUDIT, Workplace

pytestmark = pytest.mark.real
MATRIX = """\
matrix: {variant: [cpu-ucx]}
set: {mpich.patches: [mark.patch]}
scheduler: {queue: builds, poll: 5s}
"""
PATCH = """\
--- a/src/util/mpir_strerror.c
+++ b/src/util/mpir_strerror.c
@@ -6,0 +7 @@
+__attribute__((used)) const char MPIR_mark[] = "{mark}";
"""


def test_a_cell_is_compiled_through_slurm(request, tmp_path):
    # The site has no network, so the toolchain and the sources must be in the cache.
    run(MPIAUDIT, "build", "--variant=cpu-ucx", "--out", tmp_path / "unpatched")
    site, mark = request.getfixturevalue("site"), os.urandom(8).hex()
    with slurm(site) as env:
        env |= {"MPIAUDIT_CACHE": str(cache_directory())}
        here = Workplace("bwrap", site.root, None, tmp_path, env)
        here.write("real.yaml", MATRIX)
        here.write("mark.patch", PATCH.format(mark=mark))
        outcome = here.mpiaudit("matrix", "real.yaml", "--scheduler=slurm", "--json=-")
        assert outcome.code == 0, outcome.err
        (cell,) = outcome.json["cells"]
        job_fields = here.run("scontrol", "show", "job", cell["job"]).out.split()
    assert {"JobState=COMPLETED", "Partition=builds"} <= set(job_fields)
    assert (cell["verdict"], cell["measures"]["cached"]) == ("pass", False)
    (library,) = (tmp_path / "mpiaudit-out/real" / cell["run"]).glob("install/lib/libmpi.so.*.*")
    assert mark.encode() in library.read_bytes()
