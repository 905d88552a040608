extends: common/debian.yaml
description: Debian 11, gcc 9.3, CUDA 11.2.2
image: debian:11
bootstrap:
  suite: bullseye
  components: [main, contrib, non-free]
  # That suite lists NVIDIA driver files that cannot be downloaded.
  security_updates: false
packages: [gcc, g++, gcc-9, g++-9, gfortran-9, nvidia-cuda-toolkit]
compilers: {gcc: "9.3", cc: gcc-9, cxx: g++-9, fc: gfortran-9}
cuda: {version: "11.2", prefix: /usr}
