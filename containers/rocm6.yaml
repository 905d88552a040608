# The vendor's image has no bootstrap recipe, so it needs an engine that pulls images.
extends: common/debian.yaml
description: AMD's Ubuntu 22.04 image, gcc 11.4, ROCm 6.4.3
image: rocm/dev-ubuntu-22.04:6.4.3
packages: [gcc, g++, gfortran]
compilers: {gcc: "11.4", fc: gfortran}
rocm: {version: "6.4.3", prefix: /opt/rocm}
glibc: "2.35"
