"""Compare audits of generated installs with glibc's loader. Arguments: first seed, and count."""

import os
import sys
import tempfile
from pathlib import Path

from common import Targets

sys.path.insert(0, str(Path(__file__).parents[1]))

from auditor.core.files import remove_tree
from auditor.inventory.target.open import open_targets
from tests.support.layouts import Generator, disagreement

if __name__ == "__main__":
    first, count = map(int, sys.argv[1:] or (10_000, 2000))
    os.environ.pop("LD_LIBRARY_PATH", None)
    targets, wrong, refusals = Targets(), 0, 0
    with tempfile.TemporaryDirectory() as work, open_targets([Path("/")]) as (host,):
        generator = Generator(Path(work))
        for seed in range(first, first + count):
            text, refused = disagreement(layout := generator.layout(seed), host)
            wrong, refusals = wrong + bool(text), refusals + bool(refused)
            if text:
                targets.check(f"seed {seed}", text, None)
            remove_tree(layout.root)
    targets.check("layouts that the loader refuses", f"{refusals:,} of {count:,}", None)
    targets.equal("disagreements", wrong, 0)
    sys.exit(bool(targets.missed))
