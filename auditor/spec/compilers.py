"""A toolchain's compilers, and the family that decides which flags they take."""

import re
from pathlib import PurePosixPath
from typing import Any, Literal, Self

from pydantic import model_validator

from auditor.spec.fields import SpecModel, Version, Word

Family = Literal["gcc", "clang", "oneapi", "nvhpc"]
_C_AND_CXX: dict[Family, tuple[str, str]] = {
    "gcc": ("gcc", "g++"),
    "clang": ("clang", "clang++"),
    "oneapi": ("icx", "icpx"),
    "nvhpc": ("nvc", "nvc++"),
}


def plain_name(program: str) -> str:
    """Remove a compiler's directory, target and version: x86_64-linux-gnu-gcc-9 is gcc."""
    return re.sub(r"^.*-linux-gnu-|-[\d.]+$", "", PurePosixPath(program).name)


class Compilers(SpecModel):
    family: Family = "gcc"
    """By default, the family follows from the name of `cc`."""
    gcc: Version | None = None
    """The version of gcc and gfortran."""
    version: Version | None = None
    """The version of the compilers of another family."""
    cc: Word = "gcc"
    cxx: Word = "g++"
    fc: Word | None = None

    @property
    def release(self) -> str | None:
        """The version of the C compiler, if it is known."""
        return self.gcc if self.family == "gcc" else self.version

    @property
    def has_gfortran(self) -> bool:
        """Whether `fc` is gfortran, which clang is usually paired with."""
        name = plain_name(self.fc or "")
        is_other = re.fullmatch(r"(amd|arm)?flang(-new)?|ifx|ifort|nvfortran", name)
        return name == "gfortran" or (self.family == "gcc" and bool(name) and not is_other)

    @model_validator(mode="before")
    @classmethod
    def _fill_in_family(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        given = {key: item for key, item in value.items() if item is not None}
        name = plain_name(str(given.get("cc", "")))
        guess = next((f for f, (cc, _) in _C_AND_CXX.items() if name.endswith(cc)), "gcc")
        family = given.get("family", guess)
        cc, cxx = next((v for f, v in _C_AND_CXX.items() if f == family), _C_AND_CXX["gcc"])
        return {"family": family, "cc": cc, "cxx": cxx, **given}

    @model_validator(mode="after")
    def _check_gcc_is_known(self) -> Self:
        if not self.gcc and (self.family == "gcc" or self.has_gfortran):
            raise ValueError('needs the version of gcc and gfortran, such as gcc: "12.2"')
        return self
