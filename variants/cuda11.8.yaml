extends: cuda11.2
description: V100, A100 and H100, with compressed kernels
toolchain: cuda11.8
gpu:
  archs: [sm_70, sm_80, sm_90]
