extends: cuda12.9
description: V100 and A100, for glibc 2.17
toolchain: cuda11.2-glibc2.17
gpu:
  archs: [sm_70, sm_80]
policy:
  glibc: "2.17"
