extends: rocm5.7
description: MI200 and MI300 series, in AMD's image, with compressed kernels
toolchain: rocm6
mpich:
  version: "5.0.1"
gpu:
  compress: true
policy:
  glibc: "2.35"
