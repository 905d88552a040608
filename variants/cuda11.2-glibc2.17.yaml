extends: cuda12.9
description: V100 and A100, for glibc 2.17
toolchain: cuda11.2-glibc2.17
gpu:
  archs: [sm_70, sm_80]
policy:
  glibc: "2.17"
  # The C++ and Fortran bindings need these from a module, since CentOS 7's own are from gcc 4.8.
  gcc_runtime: "9.3"
