extends: common/debian.yaml
description: Debian 12, gcc 12.2, ROCm 5.2
image: debian:12
bootstrap: {suite: bookworm}
# Without libhsakmt-dev, UCX's configure only warns and drops ROCm.
packages: [gcc, g++, gfortran, hipcc, libamdhip64-dev, rocm-device-libs, libhsakmt-dev]
compilers: {gcc: "12.2", fc: gfortran}
rocm: {version: "5.2", prefix: /usr}
