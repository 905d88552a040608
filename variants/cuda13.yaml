extends: cuda12.9
description: A100, H100 and B200, with CUDA 13, for glibc 2.28
toolchain: cuda13
mpich:
  version: "5.0.1"
