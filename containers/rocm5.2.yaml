extends: common/debian.yaml
description: Debian 12, gcc 12.2, ROCm 5.2
image: debian:12
bootstrap: {suite: bookworm}
# Without libhsakmt-dev, UCX's configure only warns and drops ROCm.
packages: [gcc, g++, gfortran, hipcc, libamdhip64-dev, rocm-device-libs, libhsakmt-dev]
compilers: {gcc: "12.2", fc: gfortran}
rocm:
  version: "5.2"
  prefix: /usr
  archs: [gfx90a, gfx90c, gfx600, gfx601, gfx602, gfx700, gfx701, gfx702, gfx703, gfx704,
          gfx705, gfx801, gfx802, gfx803, gfx805, gfx810, gfx900, gfx902, gfx904, gfx906, gfx908,
          gfx909, gfx940, gfx1010, gfx1011, gfx1012, gfx1013, gfx1030, gfx1031, gfx1032, gfx1033,
          gfx1034, gfx1035, gfx1036]
