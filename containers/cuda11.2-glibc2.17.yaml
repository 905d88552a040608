# conda-forge has no nvcc before CUDA 12, so its compilers lie over Debian's CUDA.
extends: cuda11.2
description: conda-forge's gcc 9.3 and glibc 2.17, over Debian 11's CUDA 11.2.2
conda:
  packages:
    - gcc_impl_$PLATFORM=9.3
    - gxx_impl_$PLATFORM=9.3
    - gfortran_impl_$PLATFORM=9.3
    - sysroot_$PLATFORM=2.17
  link_only: [rdma-core=28.9, libnl, libnuma]
  base_cuda: [nvidia-cuda-dev, libcudart11.0, libnvidia-ml-dev]
compilers: {cc: gcc, cxx: g++, fc: gfortran}
cuda: {prefix: /opt/toolchain/cuda}
# Debian's libraries need its glibc.
libraries: {verbs: /opt/toolchain, libfabric: null, hwloc: null, slurm: null, pmix: null}
