extends: common/debian.yaml
description: Debian 13, gcc 14.2, ROCm 5.7
image: debian:13
bootstrap: {suite: trixie}
# Without libhsakmt-dev, UCX's configure only warns and drops ROCm.
packages: [gcc, g++, gfortran, hipcc, libamdhip64-dev, libhsakmt-dev]
compilers: {gcc: "14.2", fc: gfortran}
rocm: {version: "5.7", prefix: /usr}
