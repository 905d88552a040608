extends: rocm5.2
description: MI200 series, in AMD's image, from upstream's tarballs
toolchain: rocm5.4.3
mpich:
  version: "4.1.1"
ucx:
  version: "1.14.1"
