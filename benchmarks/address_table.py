"""The rule's size of an address entry, against the compiler's own sizeof in real builds."""

import sys
from pathlib import Path

from common import WORK, Targets, file_named, mpiaudit
from elftools.elf.elffile import ELFFile

MARK = "MPIDI_as_large_as_an_entry"
PATCH = f"""\
--- a/src/mpid/ch4/src/ch4_proc.c
+++ b/src/mpid/ch4/src/ch4_proc.c
@@ -6,0 +7 @@
+__attribute__((used)) char {MARK}[sizeof(MPIDI_av_entry_t)];
"""
# None of these touches the entry, and each shortens the build.
QUICK = "fortran: false, romio: false, datatype_engine: dataloop, yaksa_depth: null, cflags: -O0"


def sizes(netmod: str, vcis: int, patch: Path) -> tuple[int, int]:
    asked = f"mpich={{{QUICK}, device: 'ch4:{netmod}', max_vcis: {vcis}, patches: '{patch}'}}"
    audit = mpiaudit("build", "--variant", "cpu-ucx", "--set", asked, "--out", WORK)
    library = Path(audit["location"]["roots"][0], file_named(audit, "libmpi.so")["path"])
    with library.open("rb") as stream:
        (symbol,) = ELFFile(stream).get_section_by_name(".symtab").get_symbol_by_name(MARK)
        return audit["address_table"]["entry_bytes"], symbol["st_size"]


if __name__ == "__main__":
    targets, patch = Targets(), WORK / "sizeof.patch"
    WORK.mkdir(parents=True, exist_ok=True)
    patch.write_text(PATCH)
    for netmod in sys.argv[1:] or ["ucx", "ofi"]:
        for vcis in (1, 64):
            targets.equal(f"{netmod}, {vcis} VCIs", *sizes(netmod, vcis, patch))
    sys.exit(bool(targets.missed))
