# The vendor's image has no bootstrap recipe, so it needs an engine that pulls images.
extends: common/debian.yaml
description: AMD's Ubuntu 20.04 image, gcc 9.4, ROCm 5.4.3
image: rocm/dev-ubuntu-20.04:5.4.3
packages: [gcc, g++, gfortran]
compilers: {gcc: "9.4", fc: gfortran}
rocm: {version: "5.4.3", prefix: /opt/rocm}
glibc: "2.31"
# Ubuntu 20.04's libfabric is too old for MPICH 5.0.
libraries: {pmix: null, libfabric: null}
