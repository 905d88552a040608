extends: cpu-ucx
description: MI200 series
toolchain: rocm5.2
gpu:
  backend: rocm
  archs: [gfx90a]
