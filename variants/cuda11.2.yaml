extends: cpu-ucx
description: V100 and A100, with compressed kernels
toolchain: cuda11.2
gpu:
  backend: cuda
  archs: [sm_70, sm_80]
  compress: true
