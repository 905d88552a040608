extends: rocm5.2
description: MI200 and MI300 series
toolchain: rocm5.7
debug_info: split
mpich:
  version: "4.2.1"
gpu:
  archs: [gfx90a, gfx942]
policy:
  glibc: "2.41"
