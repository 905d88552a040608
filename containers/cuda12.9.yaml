extends: common/conda.yaml
description: conda-forge, glibc 2.28, gcc 13.4, CUDA 12.9, UCX 1.18
conda:
  packages:
    - gcc_impl_$PLATFORM=13.4
    - gxx_impl_$PLATFORM=13.4
    - gfortran_impl_$PLATFORM=13.4
    - sysroot_$PLATFORM=2.28
    - cuda-version=12.9
    - cuda-nvcc-impl
    - cuda-cudart-dev
    - cuda-driver-dev
    - cuda-nvml-dev
    - cuda-cuobjdump
    - ucx=1.18
compilers: {gcc: "13.4", fc: gfortran}
cuda: {version: "12.9", prefix: /opt/toolchain/cuda}
libraries: {ucx: /opt/toolchain}
ucx_gpus: [cuda]
