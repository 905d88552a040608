"""Check the audit's size of an address table entry against sizeof in real builds."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import packages
from common import WORK, Targets, file_named, mpiaudit
from elftools.elf.elffile import ELFFile

SYMBOL = "MPIDI_as_large_as_an_entry"
PATCH = f"""\
--- a/src/mpid/ch4/src/ch4_proc.c
+++ b/src/mpid/ch4/src/ch4_proc.c
@@ -6,0 +7 @@
+__attribute__((used)) char {SYMBOL}[sizeof(MPIDI_av_entry_t)];
"""
# These settings shorten the build, and do not affect the entry.
FAST = "fortran: false, romio: false, datatype_engine: dataloop, yaksa_depth: null, cflags: -O0"
# An audit includes the address table only if a scale is set.
ANY_SCALE = ("--set", "scale={nodes: 1, ranks_per_node: 1}")


def build_sizes(netmod: str, vcis: int, patch: Path) -> tuple[int, int]:
    value = f"mpich={{{FAST}, device: 'ch4:{netmod}', max_vcis: {vcis}, patches: '{patch}'}}"
    audit = mpiaudit("build", "--variant", "cpu-ucx", "--set", value, *ANY_SCALE, "--out", WORK)
    library = Path(audit["location"]["roots"][0], file_named(audit, "libmpi.so")["path"])
    with library.open("rb") as stream:
        (symbol,) = ELFFile(stream).get_section_by_name(".symtab").get_symbol_by_name(SYMBOL)
        return audit["address_table"]["entry_bytes"], symbol["st_size"]


def package_sizes(package: Path) -> tuple[int, int]:
    """The function that allocates a table multiplies the ranks by the size of an entry."""
    audit = mpiaudit("audit", package, *ANY_SCALE)
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["micromamba", "package", "extract", "-q", package, directory], check=True)
        argv = ["objdump", "--disassemble=MPIDIU_new_avt", f"{directory}/lib/libmpi.so"]
        (factor,) = set(re.findall(r"imul +\$(0x\w+)", subprocess.check_output(argv, text=True)))
    return audit["address_table"]["entry_bytes"], int(factor, 16)


if __name__ == "__main__":
    targets, patch = Targets(), WORK / "sizeof.patch"
    WORK.mkdir(parents=True, exist_ok=True)
    patch.write_text(PATCH)
    for version, build in (("4.2.3", "h1a8bee6_104"), ("5.0.2", "h76636b3_0")):
        package = packages.conda("mpich", version, build)
        targets.equal(f"conda-forge {version}", *package_sizes(package))
    for netmod in sys.argv[1:] or ["ucx", "ofi"]:
        for vcis in (1, 64):
            targets.equal(f"{netmod}, {vcis} VCIs", *build_sizes(netmod, vcis, patch))
    sys.exit(bool(targets.missed))
