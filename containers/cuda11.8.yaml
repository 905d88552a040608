extends: common/debian.yaml
description: Debian 12, gcc 11.3, CUDA 11.8
image: debian:12
bootstrap:
  suite: bookworm
  components: [main, contrib, non-free, non-free-firmware]
packages: [gcc, g++, gcc-11, g++-11, gfortran-11, nvidia-cuda-toolkit]
compilers: {gcc: "11.3", cc: gcc-11, cxx: g++-11, fc: gfortran-11}
cuda: {version: "11.8", prefix: /usr}
