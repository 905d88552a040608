extends: cuda12.9
description: conda-forge, glibc 2.28, gcc 13.4, CUDA 13.1, UCX 1.19
conda:
  packages: [cuda-version=13.1, ucx=1.19]
cuda: {version: "13.1"}
